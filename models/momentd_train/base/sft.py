"""Supervised training of the head: first with the codec frozen, then with it free."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from momentd_core import MARGIN
from momentd_train.data.composer import Composer
from momentd_train.data.example import Example
from momentd_train.optimise import optimise
from momentd_train.timeple import geometry
from momentd_train.timeple.codec import Codec
from momentd_train.timeple.head import MAX_FRAMES, Grounding, Head, even_anchors
from momentd_train.timeple.loss import span_loss

BATCH = 16
INSIDE_WEIGHT = 4.0


def run(head: Head, examples: list[Example], learned: float = 1.0) -> tuple[Grounding, Tensor]:
    """The head's outputs and the anchors, for examples with equally many frames."""
    device = head.gains.device
    anchors = even_anchors(len(examples[0].embeddings)).to(device)
    columns = zip(*((e.embeddings, e.query, e.context) for e in examples), strict=True)
    inputs = [torch.from_numpy(np.stack(column)).float().to(device) for column in columns]
    return head(*inputs, anchors, torch.tensor(learned, device=device)), anchors


def loss(head: Head, examples: list[Example]) -> Tensor:
    out, anchors = run(head, examples)
    present = anchors.new_tensor([len(e.spans) > 0 for e in examples]).bool()
    total = functional.binary_cross_entropy_with_logits(out.presence, present.float())
    found = [e for e in examples if len(e.spans)]
    if not found:
        return total
    spans, seconds = [anchors.new_tensor(e.spans) for e in found], [e.seconds for e in found]
    span = grid_loss(
        out.logits[present], out.offsets[present], spans, anchors.new_tensor(seconds), head.codec
    )
    inside = functional.binary_cross_entropy_with_logits(out.inside[present], covered(anchors, spans))
    return total + span + INSIDE_WEIGHT * inside


def grid_loss(logits: Tensor, offsets: Tensor, spans: list[Tensor], seconds: Tensor, codec: Codec) -> Tensor:
    """Every occurrence gets an equal share of the target; one of them, at random, is decoded."""
    pairs = (geometry.marginals(geometry.to_square(s), codec.sigma) for s in spans)
    density = torch.stack([(phi_u.T @ phi_v).flatten() / len(phi_u) for phi_u, phi_v in pairs])
    target = torch.stack([s[int(torch.randint(len(s), ()))] for s in spans])
    with torch.no_grad():
        intervals = geometry.cell_intervals(logits)
        about = geometry.iou(intervals, target.unsqueeze(1), MARGIN) > 0.4
        near = geometry.neighbours(intervals[logits.masked_fill(~about, -torch.inf).argmax(1)], intervals)
    predicted = geometry.around(logits.masked_fill(~near, -torch.inf).softmax(1), offsets, codec.alpha)
    return span_loss(logits, density, predicted, target, seconds).total


def covered(anchors: Tensor, spans: list[Tensor]) -> Tensor:
    """The share of each frame that lies in a span."""
    shares = torch.stack([geometry.overlap(anchors, s.unsqueeze(1)).clamp(min=0).sum(0) for s in spans])
    return (shares / geometry.length(anchors)).clamp(max=1)


def train(head: Head, composer: Composer, frozen_steps: int, free_steps: int) -> None:
    def batch_loss() -> Tensor:
        draw = composer.rng.random()
        low, high = (1, 24) if draw < 0.1 else (24, 120) if draw < 0.65 else (120, 260)
        frames = min(MAX_FRAMES, int(composer.rng.integers(low, high)))
        return loss(head, [composer.example(frames) for _ in range(BATCH)])

    head.codec.requires_grad_(False)
    optimise("SFT, codec frozen", head, batch_loss, frozen_steps, 3e-3)
    head.codec.requires_grad_(True)
    optimise("SFT, codec free", head, batch_loss, free_steps, 5e-4)
