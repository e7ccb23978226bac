"""What 50 watches add to the daemon's CPU on a live camera, and how late a watch's start is sent."""

import json
import tempfile
import time
from datetime import datetime
from pathlib import Path
from typing import Any

import daemon

from momentd_train.files import read_json_lines

COLOURS = ("red", "white", "black", "blue", "yellow")
THINGS = ("car", "bus", "van", "bicycle", "dog", "parcel", "bottle", "jacket", "bag", "umbrella")
CROWD = [f"a {colour} {thing}" for colour in COLOURS for thing in THINGS]


def _play(momentd: Path, video: Path, texts: list[str]) -> tuple[float, list[dict[str, Any]]]:
    """The CPU seconds that playing the video as a live camera took, and the events."""
    settings = "".join(f"watches.w{index}.text = {json.dumps(text)}\n" for index, text in enumerate(texts))
    with tempfile.TemporaryDirectory() as scratch, daemon.serving(momentd, Path(scratch), settings) as site:
        # Each watch encodes its text once, which is no part of a camera's running cost.
        before = -1.0
        while daemon.cpu_seconds(site.pid) - before > 0.1:
            before = daemon.cpu_seconds(site.pid)
            time.sleep(2)
        site.add("a", video, realtime=True)
        site.wait_for_end("a")
        time.sleep(1)
        spent = daemon.cpu_seconds(site.pid) - before
        return spent, site.call("events", "--limit=500")["events"]


def measure(momentd: Path, folder: Path) -> dict[str, float]:
    labels = read_json_lines(folder / "labels.jsonl")
    bare = crowded = 0.0
    delays = []
    for video in sorted(folder.glob("*.mp4")):
        own = [label for label in labels if label["vid"] == video.stem]
        bare += _play(momentd, video, [])[0]
        spent, events = _play(momentd, video, ([label["query"] for label in own] + CROWD)[: len(CROWD)])
        crowded += spent
        for index, label in enumerate(own):
            starts = [event for event in events if (event["watch"], event["phase"]) == (f"w{index}", "start")]
            for start, end in label["relevant_windows"]:
                overlapping = [event for event in starts if event["start_s"] < end and start < event["end_s"]]
                for event in overlapping[:1]:
                    lag = datetime.fromisoformat(event["sent_at"]) - datetime.fromisoformat(event["start"])
                    delays.append(event["start_s"] + lag.total_seconds() - start)
                    print(f"  {label['query']!r} at {start} s: sent {delays[-1]:.1f} s later")
    return {
        "watches_none_cpu_s": bare,
        "watches_50_cpu_s": crowded,
        "watches_added_percent": 100 * (crowded / bare - 1),
        "watches_delay_median_s": sorted(delays)[len(delays) // 2],
    }
