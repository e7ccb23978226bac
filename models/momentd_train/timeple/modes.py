"""Decodes an interval around each mode of the grid. The daemon does the same, in `grounding/modes.rs`."""

from dataclasses import dataclass

import torch
from torch import Tensor

from momentd_train.timeple import geometry
from momentd_train.timeple.head import Grounding

# A mode's neighbourhood is the cells whose intervals, widened by MARGIN, match its own this well.
NEIGHBOUR_IOU = 0.6
MARGIN = 3 / (geometry.GRID - 1)
# A cell is spent once this much of it, or of the mode, is shared.
SPENT_OVERLAP = 0.25
# A mode with this share of the heaviest one's mass is as credible as its frames make it.
FULL_SHARE = 0.25
LEAST_MASS = 1e-4
MOST_MODES = 24


@dataclass(frozen=True)
class Mode:
    start: float
    end: float
    confidence: float


def around(weights: Tensor, offsets: Tensor, alpha: float) -> Tensor:
    """The refined interval at the expectation of `weights` (..., cells), which sum to one."""
    point = weights @ geometry.cells(weights)
    return geometry.to_interval(geometry.refine(point, (offsets @ weights.unsqueeze(-1)).squeeze(-1), alpha))


def neighbours(peak: Tensor, intervals: Tensor) -> Tensor:
    return geometry.iou(intervals, peak.unsqueeze(-2), MARGIN) >= NEIGHBOUR_IOU


def decode(out: Grounding, anchors: Tensor, alpha: float) -> list[Mode]:
    """The modes of a batch of one, best first."""
    left = out.logits[0].double().softmax(-1)
    intervals = geometry.to_interval(geometry.cells(left))
    found: list[tuple[Tensor, float, float]] = []
    while len(found) < MOST_MODES:
        peak = intervals[left.argmax()]
        near = neighbours(peak, intervals)
        mass = float(left[near].sum())
        if mass < LEAST_MASS:
            break
        interval = around(left * near / mass, out.offsets[0].double(), alpha)
        shares = geometry.overlap(anchors.double(), interval).clamp(min=0) + 1e-12
        found.append((interval, mass, float(shares @ out.inside[0].double().sigmoid() / shares.sum())))
        shorter = torch.minimum(geometry.length(intervals), geometry.length(interval))
        left = left * ~(near | (geometry.overlap(intervals, interval) >= SPENT_OVERLAP * shorter))
    heaviest = max((mass for _, mass, _ in found), default=1.0)
    presence = float(out.presence[0].sigmoid())
    modes = [
        Mode(float(span[0]), float(span[1]), presence * inside * min(1.0, mass / heaviest / FULL_SHARE))
        for span, mass, inside in found
    ]
    return sorted(modes, key=lambda mode: -mode.confidence)
