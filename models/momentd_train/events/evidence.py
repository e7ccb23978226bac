"""What the event head reads: only distances between frames, so it has no vocabulary.

An empty scene shows in them as a tight cluster that keeps coming back, and lies between its visitors.
"""

from functools import partial

import torch
from torch import Tensor

from momentd_train.timeple.evidence import after, before, log_distance, stretch

FRAME_FEATURES = 44
EMPTY_FEATURES = 8
# Two frames look alike within about these cosine distances.
WIDTHS = (0.005, 0.02, 0.06)
log = partial(log_distance, floor=0.003)
_stretch = partial(stretch, floor=0.02)


def _alike(distance: Tensor, width: float) -> Tensor:
    return (-distance.clamp(0, 30 * width) / width).exp()


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum(-1) / (weights.sum(-1) + 1e-9)


def distances(a: Tensor, b: Tensor) -> Tensor:
    return 1 - a @ b.transpose(1, 2)


def gather(embeddings: Tensor, scene: Tensor, distance: Tensor) -> Tensor:
    """(batch, frames, FRAME_FEATURES). `distance` is between the window's frames."""
    tick = torch.ones_like(distance[0, 0]).cumsum(0)
    ahead = tick - tick.unsqueeze(1)
    step = 1 - (embeddings * before(embeddings)).sum(-1)
    leap = 1 - (before(embeddings) * after(embeddings)).sum(-1)
    features = [log(step), log(after(step)), log(leap), _stretch(step), _stretch(after(step))]
    features.append(log(step.mean(1, keepdim=True)).expand_as(step))
    for side in (ahead, -ahead):
        features += [log(_mean(distance, (side > 0) * _alike(side, reach))) for reach in (2, 10)]
        # Whether the same look is seen again, soon or much later.
        features += [log((distance + 0.5 * (side <= gap)).amin(2).clamp(max=0.5)) for gap in (0, 12)]
    to_scene = distances(embeddings, scene)
    for width in WIDTHS:
        alike = _alike(distance, width)
        returns = (alike[:, :, 1:] - alike[:, :, :-1]).abs().sum(2) + alike[:, :, 0] + alike[:, :, -1]
        features += [
            alike.mean(2).log() / 2 + 1,
            (_alike(to_scene, width).mean(2) + 0.005).log() / 2 + 1,
            returns.log() - 1,
            (_mean(ahead.abs(), alike) + 1).log() / 2 - 1,
            log(_mean(step.unsqueeze(1), alike)),
            _stretch(log(_mean(step.unsqueeze(1), alike))),
        ]
    # Each distinct look counts once, however long it lasts.
    rare = 1 / _alike(distance, WIDTHS[1]).sum(2).unsqueeze(1)
    rare_in_scene = 1 / _alike(distances(scene, scene), WIDTHS[1]).sum(2).unsqueeze(1)
    means = [distance.mean(2), _mean(distance, rare), to_scene.mean(2), _mean(to_scene, rare_in_scene)]
    features += [form(x) for x in means for form in (log, _stretch)]
    features += [log(distance[:, :, 0]), log(distance[:, :, -1]), log(distance.amax(2))]
    return torch.stack([*features, log(distance.amax((1, 2))).unsqueeze(1).expand_as(step)], -1)


def from_empty(distance: Tensor, empty: Tensor) -> Tensor:
    """(batch, frames, EMPTY_FEATURES): how far each frame is from those that seem to show the empty scene."""
    tick = torch.ones_like(distance[0, 0]).cumsum(0)
    weights = (empty**3 + 1e-6).unsqueeze(1)
    nearby = weights * _alike((tick - tick.unsqueeze(1)).abs(), 12)
    far = [_mean(distance, w) for w in (weights, nearby, weights * _alike(distance, 0.02))]
    usual = _mean(far[0], weights[:, 0]).unsqueeze(1).expand_as(empty)
    forms = [form(x) for x in far for form in (log, _stretch)]
    return torch.stack([*forms, log(usual), empty.amax(1, keepdim=True).expand_as(empty)], -1)
