"""Scores single windows, to choose settings. `momentd eval` scores the whole product."""

from collections.abc import Callable

import numpy as np
import torch

from momentd_train.arrays import runs
from momentd_train.data.example import Example, smoothed
from momentd_train.stages import sft
from momentd_train.timeple import evidence, geometry, modes
from momentd_train.timeple.head import Head
from momentd_train.timeple.modes import Mode

Method = Callable[[Example], list[Mode]]
MIN_CONFIDENCE = 0.5
NEAR_TIE = 0.95
JOIN_GAP, JOIN_SHARE = 1.5, 0.9


def baseline(example: Example) -> list[Mode]:
    """The run around the peak of the smoothed similarity."""
    curve = smoothed(example.embeddings @ example.query)
    above = curve >= curve.min() + evidence.BASELINE_LEVEL * np.ptp(curve)
    start, end = next(run for run in runs(above) if run[0] <= curve.argmax() < run[1])
    return [Mode(start / len(curve), end / len(curve), float(curve.max() >= evidence.BASELINE_PEAK))]


def _join(found: list[Mode], frames: int) -> list[Mode]:
    """As the daemon does: modes of like confidence that a single weak frame has split are one."""
    kept: list[Mode] = []
    for mode in sorted(found, key=lambda mode: mode.start):
        for index, earlier in enumerate(kept):
            weaker, stronger = sorted([mode.confidence, earlier.confidence])
            if (mode.start - earlier.end) * frames <= JOIN_GAP and weaker >= JOIN_SHARE * stronger:
                kept[index] = Mode(earlier.start, max(earlier.end, mode.end), stronger)
                break
        else:
            kept.append(mode)
    return sorted(kept, key=lambda mode: -mode.confidence)


def _break_ties(found: list[Mode], example: Example) -> list[Mode]:
    """As the daemon does: among modes of nearly the best confidence, the higher peak of similarity wins."""
    curve = smoothed(example.embeddings @ example.query)

    def peak(mode: Mode) -> float:
        first = min(round(mode.start * len(curve)), len(curve) - 1)
        return float(curve[first : max(round(mode.end * len(curve)), first + 1)].max())

    tied = [mode for mode in found if mode.confidence >= NEAR_TIE * found[0].confidence]
    pairs = zip(sorted(tied, key=peak, reverse=True), tied, strict=True)
    return [Mode(mode.start, mode.end, slot.confidence) for mode, slot in pairs] + found[len(tied) :]


def with_head(head: Head, learned: float) -> Method:
    @torch.no_grad()
    def method(example: Example) -> list[Mode]:
        found = modes.decode(*sft.run(head, [example], learned), head.codec.alpha)
        return _break_ties(_join(found, len(example.embeddings)), example)

    return method


def score(method: Method, examples: list[Example]) -> dict[str, float]:
    """Top-1 mIoU, and how often present queries are answered and absent ones rejected, in percent."""
    columns: dict[str, list[float]] = {"miou": [], "present_answered": [], "absent_rejected": []}
    for example in examples:
        best = next(iter(method(example)), Mode(0, 0, 0))
        if len(example.spans):
            fits = geometry.iou(torch.tensor([best.start, best.end]), torch.from_numpy(example.spans))
            columns["miou"].append(float(fits.max()))
            columns["present_answered"].append(best.confidence >= MIN_CONFIDENCE)
        else:
            columns["absent_rejected"].append(best.confidence < MIN_CONFIDENCE)
    return {name: round(100 * float(np.mean(values)), 1) for name, values in columns.items() if values}


def report(head: Head, sets: dict[str, list[Example]]) -> dict[str, dict[str, dict[str, float]]]:
    methods = {"head": with_head(head, 1), "zeroed": with_head(head, 0), "baseline": baseline}
    return {
        name: {key: score(method, examples) for key, method in methods.items()}
        for name, examples in sets.items()
    }
