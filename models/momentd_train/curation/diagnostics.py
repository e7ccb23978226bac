"""The TimePLE paper's two diagnostics of one window: what the head reads, and what it believes."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from momentd_train.adapter.model import Model
from momentd_train.arrays import Floats
from momentd_train.data.example import context_of
from momentd_train.intervals import Span
from momentd_train.search import decode
from momentd_train.timeple import geometry
from momentd_train.timeple.geometry import GRID
from momentd_train.timeple.head import even_anchors

# The paper's soft target for attribution, and the side of the blocks that it sums the grid over.
SIGMA, BLOCK = 0.015, 4


@dataclass(frozen=True)
class Diagnosis:
    """Times are fractions of the window."""

    target: Span
    answer: Span  # the head's best interval
    attribution: Floats  # (2, frames): for the target's position, and for its duration
    landscape: Floats  # (position, duration): probabilities


def likelihoods(logits: Tensor, target: Span) -> Tensor:
    """Of the target's position and of its duration: each marginal's log, averaged over the soft target."""
    grid = logits.log_softmax(-1).reshape(GRID, GRID)
    phi_u, phi_v = geometry.marginals(geometry.to_square(logits.new_tensor(target)), SIGMA)
    return torch.stack([phi_u @ grid.logsumexp(1), phi_v @ grid.logsumexp(0)])


def diagnose(model: Model, embeddings: Floats, query: Floats, target: Span | None) -> Diagnosis:
    """With no target, the head's own answer is explained."""
    frames, anchors = torch.tensor(embeddings, requires_grad=True), even_anchors(len(embeddings))
    context = torch.tensor(context_of(embeddings @ model.look(query)))
    out = model.head(frames[None], torch.tensor(query)[None], context[None], anchors, torch.tensor(1.0))
    best = decode(out, anchors, model.head.base.codec.alpha)[0]
    with torch.no_grad():
        blocks = out.logits[0].softmax(-1).reshape(GRID // BLOCK, BLOCK, GRID // BLOCK, BLOCK).sum((1, 3))
    target = target or (best.start, best.end)
    gradients = (
        torch.autograd.grad(y, frames, retain_graph=True)[0] for y in likelihoods(out.logits[0], target)
    )
    attribution = np.stack([np.abs(embeddings * gradient.numpy()).sum(1) for gradient in gradients])
    return Diagnosis(target, (best.start, best.end), attribution, blocks.numpy())
