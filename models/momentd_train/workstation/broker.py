"""The MQTT connection. It runs on its caller's thread, and raises ConnectionError when it breaks."""

import ssl
import time
import tomllib
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from momentd_train import files, parsing

PATIENCE_S = 60


class _Table(BaseModel):
    """The `[mqtt]` table of momentd's settings."""

    model_config = ConfigDict(extra="forbid")

    url: str | None = None
    listen: str = "127.0.0.1:1883"
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    client_id: str | None = None  # not used: it would evict the daemon that has it
    topic_prefix: Annotated[str, Field(pattern=f"^{parsing.NAME}(/{parsing.NAME})*$")] = "momentd"


def _table(config: Path) -> _Table:
    try:
        return _Table.model_validate(tomllib.loads(files.read_text(config)).get("mqtt", {}))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{config}: {error}") from None
    except ValidationError as error:
        raise ValueError(f"{config}: [mqtt] {parsing.cause(error)}") from None


class Address:
    """Where the broker is, and how to log in."""

    def __init__(self, config: Path | None, url: str | None) -> None:
        table, folder = (_table(config), config.parent) if config else (_Table(), Path())
        try:
            parts = urlsplit(url or table.url or f"mqtt://{table.listen}")
            port = parts.port or {"mqtt": 1883, "mqtts": 8883}[parts.scheme]
            valid = parts.scheme in ("mqtt", "mqtts") and not (
                parts.path.strip("/") or parts.query or parts.fragment
            )
        except (KeyError, ValueError):
            valid = False
        if not valid or not parts.hostname:
            # The URL is not quoted, as it may hold a password.
            raise ValueError("the broker's URL must be mqtt://HOST[:PORT] or mqtts://HOST[:PORT]")
        self.host, self.port, self.prefix = parts.hostname, port, table.topic_prefix
        self.username = table.username or unquote(parts.username or "")
        self.password = unquote(parts.password or "")
        if table.password_file:
            self.password = files.read_secret(folder / table.password_file)
        ca, cert, key = (path and folder / path for path in (table.ca_file, table.cert_file, table.key_file))
        if parts.scheme == "mqtt" and (ca or cert or key):
            raise ValueError("ca_file, cert_file and key_file need an mqtts:// URL")
        if bool(cert) != bool(key):
            raise ValueError("cert_file and key_file go together")
        try:
            self.tls = ssl.create_default_context(cafile=ca) if parts.scheme == "mqtts" else None
            if self.tls and cert:
                self.tls.load_cert_chain(cert, key, password="")
        except OSError as error:
            names = ", ".join(str(path) for path in (ca, cert, key) if path)
            raise ValueError(f"cannot load the TLS files {names}: {error}") from None

    def __str__(self) -> str:
        return f"the broker at {self.host}:{self.port}"


class Broker:
    """Topics are given without the prefix."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.inbox: deque[tuple[str, bytes]] = deque()
        self._replies: dict[int | None, list[ReasonCode]] = {}
        self._heard_at = 0.0
        self._client = client = mqtt.Client(CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
        client.on_connect = lambda _c, _u, _f, code, _p: self._replies.update({0: [code]})
        client.on_publish = lambda _c, _u, mid, code, _p: self._replies.update({mid: [code]})
        client.on_subscribe = lambda _c, _u, mid, codes, _p: self._replies.update({mid: codes})
        client.on_unsubscribe = lambda _c, _u, mid, _codes, _p: self._replies.update({mid: []})
        client.on_message = self._hear
        if address.username:
            client.username_pw_set(address.username, address.password or None)
        if address.tls:
            client.tls_set_context(address.tls)
        properties = Properties(PacketTypes.CONNECT)
        properties.MaximumPacketSize = 4 * parsing.MAX_PAYLOAD
        # With a small window, a broker queues retained messages behind later replies, or drops them.
        properties.ReceiveMaximum = 65535
        try:
            client.connect(address.host, address.port, keepalive=PATIENCE_S, properties=properties)
        except OSError as error:
            raise ConnectionError(f"cannot reach {address}: {error}") from None
        self._confirm(0, "the login")

    def _hear(self, _client: mqtt.Client, _user: Any, message: mqtt.MQTTMessage) -> None:  # noqa: ANN401
        self.inbox.append((message.topic.removeprefix(f"{self.address.prefix}/"), bytes(message.payload)))
        if message.retain:
            self._heard_at = time.monotonic()

    def _until(self, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not done():
            heard = len(self.inbox)
            if self._client.loop(0.05) != mqtt.MQTT_ERR_SUCCESS and not done():
                raise ConnectionError(f"{self.address} closed the connection")
            if len(self.inbox) > heard:
                deadline = time.monotonic() + PATIENCE_S
            if time.monotonic() > deadline:
                raise ConnectionError(f"{self.address} does not answer")

    def _confirm(self, mid: int | None, what: str) -> None:
        self._until(lambda: mid in self._replies)
        for code in self._replies.pop(mid):
            if code.is_failure:
                raise ConnectionError(f"{self.address} refused {what}: {code}")

    def wait(self, seconds: float) -> None:
        """Returns sooner if a message comes."""
        end = time.monotonic() + seconds
        self._until(lambda: bool(self.inbox) or time.monotonic() > end)

    def publish(self, topic: str, payload: bytes, retain: bool = True) -> None:
        sent = self._client.publish(f"{self.address.prefix}/{topic}", payload, qos=1, retain=retain)
        self._confirm(sent.mid, f"a message on {topic}")

    def subscribe(self, topics: Iterable[str], quiet_s: float = 0.2) -> None:
        """Returns with their retained messages in the inbox."""
        for topic in topics:
            self._confirm(
                self._client.subscribe(f"{self.address.prefix}/{topic}", qos=1)[1], f"reading {topic}"
            )
        # MQTT does not mark the last retained message. Mosquitto sends them all before its next reply, and
        # other brokers are given a pause.
        self._heard_at = time.monotonic()
        self.unsubscribe("all/refresh")
        self._until(lambda: time.monotonic() > self._heard_at + quiet_s)

    def unsubscribe(self, topic: str) -> None:
        self._confirm(self._client.unsubscribe(f"{self.address.prefix}/{topic}")[1], "unsubscribing")

    def fetch(self, folder: str) -> dict[str, bytes]:
        """The retained messages just under a topic, by the last part of theirs."""
        self.subscribe([f"{folder}/+"], quiet_s=0.02)
        self.unsubscribe(f"{folder}/+")
        found = {topic: payload for topic, payload in self.inbox if topic.startswith(f"{folder}/")}
        self.inbox = deque(message for message in self.inbox if message[0] not in found)
        return {topic.rpartition("/")[2]: payload for topic, payload in found.items()}

    def close(self) -> None:
        self._client.disconnect()
