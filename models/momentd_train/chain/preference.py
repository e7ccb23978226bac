"""Gap-aware M-DPO: a metric ranks sampled answers, and only clear preferences are learned."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

BETA = 0.5
SAMPLES = 6


def pairs(scores: Sequence[float], gamma: float) -> Tensor:
    """(pairs, 2): each better answer, and a worse one whose score is more than `gamma` lower."""
    values = torch.tensor(scores, dtype=torch.float64)
    return (values[:, None] - values > gamma).nonzero()


def losses(policy: Tensor, reference: Tensor, preferred: Tensor) -> Tensor:
    """DPO's loss for each pair, from the answers' log likelihoods now and after SFT."""
    better, worse = (policy - reference)[preferred].unbind(1)
    return -functional.logsigmoid(BETA * (better - worse))
