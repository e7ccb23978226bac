import json
import os
import shutil
import socket
import subprocess
import time
from functools import cache
from pathlib import Path

import av
import numpy as np
import pytest
from paho.mqtt import client as mqtt
from PIL import Image

from momentd_train.data import video
from momentd_train.optimise import use_one_thread

ROOT = Path(__file__).parents[2]
DEFAULT = ROOT / "models/default"
# A base with the default head and judge, whose encoder knows only colours and costs nothing to run.
TINY = ROOT / "tests/data/tiny-base"
SAMPLE = ROOT / ".tools/samples/tree.avi"
MOMENTD = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug/momentd"
VECTORS = json.loads((ROOT / "tests/data/vectors.json").read_text())
# Only a bound on a hang: no test depends on how fast the machine is.
PATIENCE_S = 600

# Tests start Python many times, and each would compile PyTorch's source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


# As the command does.
use_one_thread()


@pytest.fixture
def ground(tmp_path):
    """Runs `momentd ground --json` with its cache in the test's folder."""

    def run(*arguments, **variables):
        environment = {**os.environ, "MOMENTD_CACHE_DIR": str(tmp_path), **variables}
        done = subprocess.run([MOMENTD, "ground", "--json", *arguments], env=environment, capture_output=True)
        return json.loads(done.stdout)

    return run


def write_video(path, pictures, rate=2):
    """Without loss, so that any decoder sees the same pixels."""
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w", format="mov") as container:
        stream = container.add_stream("png", rate=rate)
        (stream.width, stream.height), stream.pix_fmt = pictures[0].size, "rgb24"
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return path


@cache
def sample_frames():
    """A tree. Towards the end, a hand comes into view."""
    return list(video.sample(SAMPLE))


def film_ball(path, ticks, visits):
    """A field, with a red ball in it during each visit's ticks."""
    pixels = np.fromfile(DEFAULT / "reference-pictures.rgb", np.uint8).reshape(2, 224, 224, 3)
    field, ball = map(Image.fromarray, pixels)
    shown = [any(first <= tick < end for first, end in visits) for tick in range(ticks)]
    return write_video(path, [ball if is_there else field for is_there in shown])


def minisign(*arguments):
    subprocess.run(["minisign", *arguments], check=True, capture_output=True)


@pytest.fixture
def key(tmp_path):
    minisign("-G", "-W", "-s", tmp_path / "key", "-p", tmp_path / "key.pub")
    return tmp_path / "key"


def wait_for(probe):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := probe()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def spawn():
    """Starts processes that end with the test."""
    started = []

    def start(*command, **options):
        started.append(subprocess.Popen(list(map(str, command)), **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


class Mosquitto:
    """A broker that keeps nothing across restarts, and a client that hears all of it."""

    def __init__(self, folder, spawn):
        self.folder, self.spawn, self.port = folder, spawn, free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.process = None

    def _is_up(self):
        assert self.process.poll() is None, "Mosquitto did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self, more=""):
        self.stop()
        config = self.folder / "mosquitto.conf"
        # As root, Mosquitto would otherwise become a user who cannot read the test's files.
        listener = f"listener {self.port} 127.0.0.1\nallow_anonymous true"
        config.write_text(
            f"user root\nper_listener_settings true\nset_tcp_nodelay true\n{listener}\n{more}\n"
        )
        binary = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        self.process = self.spawn(binary, "-c", config, stderr=subprocess.DEVNULL)
        wait_for(self._is_up)
        self.heard, self.latest = [], {}
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.on_message = self._hear
        self.client.connect("127.0.0.1", self.port)
        self.client.subscribe("#")
        self.client.loop_start()
        self.sync()

    def stop(self):
        if self.process:
            self.client.disconnect()
            self.client.loop_stop()
            self.process.kill()
            self.process.wait()

    def _hear(self, _client, _user, message):
        self.heard.append((message.topic, message.payload))
        self.latest[message.topic] = message.payload

    def publish(self, topic, payload, retain=True):
        payload = json.dumps(payload) if isinstance(payload, dict) else payload
        self.client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(PATIENCE_S)

    def sync(self):
        """Returns once all that was published before has been heard."""
        mark = os.urandom(8)
        self.publish("sync", mark, retain=False)
        wait_for(lambda: self.latest.get("sync") == mark)

    def under(self, prefix):
        self.sync()
        return {
            topic: body for topic, body in self.latest.copy().items() if topic.startswith(prefix) and body
        }

    def wait(self, topic, wanted=lambda _: True):
        """The topic's JSON, once it is `wanted`."""
        return wait_for(
            lambda: (body := self.latest.get(topic)) and wanted(value := json.loads(body)) and value
        )


@pytest.fixture
def broker(tmp_path, spawn):
    broker = Mosquitto(tmp_path, spawn)
    broker.start()
    yield broker
    broker.stop()
