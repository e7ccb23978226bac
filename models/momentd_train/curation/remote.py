"""Requests to one device, over the broker."""

import base64
import json
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime
from typing import Any, Self

from pydantic import AwareDatetime, Field, ValidationError, model_validator

from momentd_train import parsing
from momentd_train.intervals import Span
from momentd_train.workstation import messages
from momentd_train.workstation.broker import Address, Broker

# A day's `describe` on a small device takes minutes.
PATIENCE_S = 900
View = tuple[str, str | None]  # a camera, and a zone of it


class Refused(ValueError):
    """The device answered with an error."""


class Stretch(parsing.Message):
    camera: parsing.Name
    zone: parsing.Name | None = None
    start: AwareDatetime
    end: AwareDatetime

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.end < self.start:
            raise ValueError("it ends before it starts")
        return self

    @property
    def view(self) -> View:
        return self.camera, self.zone

    @property
    def span(self) -> Span:
        return self.start.timestamp(), self.end.timestamp()


class _Coverage(parsing.Message):
    camera: parsing.Name
    coverage: list[Stretch]


class Problem(parsing.Message):
    message: str


class Reply(parsing.Message):
    """With the fields of each request that curation makes."""

    status: str
    error: Problem | None = None
    views: list[_Coverage] = Field(default_factory=list)
    events: list[Stretch] = Field(default_factory=list)
    data: str = ""
    stored: bool = False


def times(span: Span) -> dict[str, str]:
    start, end = (datetime.fromtimestamp(round(at, 3), UTC).isoformat(timespec="milliseconds") for at in span)
    return {"start": start, "end": end}


class Remote:
    def __init__(self, address: Address, name: str) -> None:
        self.address, self.name, self._heard = address, name, False

    def _await(self, broker: Broker, answers: str, topic: str) -> bytes:
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            broker.wait(1)
            while broker.inbox:
                heard, payload = broker.inbox.popleft()
                if heard == answers:
                    return payload
                if payload == b"offline":
                    raise ConnectionError("it is offline")
        raise ConnectionError(
            f"it did not answer {topic} in {PATIENCE_S} s: check its version and the access rules"
        )

    def ask(self, topic: str, **fields: Any) -> Reply:  # noqa: ANN401
        """Each has a connection of its own, as a broker would drop one while the teachers work."""
        request = {"id": f"curate-{uuid.uuid4().hex}"} | {k: v for k, v in fields.items() if v is not None}
        answers = f"{self.name}/answer/{request['id']}"
        with closing(Broker(self.address)) as broker:
            broker.subscribe([f"{self.name}/availability", answers], quiet_s=0 if self._heard else 0.5)
            if not (self._heard or broker.inbox):
                raise ConnectionError("nothing has been heard: check the name and the broker's access rules")
            self._heard = True
            broker.publish(f"{self.name}/{topic}", json.dumps(request).encode(), retain=False)
            payload = self._await(broker, answers, topic)
        try:
            reply = Reply.model_validate_json(payload, strict=True)
        except ValidationError as error:
            raise Refused(f"its answer to {topic} cannot be read: {parsing.cause(error)}") from None
        if reply.error:
            raise Refused(f"it refused {topic}: {reply.error.message}")
        return reply

    def waiting(self) -> tuple[set[str] | None, dict[str, bytes]]:
        """The ids of the device's samples, if it shares them, and those that no refresh has collected yet."""
        with closing(Broker(self.address)) as broker:
            request = broker.fetch(f"{self.name}/refresh").get("request")
            samples = broker.fetch(f"{self.name}/refresh/sample")
        try:
            return set(parsing.parse(messages.Request, request).kept) if request else None, samples
        except ValueError as error:
            raise Refused(f"its request cannot be read: {error}") from None

    def clip(self, view: View, span: Span) -> bytes:
        return base64.b64decode(
            self.ask("evidence", camera=view[0], zone=view[1], **times(span), kind="clip").data
        )
