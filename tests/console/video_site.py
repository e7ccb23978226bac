"""A small device for tests of video, and films in which each frame shows its own number."""

import json
import subprocess
from datetime import datetime
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import requests
from rig import MOMENTD, PATIENCE_S, ROOT, TIME_ZONE, free_port, later, wait_for, wait_until_listening

RATE = 10
BITS = 10
SIZE = (320, 240)
START = "2026-03-01T09:30:00+00:00"
ENCODERS = {
    "h264": ("libx264", {"x264-params": "keyint=10:bframes=2:b-adapt=0:scenecut=0:threads=1"}),
    # Its key frames are open: the B-frames before each refer to it.
    "h265": (
        "libx265",
        {"x265-params": "keyint=10:bframes=3:b-adapt=0:scenecut=0:log-level=none:pools=none"},
    ),
}


def picture(number, size):
    """Bars for the bits of `number`, above a scene that does not change."""
    width, height = size
    pixels = np.empty((height, width, 3), np.uint8)
    pixels[:] = (40 + np.add.outer(np.arange(height) * 8 // height, np.arange(width) * 8 // width) % 2 * 150)[
        ..., None
    ]
    pixels[: height // 4] = np.where(number >> (np.arange(width) * BITS // width) & 1, 235, 20)[:, None]
    return av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p")


def number_on(grey):
    """`None` if the picture is black."""
    height, width = grey.shape
    bits = grey[height // 8, (2 * np.arange(BITS) + 1) * width // (2 * BITS)] > 128
    return int(bits @ 2 ** np.arange(BITS)) if grey.max() > 60 else None


def film(path, codec, *parts, sound=False):
    """Each part is a size and the numbers that its frames show. Its `sound` is a tone from 2 s to 3 s."""
    name, options = ENCODERS[codec]
    with av.open(str(path), "w") as container:
        stream = container.add_stream(name, rate=RATE, options=options)
        stream.width, stream.height = parts[0][0]
        tone = sound and container.add_stream("aac", rate=48000, layout="mono")
        count = 0
        for size, numbers in parts:
            encoder = stream.codec_context
            if count:
                encoder = av.CodecContext.create(name, "w")
                encoder.width, encoder.height, encoder.pix_fmt, encoder.options = *size, "yuv420p", options
                encoder.time_base, encoder.framerate = Fraction(1, RATE), RATE
            container.start_encoding()
            for frame in [*(picture(number, size) for number in numbers), None]:
                if frame:
                    frame.pts, frame.time_base, count = count, Fraction(1, RATE), count + 1
                for packet in encoder.encode(frame):
                    packet.stream = stream
                    container.mux(packet)
        if tone:
            times = np.arange(48000 * count // RATE) / 48000
            wave = np.where((times >= 2) & (times < 3), np.sin(2 * np.pi * 440 * times) / 2, 0)
            frame = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "fltp", "mono")
            frame.sample_rate, frame.pts = 48000, 0
            container.mux([*tone.encode(frame), *tone.encode()])


def frames(file):
    """The time and brightness of each frame that FFmpeg shows."""
    with av.open(file if hasattr(file, "read") else str(file)) as container:
        decoded = container.decode(video=0)
        return [(frame.time, frame.to_ndarray(format="yuv420p")[: frame.height].copy()) for frame in decoded]


def numbers(file):
    return [(round(time, 2), number_on(grey)) for time, grey in frames(file)]


def loud_seconds(file):
    """`None` if it has no sound."""
    with av.open(str(file)) as container:
        if not container.streams.audio:
            return None
        loud = [frame.time for frame in container.decode(audio=0) if abs(frame.to_ndarray()).max() > 0.2]
        return (loud[0], loud[-1]) if loud else ()


def seconds(time, since=START):
    return (datetime.fromisoformat(time) - datetime.fromisoformat(since)).total_seconds()


def span(start, end, since=START):
    return {"start": later(since, start), "end": later(since, end)}


class Cameras:
    """An RTSP server that plays each of some GStreamer descriptions under its name."""

    def __init__(self, stack, **streams):
        self.streams, self.port, self.process = streams, free_port(), None
        stack.callback(self.unplug)
        self.plug_in()

    def url(self, name):
        return f"rtsp://127.0.0.1:{self.port}/{name}"

    def plug_in(self):
        script = Path(__file__).with_name("rtsp_streams.py")
        self.process = subprocess.Popen(
            ["/usr/bin/python3", "-I", script, str(self.port), json.dumps(self.streams)]
        )
        wait_until_listening(self.process, self.port)

    def unplug(self):
        self.process.kill()
        self.process.wait()


def playing(path, codec):
    return f'filesrc location="{path}" ! tsdemux ! {codec}parse ! rtp{codec}pay name=pay0 config-interval=-1'


class VideoSite:
    def __init__(self, folder, stack, settings=""):
        self.folder, self.port, self.process = folder, free_port(), None
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = stack.enter_context(requests.Session())
        self.http.trust_env = False
        (folder / "momentd.toml").write_text(f"""device = "shop-1"
time_zone = "{TIME_ZONE}"
data_dir = "data"
cache_dir = "cache"
mqtt.listen = "127.0.0.1:{free_port()}"
http.listen = "127.0.0.1:{self.port}"
inference.base_bundle = "{ROOT}/tests/data/tiny-base"
{settings}""")
        stack.callback(self.kill)

    def run(self, *arguments):
        """The exit code, and the JSON document."""
        command = [MOMENTD, *arguments, "--json", "--config", "momentd.toml"]
        done = subprocess.run(command, cwd=self.folder, stdout=subprocess.PIPE, timeout=PATIENCE_S)
        return done.returncode, json.loads(done.stdout)

    def momentd(self, *arguments):
        code, document = self.run(*arguments)
        assert code == 0, document
        return document

    def export(self, camera, times, name):
        """The folder, and its manifest."""
        flags = ["--camera", camera, "--start", times["start"], "--end", times["end"], "--out", name]
        return self.folder / name, self.momentd("export", *flags)

    def serve(self):
        self.process = subprocess.Popen([MOMENTD, "serve", "--config", self.folder / "momentd.toml"])
        wait_until_listening(self.process, self.port)
        self.status()
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def status(self):
        return self.http.get(f"{self.url}/api/status", timeout=PATIENCE_S).json()

    def wait_for_camera(self, name, wanted):
        return wait_for(lambda: wanted((status := self.status())["cameras"][name]) and status)

    def post(self, topic, fields=None):
        return self.http.post(f"{self.url}/api/{topic}", json=fields, timeout=PATIENCE_S).json()

    def coverage(self, camera):
        return self.post("timeline", {"cameras": [camera]})["views"][0]["coverage"]
