"""One window or range of footage with a query and its true answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from momentd_train.arrays import Floats


@dataclass(frozen=True)
class Example:
    embeddings: Floats  # (frames, width)
    query: Floats
    context: Floats  # the lowest and highest smoothed similarity in the whole range searched
    spans: Floats  # (occurrences, 2), as fractions of the window; none if the event is absent
    seconds: float


def smoothed(similarity: Floats) -> Floats:
    padded = np.concatenate([similarity[:1], similarity, similarity[-1:]])
    return ((padded[:-2] + padded[1:-1] + padded[2:]) / 3).astype(np.float32)


def context_of(similarity: Floats) -> Floats:
    smooth = smoothed(similarity)
    return np.array([smooth.min(), smooth.max()], np.float32)


def whole(embeddings: Floats, query: Floats, ticks: Sequence[Sequence[float]]) -> Example:
    """An example whose window is the whole range."""
    spans = np.array(ticks, np.float32).reshape(-1, 2) / np.float32(len(embeddings))
    return Example(embeddings, query, context_of(embeddings @ query), spans, len(embeddings) / 2)
