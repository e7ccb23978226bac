"""Geometry pretraining: the codec learns to reconstruct synthetic intervals."""

import math

import torch
from torch import Tensor

from momentd_train.optimise import optimise
from momentd_train.timeple import geometry
from momentd_train.timeple.codec import Codec
from momentd_train.timeple.loss import span_loss

BATCH = 96
LONGEST_S = 600


def train(codec: Codec, steps: int) -> None:
    def loss() -> Tensor:
        point = torch.rand(BATCH, 2, device=codec.factors.device)
        seconds = (torch.rand_like(point[:, 0]) * math.log(LONGEST_S)).exp()
        target = geometry.to_interval(point)
        logits, predicted = codec(target)
        return span_loss(logits, geometry.soft_target(point, codec.sigma), predicted, target, seconds).total

    optimise("Geometry", codec, loss, steps, 4e-3)


@torch.no_grad()
def reconstruction(codec: Codec) -> float:
    """The mIoU of fresh intervals that last more than 5% of the window, after a pass through the codec."""
    point = torch.rand(4000, 2, generator=torch.Generator().manual_seed(1)).to(codec.factors.device)
    target = geometry.to_interval(point[point[:, 1] > 0.05])
    return float(torch.cat([geometry.iou(codec(part)[1], part) for part in target.split(500)]).mean())
