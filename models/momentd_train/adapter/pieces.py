"""Merges samples that overlap, and cuts the footage into pieces, one for each occurrence."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import numpy.typing as npt

from momentd_train.arrays import Flags, Floats, evenly, runs
from momentd_train.data.sample import Sample
from momentd_train.data.video import TICK_S

Labels = npt.NDArray[np.int8]
# Where samples disagree, the greater label wins: whoever marks one occurrence may not mention the next.
UNSURE, ABSENT, EVENT = -1, 0, 1
# In ticks. Marks that are closer may be parts of one visit, so they stay on the same side of the split.
LEAST_GAP = 4
ARTICLES = ("a", "an", "the")


@dataclass(frozen=True)
class Piece:
    """No two pieces of one word both know something of a tick."""

    word: str
    query: Floats
    embeddings: Floats  # one a tick
    labels: Labels
    stream: str
    start_s: float
    time_sensitive: bool
    model_labelled: bool = False

    @property
    def occurs(self) -> bool:
        return bool((self.labels == EVENT).any())

    @property
    def core_s(self) -> tuple[float, float]:
        """What the piece is about, on the stream's clock: its event, or else all that is known."""
        ticks = np.flatnonzero(self.labels == self.labels.max())
        return self.start_s + TICK_S * int(ticks[0]), self.start_s + TICK_S * int(ticks[-1] + 1)

    def flagged_by(self, others: list["Piece"], least: int) -> Flags:
        """For each of its ticks, whether one of `others` on the same stream has the label `least` or more."""
        flags = np.zeros(len(self.labels), bool)
        for other in others:
            ticks = np.flatnonzero(other.labels >= least) + round((other.start_s - self.start_s) / TICK_S)
            flags[ticks[(ticks >= 0) & (ticks < len(flags))]] = True
        return flags

    def backwards(self) -> "Piece":
        labels = labels_backwards(self.labels, self.time_sensitive)
        return replace(self, embeddings=self.embeddings[::-1].copy(), labels=labels)


def labels_backwards(labels: Labels, time_sensitive: bool) -> Labels:
    """Backwards, a time-sensitive event does not occur, and anything else may: a departure is an arrival."""
    flipped = labels[::-1]
    return np.where(flipped == EVENT, ABSENT, UNSURE).astype(np.int8) if time_sensitive else flipped.copy()


def word_of(text: str) -> str:
    """Texts that differ only in case, closing punctuation or a leading article are one word."""
    parts = re.sub(r"[.?!\s]+$", "", text.lower()).split()
    return " ".join(parts[1:] if len(parts) > 1 and parts[0] in ARTICLES else parts)


def on_ticks(sample: Sample) -> Piece:
    frames = len(sample.embeddings)
    ticks = max(1, round(frames * sample.step_s / TICK_S))
    embeddings = sample.embeddings
    if ticks != frames:
        embeddings = embeddings[evenly(frames, ticks)]
    labels = np.full(ticks, ABSENT, np.int8)
    for label, stretches in ((UNSURE, sample.unsure), (EVENT, sample.events)):
        for start, end in np.reshape(stretches, (-1, 2)) / TICK_S:
            if start < end and end > 0 and start < ticks:
                first = int(np.clip(start + 0.5, 0, ticks - 1))
                labels[first : max(first + 1, int(min(end, ticks) + 0.5))] = label
    facts = sample.stream, sample.start_s, sample.time_sensitive, sample.model_labelled
    return Piece(word_of(sample.text), sample.query, embeddings, labels, *facts)


def _painted(parts: list[Piece]) -> Piece:
    """Each tick has the frame of the part whose label wins there: a camera's zones differ."""
    origin = parts[0].start_s
    starts = [round((part.start_s - origin) / TICK_S) for part in parts]
    ticks = max(at + len(part.labels) for at, part in zip(starts, parts, strict=True))
    labels, embeddings = np.full(ticks, UNSURE, np.int8), np.zeros((ticks, len(parts[0].query)), np.float32)
    for at, part in sorted(zip(starts, parts, strict=True), key=lambda pair: pair[1].occurs):
        wins = np.flatnonzero(part.labels >= labels[at : at + len(part.labels)])
        labels[at + wins], embeddings[at + wins] = part.labels[wins], part.embeddings[wins]
    return replace(parts[0], embeddings=embeddings, labels=labels)


def _merged(parts: list[Piece]) -> Iterator[Piece]:
    """One piece for each chain of parts that overlap or touch."""
    chains: list[list[Piece]] = []
    reached = 0
    for part in sorted(parts, key=lambda part: part.start_s):
        if not chains or (at := round((part.start_s - chains[-1][0].start_s) / TICK_S)) > reached:
            chains.append([])
            at = reached = 0
        chains[-1].append(part)
        reached = max(reached, at + len(part.labels))
    return (_painted(chain) if len(chain) > 1 else chain[0] for chain in chains)


def _yielding(piece: Piece, people: list[Piece]) -> Piece:
    """A model-labelled piece says nothing where a person has spoken, nor of an event that reaches there."""
    spoken = piece.flagged_by(people, ABSENT)
    spoken |= (spoken & (piece.labels == EVENT)).any()
    return replace(piece, labels=np.where(spoken, UNSURE, piece.labels).astype(np.int8))


def usable(sample: Sample) -> bool:
    numbers = (sample.embeddings, sample.query, sample.events, sample.unsure, sample.start_s, sample.step_s)
    return len(sample.embeddings) > 0 and sample.step_s > 0 and all(np.isfinite(x).all() for x in numbers)


def cut(samples: list[Sample]) -> list[Piece]:
    """The order of the samples makes no difference."""
    streams: dict[tuple[str, str, bool], list[Piece]] = defaultdict(list)
    votes: dict[tuple[str, bool], int] = defaultdict(int)
    for part in map(on_ticks, sorted(samples, key=lambda sample: sample.id)):
        streams[part.word, part.stream, part.model_labelled].append(part)
        votes[part.word, part.model_labelled] += 1 if part.time_sensitive else -1
    pieces = []
    for whole in (whole for key in sorted(streams) for whole in _merged(streams[key])):
        gaps = [(a[1], b[0]) for a, b in pairwise(runs(whole.labels == EVENT))]
        between = [(first + end) // 2 for first, end in gaps if end - first >= LEAST_GAP]
        pieces += [
            replace(
                whole,
                embeddings=whole.embeddings[first:end],
                labels=whole.labels[first:end],
                start_s=whole.start_s + first * TICK_S,
                time_sensitive=votes.get((whole.word, False), votes[whole.word, True]) > 0,
            )
            for first, end in pairwise([0, *between, len(whole.labels)])
        ]
    pieces = [_yielding(p, streams[p.word, p.stream, False]) if p.model_labelled else p for p in pieces]
    return [piece for piece in pieces if piece.labels.max() > UNSURE]
