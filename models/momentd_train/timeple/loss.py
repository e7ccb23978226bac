"""TimePLE's span loss."""

from dataclasses import dataclass

import torch
from torch import Tensor

from momentd_train.timeple import geometry


@dataclass(frozen=True)
class SpanLoss:
    distribution: Tensor
    iou: Tensor
    boundary: Tensor

    @property
    def total(self) -> Tensor:
        return self.distribution + self.iou + 0.5 * self.boundary


def span_loss(
    logits: Tensor, density: Tensor, predicted: Tensor, target: Tensor, seconds: Tensor
) -> SpanLoss:
    """Batch means of the three terms. `density` is the soft target and `seconds` each window's length."""
    duration = geometry.length(target) * seconds
    # The allowance keeps a duration of exactly 10 or 30 s in its class despite rounding.
    weight = torch.where(duration <= 10 + 1e-4, 3.0, torch.where(duration <= 30 + 1e-4, 1.5, 1.0)).to(target)
    return SpanLoss(
        distribution=-(density * logits.log_softmax(-1)).sum(-1).mean(),
        iou=(1 - geometry.iou(predicted, target)).mean(),
        boundary=(weight / weight.mean() * (predicted - target).abs().mean(-1)).mean(),
    )
