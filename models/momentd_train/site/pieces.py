"""Merges samples that overlap, and cuts the footage into pieces that hold one occurrence at most."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import numpy.typing as npt

from momentd_train.arrays import Floats, runs
from momentd_train.data.video import TICK_S
from momentd_train.site.sample import Sample

Labels = npt.NDArray[np.int8]
# Where samples disagree, the greater label wins: whoever marks one occurrence may not mention the next.
UNSURE, ABSENT, EVENT = -1, 0, 1
ARTICLES = ("a", "an", "the")


@dataclass(frozen=True)
class Piece:
    """Pieces of one word share no footage."""

    word: str
    query: Floats
    embeddings: Floats  # one a tick
    labels: Labels
    stream: str
    start_s: float
    time_sensitive: bool

    @property
    def occurs(self) -> bool:
        return bool((self.labels == EVENT).any())

    @property
    def core_s(self) -> tuple[float, float]:
        """What the piece is about, on the stream's clock: its event, or else all that is known."""
        ticks = np.flatnonzero(self.labels == self.labels.max())
        return self.start_s + TICK_S * int(ticks[0]), self.start_s + TICK_S * int(ticks[-1] + 1)

    def backwards(self) -> "Piece":
        return replace(
            self,
            embeddings=self.embeddings[::-1].copy(),
            labels=labels_backwards(self.labels, self.time_sensitive),
        )


def labels_backwards(labels: Labels, time_sensitive: bool) -> Labels:
    """Backwards, a time-sensitive event does not occur, and anything else may: a departure is an arrival."""
    flipped = labels[::-1]
    return np.where(flipped == EVENT, ABSENT, UNSURE).astype(np.int8) if time_sensitive else flipped.copy()


def word_of(text: str) -> str:
    """Texts that differ only in case, closing punctuation or a leading article are one word."""
    parts = re.sub(r"[.?!\s]+$", "", text.lower()).split()
    return " ".join(parts[1:] if len(parts) > 1 and parts[0] in ARTICLES else parts)


def _on_ticks(sample: Sample) -> Piece:
    frames = len(sample.embeddings)
    ticks = max(1, round(frames * sample.step_s / TICK_S))
    embeddings = sample.embeddings
    if ticks != frames:
        embeddings = embeddings[(2 * np.arange(ticks) + 1) * frames // (2 * ticks)]
    labels = np.full(ticks, ABSENT, np.int8)
    for label, stretches in ((UNSURE, sample.unsure), (EVENT, sample.events)):
        for start, end in np.reshape(stretches, (-1, 2)) / TICK_S:
            if start < end and end > 0 and start < ticks:
                first = int(np.clip(start + 0.5, 0, ticks - 1))
                labels[first : max(first + 1, int(min(end, ticks) + 0.5))] = label
    word = word_of(sample.text)
    return Piece(word, sample.query, embeddings, labels, sample.stream, sample.start_s, sample.time_sensitive)


def _merged(parts: list[Piece]) -> Iterator[Piece]:
    whole, *rest = sorted(parts, key=lambda part: part.start_s)
    for part in rest:
        at = round((part.start_s - whole.start_s) / TICK_S)
        if at >= len(whole.labels):
            yield whole
            whole = part
            continue
        known = len(whole.labels) - at
        labels = np.concatenate([whole.labels, part.labels[known:]])
        labels[at : at + len(part.labels)] = np.maximum(labels[at : at + len(part.labels)], part.labels)
        embeddings = np.concatenate([whole.embeddings, part.embeddings[known:]])
        whole = replace(whole, embeddings=embeddings, labels=labels)
    yield whole


def usable(sample: Sample) -> bool:
    numbers = (sample.embeddings, sample.query, sample.events, sample.unsure, sample.start_s, sample.step_s)
    return len(sample.embeddings) > 0 and sample.step_s > 0 and all(np.isfinite(x).all() for x in numbers)


def cut(samples: list[Sample]) -> list[Piece]:
    """The order of the samples makes no difference."""
    streams: dict[tuple[str, str], list[Piece]] = defaultdict(list)
    votes: dict[str, int] = defaultdict(int)
    for part in map(_on_ticks, sorted(samples, key=lambda sample: sample.id)):
        streams[part.word, part.stream].append(part)
        votes[part.word] += 1 if part.time_sensitive else -1
    pieces = []
    for whole in (whole for key in sorted(streams) for whole in _merged(streams[key])):
        between = [(a[1] + b[0]) // 2 for a, b in pairwise(runs(whole.labels == EVENT))]
        pieces += [
            replace(
                whole,
                embeddings=whole.embeddings[first:end],
                labels=whole.labels[first:end],
                start_s=whole.start_s + first * TICK_S,
                time_sensitive=votes[whole.word] > 0,
            )
            for first, end in pairwise([0, *between, len(whole.labels)])
        ]
    return [piece for piece in pieces if piece.labels.max() > UNSURE]
