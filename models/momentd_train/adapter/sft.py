"""Supervised training of a scorer."""

import numpy as np
import torch
from torch import Tensor

from momentd_train.adapter import spans
from momentd_train.adapter.scorer import Scorer
from momentd_train.adapter.windows import Window, Windows, events_of

BATCH = 16
RATE = 0.15
FRAMES = (16, 32, 40, 48, 56, 64, 96)


def loss(scores: Tensor, events: Tensor) -> Tensor:
    """Each window's cross-entropy: at each event its own span must win, and elsewhere no span at all."""
    frames = torch.arange(scores.shape[1]).to(scores)
    first, end = frames[:, None], frames + 1
    start, stop = events[..., None, None].unbind(2)
    touches = (first < stop) & (end > start) & (end > first)
    # Labels are good to about a tick, and less so for long events.
    error = ((first - start).abs() + (end - stop).abs()) / (0.25 + 0.03 * (stop - start))
    possible = touches & (scores > spans.IMPOSSIBLE).unsqueeze(1)
    target = (-error).clamp(min=-30).exp() * possible
    target = target / (target.sum((2, 3), keepdim=True) + 1e-20)
    odds = scores.exp()
    at_events = (odds.unsqueeze(1) * touches).sum((2, 3)).log1p() - (target * scores.unsqueeze(1)).sum((2, 3))
    return at_events.sum(1) + (odds * ~touches.any(1)).sum((1, 2)).log1p()


class Supervision:
    def __init__(self, scorer: Scorer, windows: Windows, seed: int, reversed_share: float) -> None:
        self.scorer, self.windows, self.seed, self.reversed_share = scorer, windows, seed, reversed_share

    def _window(self, step: int, item: int) -> Window:
        rng = np.random.default_rng([self.seed, 0, step, item])
        window = self.windows.draw(FRAMES[step % len(FRAMES)], rng)
        return window.backwards() if rng.random() < self.reversed_share else window

    def batch(self, step: int) -> list[int]:
        return list(range(BATCH))

    def losses(self, step: int, items: list[int]) -> Tensor:
        windows = [self._window(step, item) for item in items]
        scores = self.scorer(windows)
        return loss(scores, events_of(windows, scores))
