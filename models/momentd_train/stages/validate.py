"""Scores a bundle on embeddings, to choose settings. `momentd eval` scores the whole product."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from momentd_train.arrays import runs
from momentd_train.data.example import Example, smoothed
from momentd_train.judge import candidates
from momentd_train.judge.model import Judge
from momentd_train.timeple import evidence, geometry
from momentd_train.timeple.head import Head
from momentd_train.timeple.modes import Mode

# Gives moments in frames, the best first.
Method = Callable[[Example], list[Mode]]
# With calibrated confidence, F1 peaks at a threshold of half itself. It is about 0.6 on the fitted sets.
MIN_CONFIDENCE = 0.3
EVEN_ODDS = 0.5


def baseline(example: Example) -> list[Mode]:
    """The run around the peak of the smoothed similarity."""
    curve = smoothed(example.embeddings @ example.query)
    above = curve >= curve.min() + evidence.BASELINE_LEVEL * np.ptp(curve)
    start, end = next(run for run in runs(above) if run[0] <= curve.argmax() < run[1])
    return [Mode(start, end, float(curve.max() >= evidence.BASELINE_PEAK))]


def judged(head: Head, judge: Judge) -> Method:
    @torch.no_grad()
    def method(example: Example) -> list[Mode]:
        found = candidates.search(head, example)
        pairs = zip(found, judge(*candidates.case(example, found)).tolist(), strict=True)
        return sorted((replace(mode, confidence=p) for mode, p in pairs), key=lambda mode: -mode.confidence)

    return method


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
        "zeroed": (lambda example: candidates.search(head, example, learned=0), EVEN_ODDS),
        "baseline": (baseline, EVEN_ODDS),
    }
    return {
        name: {key: score(*method, examples) for key, method in methods.items()}
        for name, examples in sets.items()
    }
