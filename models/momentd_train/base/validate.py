"""Scores a bundle on embeddings, to choose settings. `momentd eval` scores the whole product."""

from collections.abc import Callable

import numpy as np
import torch

import momentd_core
from momentd_core import Mode, Query
from momentd_train import search
from momentd_train.data.example import Example
from momentd_train.judge.model import Judge
from momentd_train.search import MIN_CONFIDENCE
from momentd_train.timeple import geometry
from momentd_train.timeple.head import Head

# Gives moments in frames, the best first.
Method = Callable[[Example], list[Mode]]
EVEN_ODDS = 0.5


def judged(head: Head, judge: Judge) -> Method:
    return lambda e: search.find(e.embeddings, Query(e.query), head, judge, alpha=head.codec.alpha).moments


def zeroed(head: Head) -> Method:
    """The head's untrained prior, with no judge."""
    return lambda e: (
        search.find(
            e.embeddings, Query(e.query), head, alpha=head.codec.alpha, learned=0, min_confidence=EVEN_ODDS
        ).moments
    )


def score(method: Method, least: float, examples: list[Example]) -> dict[str, float]:
    """Top-1 mIoU, and how often present queries are answered and absent ones rejected, in percent."""
    columns: dict[str, list[float]] = {"miou": [], "present_answered": [], "absent_rejected": []}
    for example in examples:
        best = method(example)[0]
        if len(example.spans):
            truth = torch.from_numpy(example.spans) * len(example.embeddings)
            columns["miou"].append(float(geometry.iou(torch.tensor([best.start, best.end]), truth).max()))
            columns["present_answered"].append(best.confidence >= least)
        else:
            columns["absent_rejected"].append(best.confidence < least)
    return {name: round(100 * float(np.mean(values)), 1) for name, values in columns.items() if values}


def report(
    head: Head, judge: Judge, sets: dict[str, list[Example]]
) -> dict[str, dict[str, dict[str, float]]]:
    methods: dict[str, tuple[Method, float]] = {
        "head": (judged(head, judge), MIN_CONFIDENCE),
        "zeroed": (zeroed(head), EVEN_ODDS),
        "baseline": (lambda e: momentd_core.baseline(e.embeddings, Query(e.query)), EVEN_ODDS),
    }
    return {
        name: {key: score(*method, examples) for key, method in methods.items()}
        for name, examples in sets.items()
    }
