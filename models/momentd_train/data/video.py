"""Reads videos at the daemon's frame rate."""

from collections.abc import Iterator
from pathlib import Path

import av
from PIL import Image

TICK_S = 0.5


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
