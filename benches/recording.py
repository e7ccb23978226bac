"""What keeping a 1080p camera's video costs, how soon Chromium shows a long clip, and an export's memory."""

import json
import os
import shutil
import struct
import subprocess
import tempfile
import time
import zlib
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import av
import daemon
import still_camera
from playwright.sync_api import sync_playwright

from momentd_train.data.video import sample

START = "2026-03-01T09:00:00Z"
TINY = Path(__file__).parents[1] / "tests/data/tiny-base"
FIRST_FRAME = """(src) => new Promise((done, fail) => {
  const [video, began] = [document.createElement("video"), performance.now()];
  video.onloadeddata = () => { done(performance.now() - began); video.removeAttribute("src"); video.load(); };
  video.onerror = () => fail(video.error.message);
  video.src = src;
})"""


def _cpu(momentd: Path, folder: Path, mode: str) -> float:
    shutil.rmtree(folder / "data", ignore_errors=True)
    camera = f"cameras.a = {{ source = 'still.mp4', realtime = true, video = '{mode}' }}"
    with daemon.serving(momentd, folder, camera) as site:
        return still_camera.share_of_a_core(site.pid)


def _as_h265(source: Path, path: Path, seconds: int) -> None:
    with av.open(str(source)) as original, av.open(str(path), "w") as container:
        options = {"preset": "ultrafast", "x265-params": "keyint=50:bframes=0:log-level=none"}
        stream = container.add_stream("libx265", still_camera.RATE, options)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height, stream.bit_rate = 1920, 1080, 2_000_000
        for _, frame in zip(range(seconds * still_camera.RATE), original.decode(video=0), strict=False):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(), frame.format.name)))
        container.mux(stream.encode())


def _repeat_for_an_hour(imports: Path, seconds: int) -> None:
    """Adds copies of an import's one chunk (docs/reference/storage.md). They share its data."""
    [first] = imports.glob("*/whole/video/*.frames")
    table = first.read_bytes()
    header = 8 + struct.unpack_from("<I", table)[0]
    for number in range(1, 3600 // seconds + 1):
        records = [
            struct.pack("<q20s", at + number * seconds * 10**9, rest)
            for at, rest in struct.iter_unpack("<q20s4x", table[header:])
        ]
        copy = first.with_stem(f"{number:012}")
        copy.write_bytes(
            table[:header] + b"".join(one + struct.pack("<I", zlib.crc32(one)) for one in records)
        )
        os.link(first.with_suffix(".video"), copy.with_suffix(".video"))


def _import(momentd: Path, folder: Path) -> None:
    _as_h265(folder / "still.mp4", folder / "h265.mp4", 10)
    busy = "videotestsrc pattern=ball num-buffers=1200 ! video/x-raw,width=640,height=360,framerate=2/1"
    muxed = f"{busy} ! jpegenc ! avimux ! filesink location=pictures.avi"
    subprocess.run(["gst-launch-1.0", "-q", *muxed.split()], cwd=folder, check=True)
    shutil.rmtree(folder / "data")
    cameras = "".join(f"cameras.{name}.video = 'all'\n" for name in ("still", "h265"))
    (folder / "import.toml").write_text(f"data_dir = 'data'\ninference.base_bundle = '{TINY}'\n{cameras}")
    for file in ("still.mp4", "h265.mp4", "pictures.avi"):
        flags = ["--config=import.toml", "--camera", Path(file).stem, "--start", START]
        subprocess.run([momentd, "import", file, *flags], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    _repeat_for_an_hour(folder / "data/imports/still", still_camera.SECONDS)
    _repeat_for_an_hour(folder / "data/imports/h265", 10)


def _first_frames(site: daemon.Daemon) -> dict[str, float]:
    url, figures = f"http://127.0.0.1:{site.http_port}", {}
    clips = {
        "minute": ("still", "09:01", ""),
        "hour": ("still", "10:00", ""),
        "transcoded_hour": ("h265", "10:00", "&as=h264"),
        "pictures": ("pictures", "09:10", "&from=0"),
    }
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        page.goto(f"{url}/#health")
        for name, (camera, end, more) in clips.items():
            request = json.dumps({"camera": camera, "start": START, "end": f"2026-03-01T{end}:00Z"})
            began = time.monotonic()
            with build_opener(ProxyHandler({})).open(f"{url}/api/evidence", request.encode()) as body:
                link = json.load(body)["clip_url"] + more
            asked = 1000 * (time.monotonic() - began)
            figures[f"first_frame_{name}_ms"] = asked + page.evaluate(FIRST_FRAME, link)
    return figures


def _export(site: daemon.Daemon, end: str) -> tuple[float, float, float]:
    """The peak memory of the daemon and the command together, the seconds, and the clip's gigabytes."""
    out, began, peak = site.config.with_name("case"), time.monotonic(), 0.0
    command = site.start(
        "export", "--camera=still", f"--start={START}", f"--end=2026-03-01T{end}:00Z", f"--out={out}"
    )
    while not out.exists() and command.poll() is None:
        try:
            peak = max(peak, daemon.anonymous_mb(site.pid) + daemon.anonymous_mb(command.pid))
        except KeyError:  # It has just ended.
            break
        time.sleep(0.01)
    daemon.reply(command)
    seconds, size = time.monotonic() - began, (out / "clip.mp4").stat().st_size / 1e9
    shutil.rmtree(out)
    return peak, seconds, size


def measure(momentd: Path, video: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        still_camera.film(next(sample(video)), folder / "still.mp4")
        # In turns, so that a machine that drifts favours neither.
        without, keeping, keeping_again, without_again = (
            _cpu(momentd, folder, mode) for mode in ("none", "all", "all", "none")
        )
        _import(momentd, folder)
        with daemon.serving(momentd, folder, f"inference.base_bundle = '{TINY}'") as site:
            (minute, _, _), (hour, seconds, size) = _export(site, "09:01"), _export(site, "10:00")
            return {
                "recording_none_cpu_percent": 50 * (without + without_again),
                "recording_all_cpu_percent": 50 * (keeping + keeping_again),
                "recording_added_percent": 100 * ((keeping + keeping_again) / (without + without_again) - 1),
                "export_hour_s": seconds,
                "export_hour_gb": size,
                "export_hour_over_minute_mb": hour - minute,
                **_first_frames(site),
            }
