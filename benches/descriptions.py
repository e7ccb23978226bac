"""What a description costs, and what it takes from a live camera and from questions."""

import subprocess
import tempfile
import time
from pathlib import Path

import daemon
import numpy as np


def _play(
    site: daemon.Daemon, name: str, video: Path, job: subprocess.Popen[bytes] | None = None
) -> dict[str, float]:
    """Plays the video as a live camera, and asks a new question each second for as long as `job` runs."""
    site.add(name, video, realtime=True)
    took: list[float] = []
    while not site.finished(name):
        if job is None or job.poll() is None:
            took.append(site.call("ask", f"a person, {name} {len(took)}", "--camera=stored")["took_ms"])
        time.sleep(1)
    time.sleep(2)
    return {
        f"description_{name}_queries": len(took),
        f"description_{name}_query_median_ms": float(np.median(took)),
        f"description_{name}_query_p95_ms": float(np.percentile(took, 95)),
        f"description_{name}_unexamined": site.status()["cameras"][name]["unexamined"],
    }


def measure(momentd: Path, videos: list[Path]) -> dict[str, float]:
    """The largest video is described, and the smallest is the live camera."""
    live, *_, stored = sorted(videos, key=lambda video: video.stat().st_size)
    describe = ("describe", "--camera=stored")
    with tempfile.TemporaryDirectory() as scratch, daemon.serving(momentd, Path(scratch), "") as site:
        site.add("stored", stored, realtime=False)
        site.wait_for_end("stored")
        figures = _play(site, "alone", live)
        figures["description_intervals_ms"] = site.call(*describe, "--no-captions")["took_ms"]
        peak = before = daemon.anonymous_mb(site.pid)
        figures["description_first_caption_s"] = site.call(*describe, "--limit=1")["took_ms"] / 1000
        job = site.start(*describe)
        while job.poll() is None:
            peak = max(peak, daemon.anonymous_mb(site.pid))
            time.sleep(0.05)
        whole = daemon.reply(job)
        # The daemon remembers the first caption. The other order shows the captioner other pictures.
        figures["description_caption_s"] = whole["took_ms"] / 1000 / (len(whole["events"]) - 1)
        figures["description_added_memory_mb"] = peak - before
        job = site.start("describe", "--order=captions-first")
        figures |= _play(site, "beside", live, job)
        daemon.reply(job)
    return figures
