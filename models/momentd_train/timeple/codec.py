"""The interval codec: intervals to features, and features to a distribution over the square."""

import math

import torch
from torch import Tensor, nn

from momentd_train.timeple import geometry
from momentd_train.timeple.geometry import GRID

FEATURES = 64
HIDDEN = 256
JOINT_RANK = 4


class Codec(nn.Module):
    def __init__(self, sigma: float, alpha: float) -> None:
        super().__init__()
        self.sigma, self.alpha = sigma, alpha
        # The first layer is linear in the soft target, with a rank-one weight matrix for each unit. The
        # target is itself an outer product, so this costs 128 rather than 128 x 128 steps a unit.
        frequency = torch.randn(2, 1, HIDDEN) * 8
        phase = torch.rand(2, 1, HIDDEN) * 2 * math.pi
        self.factors = nn.Parameter(
            math.sqrt(2) * torch.cos(frequency * geometry.centres(phase)[:, None] + phase)
        )
        self.encoder = nn.Sequential(nn.GELU(), nn.Linear(HIDDEN, FEATURES), nn.LayerNorm(FEATURES))
        self.decoder = nn.Sequential(
            nn.Linear(FEATURES, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, 2 * (1 + JOINT_RANK) * GRID)
        )
        self.refiner = nn.Sequential(nn.Linear(FEATURES, FEATURES), nn.GELU(), zeroed(FEATURES, 2))

    def encode(self, interval: Tensor) -> Tensor:
        phi_u, phi_v = geometry.marginals(geometry.to_square(interval), self.sigma)
        return self.encoder((phi_u @ self.factors[0]) * (phi_v @ self.factors[1]))

    def decode(self, feature: Tensor) -> Tensor:
        """Grid logits, (batch, GRID * GRID): a term for each axis and a low-rank joint term."""
        u, v = self.decoder(feature).reshape(-1, 2, 1 + JOINT_RANK, GRID).unbind(1)
        ones = torch.ones_like(u[:, :1])
        left, right = torch.cat([u, ones], 1), torch.cat([ones, v[:, 1:], v[:, :1]], 1)
        return (left.transpose(1, 2) @ right).flatten(1)

    def forward(self, interval: Tensor) -> tuple[Tensor, Tensor]:
        """Reconstructs intervals: their grid logits, and the refined expectation."""
        feature = self.encode(interval)
        logits = self.decode(feature)
        point = logits.softmax(-1) @ geometry.cells(logits)
        return logits, geometry.to_interval(geometry.refine(point, self.refiner(feature), self.alpha))


def zeroed(inputs: int, outputs: int) -> nn.Linear:
    """A linear layer that starts with no effect."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
