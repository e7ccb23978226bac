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
# All cells lighter than this weigh too little together to move a mode.
NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Mode:
    start: float
    end: float
    confidence: float
    inside: float = 0  # the mean probability that its frames are part of the event
    presence: float = 0  # its window's logit

    def collides(self, other: "Mode") -> bool:
        shared = min(self.end, other.end) - max(self.start, other.start)
        return shared >= SPENT_OVERLAP * min(self.end - self.start, other.end - other.start)


def around(weights: Tensor, offsets: Tensor, alpha: float) -> Tensor:
    """The refined interval at the expectation of `weights` (..., cells), which sum to one."""
    point = weights @ geometry.cells(weights)
    return geometry.to_interval(geometry.refine(point, (offsets @ weights.unsqueeze(-1)).squeeze(-1), alpha))


def neighbours(peak: Tensor, intervals: Tensor) -> Tensor:
    return geometry.iou(intervals, peak.unsqueeze(-2), MARGIN) >= NEIGHBOUR_IOU


def decode(out: Grounding, anchors: Tensor, alpha: float) -> list[Mode]:
    """The modes of a batch of one, best first."""
    masses = out.logits[0].double().softmax(-1)
    left = (masses > NEGLIGIBLE).nonzero()[:, 0]
    squares = geometry.to_interval(geometry.cells(masses))
    found: list[tuple[Tensor, float, float]] = []
    while len(left) and len(found) < MOST_MODES:
        intervals = squares[left]
        near = neighbours(intervals[masses[left].argmax()], intervals)
        mass = float(masses[left[near]].sum())
        if mass < LEAST_MASS:
            break
        weights = torch.zeros_like(masses).index_copy(0, left[near], masses[left[near]] / mass)
        interval = around(weights, out.offsets[0].double(), alpha)
        shares = geometry.overlap(anchors.double(), interval).clamp(min=0) + 1e-12
        found.append((interval, mass, float(shares @ out.inside[0].double().sigmoid() / shares.sum())))
        shorter = torch.minimum(geometry.length(intervals), geometry.length(interval))
        left = left[~near & (geometry.overlap(intervals, interval) < SPENT_OVERLAP * shorter)]
    heaviest = max((mass for _, mass, _ in found), default=1.0)
    logit, presence = float(out.presence[0]), float(out.presence[0].sigmoid())
    modes = [
        Mode(
            float(start), float(end), presence * inside * min(1, mass / heaviest / FULL_SHARE), inside, logit
        )
        for (start, end), mass, inside in found
    ]
    return sorted(modes, key=lambda mode: -mode.confidence)
