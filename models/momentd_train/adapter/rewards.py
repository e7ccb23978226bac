"""ArrowGEV's rewards, with an action for "absent". Intervals are fractions of the window."""

import torch
from torch import Tensor

from momentd_train.timeple import geometry

DIRECTION_WEIGHT = 0.5
DIFFICULTY_TEMPERATURE = 2.0


def tiou(a: Tensor, b: Tensor) -> Tensor:
    return geometry.iou(a, b) * (1 - (a - b).abs()).clamp(min=0).prod(-1)


def mirror(interval: Tensor) -> Tensor:
    return 1 - interval.flip(-1)


def accuracy(answers: Tensor, abstains: Tensor, events: Tensor) -> Tensor:
    """(batch, answers): the tIoU with the event that fits best. If there is none, abstaining earns 1."""
    occurs = (geometry.length(events) > 0).any(1, keepdim=True)
    return torch.where(abstains, ~occurs, tiou(answers.unsqueeze(2), events.unsqueeze(1)).amax(2))


def direction(
    forward: Tensor, abstains: Tensor, backward: Tensor, declines: Tensor, real: Tensor, sensitive: Tensor
) -> Tensor:
    """For windows that hold the event. `declines` and `real` say that the reversed pass abstained, or found
    another occurrence. The paper's 1 - S would pay any other interval, and a forward pass that says nothing.
    """
    agreement = tiou(backward, mirror(forward)) * ~declines
    return ~abstains * torch.where(sensitive, (declines | real).to(agreement), agreement)


def advantages(rewards: Tensor) -> Tensor:
    return (rewards - rewards.mean(1, keepdim=True)) / (rewards.std(1, keepdim=True) + 1e-4)


def difficulty(accuracies: Tensor) -> Tensor:
    return ((1 - accuracies.mean(1, keepdim=True)) / DIFFICULTY_TEMPERATURE).exp()
