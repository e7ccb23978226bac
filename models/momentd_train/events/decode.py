"""From the head's outputs to events. The daemon does the same, in `crates/grounding/src/events.rs`."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from momentd_core import Mode
from momentd_train import search
from momentd_train.arrays import Floats
from momentd_train.events import train, windows
from momentd_train.events.head import EventHead, Events
from momentd_train.timeple.head import MAX_FRAMES, Grounding


def intervals(out: Events, anchors: Tensor, alpha: float) -> list[Mode]:
    """As many of the best modes as the head counts, in time order, for a batch of one."""
    grid = Grounding(out.logits, out.offsets, out.inside, torch.tensor([20.0]))
    return sorted(search.decode(grid, anchors, alpha)[: int(out.counts[0].argmax())], key=lambda m: m.start)


def _tiles(ticks: int) -> list[tuple[int, int, int]]:
    """Each window's first tick, and the start and end of the core that it answers for."""
    spare = max(0, ticks - MAX_FRAMES)
    steps = -(-spare // (MAX_FRAMES // 2))
    firsts = [spare * step // max(steps, 1) for step in range(steps + 1)]
    borders = [0, *((a + b + MAX_FRAMES) // 2 for a, b in pairwise(firsts)), ticks]
    return [(first, *core) for first, core in zip(firsts, pairwise(borders), strict=True)]


@torch.no_grad()
def describe(head: EventHead, embeddings: Floats) -> list[tuple[int, int]]:
    """The events of unbroken footage of any length, in ticks. It has one row for each tick."""
    found: list[tuple[int, int]] = []
    for first, core_start, core_end in _tiles(len(embeddings)):
        window = windows.window(embeddings, first, min(len(embeddings), first + MAX_FRAMES))
        frames, earlier = len(window.embeddings), len(found)
        if (window.embeddings == window.embeddings[:1]).all():
            continue
        for mode in intervals(*train.run(head, [window]), head.codec.alpha):
            start = min(int(np.floor(mode.start * frames + 0.5)), frames - 1) + first
            end = max(int(np.floor(mode.end * frames + 0.5)) + first, start + 1)
            if end <= core_start or start >= core_end:
                continue
            if 0 < earlier == len(found) and Mode(*found[-1], 0).collides(Mode(start, end, 0)):
                found[-1], earlier = (found[-1][0], end), 0
            elif (start := max([start, *(last[1] for last in found[-1:])])) < end:
                found.append((start, end))
    return found
