"""One unbroken stretch of footage, as the teachers get it. Times on it are in ticks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from momentd_train.arrays import Floats
from momentd_train.data import video
from momentd_train.data.video import Frame
from momentd_train.intervals import Span

# As in a device's sample: a moment is seen with as long again on either side, from 15 s to 2 minutes.
LEAST_MARGIN, MOST_MARGIN = 30, 240


class Moment(NamedTuple):
    span: Span
    score: float


@dataclass(frozen=True)
class Excerpt:
    embeddings: Floats
    looks: Floats  # of `segments.look`
    frames: list[Frame]

    def __len__(self) -> int:
        return len(self.frames)

    def around(self, span: Span) -> range:
        room = margin(span[1] - span[0])
        return range(max(0, int(span[0] - room)), min(len(self), int(span[1] + room) + 1))

    def pictures(self, ticks: list[int]) -> Iterator[tuple[int, Image.Image]]:
        """In any order."""
        for frame, picture in video.pictures(self.frames[tick] for tick in ticks):
            yield from ((tick, picture) for tick in ticks if self.frames[tick] == frame)


def margin(ticks: float) -> float:
    return float(np.clip(ticks, LEAST_MARGIN, MOST_MARGIN))
