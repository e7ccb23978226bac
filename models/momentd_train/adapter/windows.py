"""Composes training windows from pieces, so that events lie anywhere, at any pace, among other footage."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from momentd_train.adapter.pieces import ABSENT, EVENT, UNSURE, Labels, Piece, labels_backwards
from momentd_train.arrays import Floats, runs, unit

Rng = np.random.Generator
# How much of the event's own look a made-up stranger has.
STRANGER_LIKENESS = (0.2, 0.75)


@dataclass(frozen=True)
class Window:
    embeddings: Floats
    signals: Floats  # (frames, 3) from probes that have not seen these frames; empty on the shared path
    labels: Labels
    query: Floats
    time_sensitive: bool

    @property
    def events(self) -> list[tuple[int, int]]:
        return runs(self.labels == EVENT)

    def backwards(self, keep_labels: bool = False) -> "Window":
        labels = labels_backwards(self.labels, self.time_sensitive and not keep_labels)
        return replace(self, embeddings=self.embeddings[::-1], signals=self.signals[::-1], labels=labels)


def stranger(piece: Piece, rng: Rng) -> Piece:
    """The piece with something else in the event's place.

    Samples often show only the event and an empty scene, and then any visitor would pass for it.
    """
    others = piece.embeddings[piece.labels != EVENT]
    empty = np.median(others, 0) if len(others) else 0 * piece.query
    change, likeness = piece.embeddings - empty, rng.uniform(*STRANGER_LIKENESS)
    own = unit(change[piece.labels == EVENT].mean(0) + 1e-9)
    foreign = unit(rng.normal(size=len(own)))
    swap = np.outer(change @ own, (likeness - 1) * own + np.sqrt(1 - likeness**2) * foreign)
    labels = np.minimum(piece.labels, ABSENT).astype(np.int8)
    return replace(piece, embeddings=unit(piece.embeddings + swap), labels=labels)


def _paced(piece: Piece, frames: int, rng: Rng) -> np.ndarray:
    """Which of the piece's ticks to show, in order."""
    ticks, event = len(piece.labels), piece.labels == EVENT
    pace = np.exp(rng.uniform(-0.3, 0.3)) if rng.random() < 0.5 else 1.0
    if piece.time_sensitive or rng.random() < 0.7:
        pace = max(pace, 1.5 * event.sum() / frames)
    repeats = np.full(ticks, 1 / pace)
    if rng.random() < 0.2:  # the gate repeats a frame
        tick = rng.integers(ticks)
        repeats[tick] += 0 if piece.time_sensitive and event[tick] else rng.integers(frames // 2)
    if not piece.time_sensitive and rng.random() < 0.15:  # a state may last any time
        repeats[event] *= np.exp(rng.uniform(-1, 3))
    shown = np.diff(np.floor(np.cumsum([rng.random(), *repeats]))).astype(int)
    return np.repeat(np.arange(ticks), shown) if shown.any() else np.arange(ticks)


def _cropped(piece: Piece, shown: np.ndarray, first: int, end: int) -> Labels:
    labels = piece.labels[shown]
    for start, stop in runs(labels == EVENT) if piece.time_sensitive else []:
        if first - start >= min(3, stop - start):  # what follows an action is not the action
            labels[start:stop] = ABSENT
        elif first > start or 2 * end < start + stop:
            labels[start:stop] = UNSURE
    return labels[first:end]


class Windows:
    def __init__(self, pieces: list[Piece], signals: list[Floats]) -> None:
        self.pieces, self.signals = pieces, signals

    def _part(self, index: int, frames: int, most: int, rng: Rng) -> Window:
        piece = self.pieces[index]
        shown = _paced(piece, frames, rng)
        length = min(len(shown), most)
        labels = piece.labels[shown]
        core = np.flatnonzero(labels == labels.max())
        if rng.random() < 0.15:
            first = int(rng.integers(len(shown) - length + 1))
        else:
            low, high = sorted([core[-1] + 1 - length, core[0]])
            first = int(np.clip(rng.integers(low, high + 1), 0, len(shown) - length))
        ticks, labels = shown[first : first + length], _cropped(piece, shown, first, first + length)
        return Window(
            piece.embeddings[ticks], self.signals[index][ticks], labels, piece.query, piece.time_sensitive
        )

    def draw(self, frames: int, rng: Rng) -> Window:
        """One piece, with others spliced on either side if it is too short."""
        main = int(rng.integers(len(self.pieces)))
        lead = self._part(main, frames, frames, rng)
        parts = [lead]
        while (room := frames - sum(len(part.labels) for part in parts)) > 0:
            other = int(rng.integers(len(self.pieces)))
            part = self._part(other, frames, room, rng)
            if self.pieces[other].word != self.pieces[main].word:
                elsewhere = self.pieces[other].stream != self.pieces[main].stream
                part = replace(part, labels=np.full_like(part.labels, ABSENT if elsewhere else UNSURE))
            parts.insert(len(parts) * int(rng.integers(2)), part)
        return replace(
            lead,
            embeddings=np.concatenate([part.embeddings for part in parts]),
            signals=np.concatenate([part.signals for part in parts]),
            labels=np.concatenate([part.labels for part in parts]),
        )


def stacked(arrays: list[Floats] | list[Labels], like: Tensor) -> Tensor:
    return torch.from_numpy(np.stack(arrays)).to(like)


def events_of(windows: list[Window], like: Tensor) -> Tensor:
    """(batch, most events, 2), in frames. The padding is empty and lies before the window."""
    events = [window.events for window in windows]
    most = max(1, *map(len, events))
    return like.new_tensor([own + [(-1, -1)] * (most - len(own)) for own in events])
