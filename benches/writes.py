"""The bytes that a camera makes the daemon write, as Linux counts them: in whole pages, at each flush."""

import json
import tempfile
import time
from pathlib import Path

import daemon

SETTLE_S, MEASURE_S = 8, 100


def _written(pid: int) -> int:
    counts = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(counts["write_bytes"])


def _mb_a_day(momentd: Path, camera: str) -> float:
    # Beside the binary, as a temporary folder may be in memory.
    with (
        tempfile.TemporaryDirectory(dir=momentd.parent) as scratch,
        daemon.serving(momentd, Path(scratch), f"[cameras.a]\n{camera}") as site,
    ):
        time.sleep(SETTLE_S)
        before = _written(site.pid)
        time.sleep(MEASURE_S)
        return (_written(site.pid) - before) / MEASURE_S * 86_400 / 1e6


def measure(momentd: Path, video: Path) -> dict[str, float]:
    """`video` must last for two minutes."""
    busy = f"source = {json.dumps(str(video.resolve()))}\nrealtime = true\n"
    cameras = {
        "still": "pipeline = 'videotestsrc is-live=true pattern=checkers-8 ! video/x-raw,framerate=4/1'",
        "busy": busy,
        "never_still": busy + "gate = false",
        "never_still_no_pictures": busy + "gate = false\nretention.pictures = '0s'",
    }
    return {f"written_{name}_mb_a_day": _mb_a_day(momentd, camera) for name, camera in cameras.items()}
