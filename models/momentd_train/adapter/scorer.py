"""The weights that gradient descent trains, for one word or for the shared path."""

import torch
from torch import Tensor, nn

from momentd_train.adapter import spans
from momentd_train.adapter.pieces import UNSURE
from momentd_train.adapter.windows import Window, stacked

RANK = 32
# Plain similarities rise by about a twentieth at a match, and looks by about one.
TEXT_GAIN = 20.0
# How strongly the few samples' weights are pulled back to the prior.
DECAY = 1e-3


class Scorer(nn.Module):
    prior: Tensor
    shared = False

    def __init__(self, directed: bool) -> None:
        super().__init__()
        self.directed = directed
        self.register_buffer("prior", spans.prior())
        self.weights = nn.Parameter(spans.prior())

    def signals(self, windows: list[Window], embeddings: Tensor) -> Tensor:
        return stacked([window.signals for window in windows], embeddings)

    def penalty(self) -> Tensor:
        return DECAY * (self.weights - self.prior).square().sum()

    def forward(self, windows: list[Window]) -> Tensor:
        """Span scores. Spans that lie mostly where nothing is known are left out."""
        embeddings = stacked([window.embeddings for window in windows], self.weights)
        signals, step = self.signals(windows, embeddings), spans.steps(embeddings)
        scores = spans.score(signals, step, self.weights, self.directed, self.shared)
        unsure = (stacked([window.labels for window in windows], scores) == UNSURE).to(scores)
        return scores.masked_fill(spans.sums(unsure - 0.5) > 0, spans.IMPOSSIBLE)


def shared_vectors(query: Tensor, down: Tensor, up: Tensor) -> Tensor:
    """(..., 2, width): the text as its own look, and no motion, plus a low-rank correction of both."""
    own = torch.stack([query, torch.zeros_like(query)], -2)
    return TEXT_GAIN * own + (query @ down @ up).reshape(own.shape)


class SharedScorer(Scorer):
    """Learns a map from any text to its look and motion, so its size does not depend on the texts."""

    centre: Tensor
    down: Tensor
    shared = True

    def __init__(self, queries: Tensor, centre: Tensor, directed: bool) -> None:
        super().__init__(directed)
        self.register_buffer("centre", centre)
        # The texts' main axes, partly whitened: SigLIP's texts differ little beside what they all share.
        energy, axes = torch.linalg.eigh(queries.T @ queries / len(queries))
        self.register_buffer("down", axes[:, -RANK:] / (RANK * (energy[-RANK:] + 0.003)).sqrt())
        self.up = nn.Parameter(torch.zeros(RANK, 2 * len(centre)))

    def signals(self, windows: list[Window], embeddings: Tensor) -> Tensor:
        vectors = shared_vectors(stacked([w.query for w in windows], embeddings), self.down, self.up)
        return nn.functional.pad((embeddings - self.centre) @ vectors.transpose(1, 2), (0, 1))

    def penalty(self) -> Tensor:
        return super().penalty() + DECAY / RANK * self.up.square().sum()
