"""Supervised training of the event head."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from momentd_core import MOST_MODES
from momentd_train.base import sft
from momentd_train.data.corpus import Corpus
from momentd_train.events.head import EventHead, Events
from momentd_train.events.windows import EventComposer, Window
from momentd_train.optimise import optimise
from momentd_train.timeple.codec import Codec
from momentd_train.timeple.head import MAX_FRAMES, even_anchors

BATCH = 10


def run(head: EventHead, windows: list[Window], count: Tensor | None = None) -> tuple[Events, Tensor]:
    """The head's outputs and the anchors, for windows with equally many frames."""
    device = head.grid_gain.device
    anchors = even_anchors(len(windows[0].embeddings)).to(device)
    columns = zip(*((w.embeddings, w.scene) for w in windows), strict=True)
    embeddings, scene = (torch.from_numpy(np.stack(column)).float().to(device) for column in columns)
    return head(embeddings, scene, anchors, count), anchors


def loss(head: EventHead, windows: list[Window]) -> Tensor:
    """Of the count, and of the times given the true count."""
    count = torch.tensor([min(len(w.spans), MOST_MODES) for w in windows], device=head.grid_gain.device)
    out, anchors = run(head, windows, count)
    spans, frames = [anchors.new_tensor(w.spans) for w in windows], len(anchors)
    inside = sft.covered(anchors, spans)
    opening = torch.zeros_like(inside)
    for row, own in zip(opening, spans, strict=True):
        row[(own[:, 0] * frames).round().long().clamp(max=frames - 1)] = 1
    wanted = torch.stack([inside, inside, opening, inside], 1)
    got = torch.cat([out.early, out.inside.unsqueeze(1)], 1)
    each = functional.binary_cross_entropy_with_logits(got, wanted, reduction="none").mean((0, 2))
    counting = functional.cross_entropy(out.counts, count)
    total = each @ each.new_tensor([2, 2, 10, sft.INSIDE_WEIGHT]) + counting
    if found := [own for own in spans if len(own)]:
        seconds, some = anchors.new_full((len(found),), frames / 2), count > 0
        total = total + sft.grid_loss(out.logits[some], out.offsets[some], found, seconds, head.codec)
    return total


def from_scenes(codec: Codec, corpus: Corpus, steps: int, seed: int) -> EventHead:
    """A new head, around a trained codec that stays as it is."""
    torch.manual_seed(seed)
    head = EventHead(codec.requires_grad_(False)).to(codec.factors.device)
    composer = EventComposer(corpus.training, seed)

    def batch_loss() -> Tensor:
        draw = composer.rng.random()
        low, high = (2, 24) if draw < 0.12 else (24, 110) if draw < 0.7 else (110, 260)
        frames = min(MAX_FRAMES, int(composer.rng.integers(low, high)))
        return loss(head, [composer.window(frames) for _ in range(BATCH)])

    optimise("The event head", head, batch_loss, steps, 3e-3)
    return head.eval()
