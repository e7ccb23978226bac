"""Reads videos at the daemon's frame rate."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import av
from PIL import Image

TICK_S = 0.5
Frame = tuple[Path, int]  # a video, and a tick of it


def sample(path: Path) -> Iterator[Image.Image]:
    """The first frame at or after each multiple of half a second."""
    with av.open(str(path)) as container:
        due, first = 0.0, None
        for frame in container.decode(video=0):
            if frame.time is None:
                continue
            first = frame.time if first is None else first
            while frame.time - first >= due - 1e-3:
                yield frame.to_image()
                due += TICK_S


def pictures(frames: Iterable[Frame]) -> Iterator[tuple[Frame, Image.Image]]:
    """Decodes each video once."""
    wanted: dict[Path, set[int]] = {}
    for path, tick in frames:
        wanted.setdefault(path, set()).add(tick)
    for path, ticks in wanted.items():
        for tick, picture in enumerate(islice(sample(path), max(ticks) + 1)):
            if tick in ticks:
                yield (path, tick), picture
