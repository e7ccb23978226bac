"""What a description costs, and what it takes from a live camera and from questions."""

import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import daemon
import numpy as np


class Site:
    def __init__(self, momentd: Path, folder: Path, pid: int) -> None:
        self.momentd, self.config, self.pid = momentd, folder / "momentd.toml", pid

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        command: list[str | Path] = [self.momentd, *arguments, "--json", "--config", self.config]
        return subprocess.Popen(command, stdout=subprocess.PIPE)

    def call(self, *arguments: str) -> dict[str, Any]:
        return json.loads(self.start(*arguments).communicate()[0])

    def add(self, name: str, video: Path, realtime: bool) -> None:
        source = f"source = {json.dumps(str(video.resolve()))}, realtime = {json.dumps(realtime)}"
        with self.config.open("a") as file:
            file.write(f"cameras.{name} = {{ {source} }}\n")
        os.kill(self.pid, signal.SIGHUP)

    def finished(self, name: str) -> bool:
        return f"finished camera={name}" in self.config.with_name("log").read_text()

    def play(self, name: str, video: Path, job: subprocess.Popen[bytes] | None = None) -> dict[str, float]:
        """Plays the video as a live camera, and asks a new question each second for as long as `job` runs."""
        self.add(name, video, realtime=True)
        took: list[float] = []
        while not self.finished(name):
            if job is None or job.poll() is None:
                took.append(self.call("ask", f"a person, {name} {len(took)}", "--camera=stored")["took_ms"])
            time.sleep(1)
        time.sleep(2)
        return {
            f"timeline_{name}_queries": len(took),
            f"timeline_{name}_query_median_ms": float(np.median(took)),
            f"timeline_{name}_query_p95_ms": float(np.percentile(took, 95)),
            f"timeline_{name}_unexamined": daemon.status(self.config)["cameras"][name]["unexamined"],
        }


def _captioned(job: subprocess.Popen[bytes]) -> dict[str, Any]:
    description: dict[str, Any] = json.loads(job.communicate()[0])
    if error := description.get("error") or description.get("caption_error"):
        raise RuntimeError(error["message"])
    return description


def measure(momentd: Path, videos: list[Path]) -> dict[str, float]:
    """The largest video is described, and the smallest is the live camera."""
    live, *_, stored = sorted(videos, key=lambda video: video.stat().st_size)
    describe = ("describe", "--camera=stored")
    with tempfile.TemporaryDirectory() as scratch, daemon.serving(momentd, Path(scratch), "") as pid:
        site = Site(momentd, Path(scratch), pid)
        site.add("stored", stored, realtime=False)
        while not site.finished("stored"):
            time.sleep(0.2)
        figures = site.play("alone", live)
        figures["timeline_intervals_ms"] = site.call(*describe, "--no-captions")["took_ms"]
        peak = before = daemon.anonymous_mb(pid)
        figures["timeline_first_caption_s"] = site.call(*describe, "--limit=1")["took_ms"] / 1000
        job = site.start(*describe)
        while job.poll() is None:
            peak = max(peak, daemon.anonymous_mb(pid))
            time.sleep(0.05)
        whole = _captioned(job)
        # The daemon remembers the first caption. The other order shows the captioner other pictures.
        figures["timeline_caption_s"] = whole["took_ms"] / 1000 / (len(whole["events"]) - 1)
        figures["timeline_added_memory_mb"] = peak - before
        job = site.start("describe", "--order=captions-first")
        figures |= site.play("beside", live, job)
        _captioned(job)
    return figures
