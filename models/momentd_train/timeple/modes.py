"""The steps of decoding a mode that training needs on tensors. `search.decode` does the decoding."""

from torch import Tensor

from momentd_core import MARGIN, NEIGHBOUR_IOU
from momentd_train.timeple import geometry


def around(weights: Tensor, offsets: Tensor, alpha: float) -> Tensor:
    """The refined interval at the expectation of `weights` (..., cells), which sum to one."""
    point = weights @ geometry.cells(weights)
    return geometry.to_interval(geometry.refine(point, (offsets @ weights.unsqueeze(-1)).squeeze(-1), alpha))


def neighbours(peak: Tensor, intervals: Tensor) -> Tensor:
    return geometry.iou(intervals, peak.unsqueeze(-2), MARGIN) >= NEIGHBOUR_IOU
