"""One unbroken stretch of footage, as the teachers get it. Times on it are in ticks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from momentd_train.arrays import Floats
from momentd_train.data import video

Span = tuple[float, float]
# As in a device's sample: a moment is seen with as long again on either side, from 15 s to 2 minutes.
LEAST_MARGIN, MOST_MARGIN = 30, 240


class Moment(NamedTuple):
    span: Span
    score: float


@dataclass(frozen=True)
class Reel:
    embeddings: Floats
    looks: Floats  # of `segments.look`
    frames: list[tuple[Path, int]]  # each tick's video, and its own tick there

    def __len__(self) -> int:
        return len(self.frames)

    def around(self, span: Span) -> range:
        room = margin(span[1] - span[0])
        return range(max(0, int(span[0] - room)), min(len(self), int(span[1] + room) + 1))

    def pictures(self, ticks: list[int]) -> Iterator[tuple[int, Image.Image]]:
        """In any order. Each video is decoded once."""
        wanted: dict[Path, dict[int, list[int]]] = {}
        for tick in ticks:
            path, own = self.frames[tick]
            wanted.setdefault(path, {}).setdefault(own, []).append(tick)
        for path, places in wanted.items():
            for own, picture in enumerate(islice(video.sample(path), max(places) + 1)):
                yield from ((tick, picture) for tick in places.get(own, []))


def margin(ticks: float) -> float:
    return float(np.clip(ticks, LEAST_MARGIN, MOST_MARGIN))


def overlap(a: Span, b: Span) -> float:
    return max(0.0, min(a[1], b[1]) - max(a[0], b[0]))


def iou(a: Span, b: Span) -> float:
    shared = overlap(a, b)
    return shared and shared / (max(a[1], b[1]) - min(a[0], b[0]))


def nearest(spans: list[Span], to: Span) -> tuple[Span | None, float]:
    """The one that fits best, and its IoU."""
    best = max(spans, key=lambda span: iou(span, to), default=None)
    return best, iou(best, to) if best else 0.0


def joined(spans: list[Span]) -> list[Span]:
    """In order, and with those that overlap made one."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            start, earlier_end = merged.pop()
            end = max(end, earlier_end)
        merged.append((start, end))
    return merged
