"""The canonical square: an interval [s, e] is the point u = s / (1 - v), v = e - s.

Intervals and points are tensors whose last axis has two entries. Times are fractions of the window.
"""

import torch
from torch import Tensor

from momentd_core import GRID as GRID
from momentd_core import MARGIN, NEIGHBOUR_IOU


def centres(like: Tensor) -> Tensor:
    return torch.arange(GRID, dtype=like.dtype, device=like.device) / (GRID - 1)


def to_square(interval: Tensor) -> Tensor:
    start, end = interval.unbind(-1)
    v = end - start
    return torch.stack([(start / (1 - v).clamp(min=1e-9)).clamp(0, 1), v], -1)


def to_interval(point: Tensor) -> Tensor:
    u, v = point.unbind(-1)
    start = u * (1 - v)
    return torch.stack([start, start + v], -1)


def cells(like: Tensor) -> Tensor:
    """The centre of every cell, (GRID * GRID, 2), with u as the slower axis."""
    return torch.cartesian_prod(centres(like), centres(like))


def cell_intervals(like: Tensor) -> Tensor:
    return to_interval(cells(like))


def marginals(point: Tensor, sigma: float) -> tuple[Tensor, Tensor]:
    """The two softmax Gaussians whose outer product is the soft target."""
    exponent = -((point.unsqueeze(-1) - centres(point)) ** 2) / (2 * sigma**2)
    # The floor keeps the far tails out of the slow subnormal range.
    phi_u, phi_v = exponent.clamp(min=-40).softmax(-1).unbind(-2)
    return phi_u, phi_v


def soft_target(point: Tensor, sigma: float) -> Tensor:
    phi_u, phi_v = marginals(point, sigma)
    return (phi_u.unsqueeze(-1) * phi_v.unsqueeze(-2)).flatten(-2)


def refine(point: Tensor, offset: Tensor, alpha: float) -> Tensor:
    """Duration-aware refinement: the shorter the interval, the further `offset` may move it."""
    gate = (point[..., 1:] + 1e-4).rsqrt().clamp(max=10) / 10
    return (point + alpha * gate * offset.tanh()).clamp(0, 1)


def overlap(a: Tensor, b: Tensor) -> Tensor:
    """The length that two intervals share; negative if they are apart."""
    return torch.minimum(a[..., 1], b[..., 1]) - torch.maximum(a[..., 0], b[..., 0])


def length(interval: Tensor) -> Tensor:
    return interval[..., 1] - interval[..., 0]


def iou(a: Tensor, b: Tensor, margin: float = 0.0) -> Tensor:
    """Intersection over union, after widening both intervals by `margin` in all."""
    shared = (overlap(a, b) + margin).clamp(min=0)
    return shared / (length(a) + length(b) + 2 * margin - shared + 1e-6)


def around(weights: Tensor, offsets: Tensor, alpha: float) -> Tensor:
    """The refined interval at the expectation of `weights` (..., cells), which sum to one."""
    point = weights @ cells(weights)
    return to_interval(refine(point, (offsets @ weights.unsqueeze(-1)).squeeze(-1), alpha))


def neighbours(peak: Tensor, intervals: Tensor) -> Tensor:
    """Which of `intervals` belong to the mode at `peak`, as when the daemon decodes it."""
    return iou(intervals, peak.unsqueeze(-2), MARGIN) >= NEIGHBOUR_IOU
