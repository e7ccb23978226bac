"""Scores the event head on footage that it was not trained on."""

from pathlib import Path

import numpy as np

from momentd_train.arrays import Floats
from momentd_train.data import validation
from momentd_train.data.corpus import Corpus
from momentd_train.events import decode
from momentd_train.events.head import EventHead
from momentd_train.events.windows import EventComposer

# Embeddings, and their events as fractions of them.
Labelled = tuple[Floats, Floats]


def rendered(corpus: Corpus, seed: int, count: int) -> list[Labelled]:
    composer = EventComposer(corpus.held_out, seed)
    windows = (composer.window(int(composer.rng.integers(30, 200))) for _ in range(count))
    return [(window.embeddings, window.spans) for window in windows]


def pedestrians(work: Path) -> list[Labelled]:
    distinct = {e.embeddings.tobytes(): e for e in validation.pedestrians(work) if len(e.spans)}
    return [(example.embeddings, example.spans) for example in distinct.values()]


def score(head: EventHead, labelled: list[Labelled]) -> dict[str, float]:
    """Percentages. An event is right at an IoU of 0.5, and invented if it touches no true one."""
    true = found = right = invented = 0
    for embeddings, spans in labelled:
        true += len(spans)
        for event in decode.describe(head, embeddings):
            start, end = np.array(event) / len(embeddings)
            shared = (np.minimum(end, spans[:, 1]) - np.maximum(start, spans[:, 0])).clip(0)
            ious = shared / (end - start + spans[:, 1] - spans[:, 0] - shared)
            found, right = found + 1, right + int((ious > 0.5 - 1e-6).any())
            invented += int(not (ious > 1e-6).any())
    shares = {"recall": (right, true), "precision": (right, found), "invented": (invented, found)}
    return {"events": true, **{key: round(100 * a / max(b, 1), 1) for key, (a, b) in shares.items()}}
