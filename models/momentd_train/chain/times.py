"""Trains the event head: SFT of the count and the times, then M-DPO of the times given the true count."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from momentd_core import COLLIDING_SHARE, MOST_MODES
from momentd_train.chain import metrics, preference
from momentd_train.chain.data import DescribedVideo
from momentd_train.chain.settings import Settings
from momentd_train.events import train
from momentd_train.events.head import EventHead
from momentd_train.events.windows import Window, window
from momentd_train.optimise import optimise
from momentd_train.timeple import geometry
from momentd_train.timeple.head import MAX_FRAMES

SFT_RATE = 1e-3
DPO_RATE = 1e-4


def batch(videos: list[DescribedVideo], rng: np.random.Generator) -> list[Window]:
    """Windows of one length. The head reads no direction, so half are played backwards."""
    frames = min(MAX_FRAMES, len(videos[rng.integers(len(videos))].embeddings))
    long = [described for described in videos if len(described.embeddings) >= frames]
    windows = []
    for index in rng.integers(len(long), size=train.BATCH):
        embeddings, events = long[index].embeddings, [(e.start, e.end) for e in long[index].events]
        if rng.random() < 0.5:
            embeddings = embeddings[::-1]
            events = [(len(embeddings) - end, len(embeddings) - start) for start, end in events]
        first = int(rng.integers(len(embeddings) - frames + 1))
        windows.append(window(embeddings, first, first + frames, events))
    return windows


def supervise(head: EventHead, videos: list[DescribedVideo], settings: Settings) -> None:
    torch.manual_seed(settings.seed)
    rng = np.random.default_rng(settings.seed)
    optimise(
        "SFT of times", head, lambda: train.loss(head, batch(videos, rng)), settings.head_steps, SFT_RATE
    )


@dataclass(frozen=True)
class Drawn:
    """Answers of several intervals. Each is drawn from the cells that those before it leave free."""

    cells: Tensor  # (answers, intervals)
    free: Tensor  # (answers, intervals, cells)
    made: Tensor  # (answers, intervals): false once nothing was left to draw

    def log_likelihoods(self, logits: Tensor) -> Tensor:
        each = logits[self.cells] - torch.where(self.free, logits, -1e9).logsumexp(-1)
        return torch.where(self.made, each, 0).sum(1)

    def intervals(self) -> list[list[list[float]]]:
        squares = geometry.cell_intervals(torch.zeros(0))
        return [
            sorted(squares[c[m]].tolist()) for c, m in zip(self.cells.cpu(), self.made.cpu(), strict=True)
        ]


def draw(logits: Tensor, count: int, answers: int) -> Drawn:
    squares = geometry.cell_intervals(logits)
    lengths = geometry.length(squares)
    free, steps = (lengths > 0).expand(answers, -1), []
    for _ in range(count):
        cells = torch.where(free, logits, -1e9).softmax(1).multinomial(1)
        steps.append((cells[:, 0], free, free.any(1)))
        shared = geometry.overlap(squares, squares[cells])
        free = free & (shared < COLLIDING_SHARE * torch.minimum(lengths, lengths[cells]))
    return Drawn(*(torch.stack(column, 1) for column in zip(*steps, strict=True)))


def align(head: EventHead, videos: list[DescribedVideo], settings: Settings) -> int:
    """Gives the number of pairs learned from. Only what follows the count is trained, so the count stays."""
    torch.manual_seed(settings.seed)
    rng, reference, learned = np.random.default_rng(settings.seed + 1), copy.deepcopy(head), 0
    later = torch.nn.ModuleList([head.count_in, head.layers[-1], head.per_frame, head.span_out])
    head.requires_grad_(False)
    later.requires_grad_(True)

    def loss() -> Tensor:
        nonlocal learned
        windows = batch(videos, rng)
        counts = [min(len(each.spans), MOST_MODES) for each in windows]
        given = torch.tensor(counts, device=head.grid_gain.device)
        policy = train.run(head, windows, given)[0].logits
        with torch.no_grad():
            before = train.run(reference, windows, given)[0].logits
        losses = [policy[0, :0]]
        for row in np.flatnonzero(counts):
            drawn = draw(before[row], counts[row], preference.SAMPLES)
            scores = [100 * metrics.ordered_f(metrics.ious(s, windows[row].spans)) for s in drawn.intervals()]
            if len(pairs := preference.pairs(scores, settings.gamma)):
                now, then = drawn.log_likelihoods(policy[row]), drawn.log_likelihoods(before[row])
                losses.append(preference.losses(now, then, pairs))
        each = torch.cat(losses)
        learned += len(each)
        return each.sum() / max(len(each), 1)

    optimise("M-DPO of times", later, loss, settings.dpo_steps, DPO_RATE)
    return learned
