"""The daemon's search, as far as calibration needs it: `grounding/search.rs` without following long moments."""

from dataclasses import replace

import numpy as np
import torch

from momentd_train.arrays import Floats
from momentd_train.data.example import Example, smoothed
from momentd_train.judge.model import Case
from momentd_train.stages import sft
from momentd_train.timeple import modes
from momentd_train.timeple.head import MAX_FRAMES, Head
from momentd_train.timeple.modes import Mode

WINDOWS = 4
JOIN_GAP, JOIN_SHARE = 1.5, 0.9
LOOK_SAMPLES, SCENE_SAMPLES = 32, 256


def _merge(found: list[Mode]) -> list[Mode]:
    kept: list[Mode] = []
    for mode in sorted(found, key=lambda mode: -mode.confidence):
        if not any(mode.collides(other) for other in kept):
            kept.append(mode)
    return kept


def _join(found: list[Mode]) -> list[Mode]:
    kept: list[Mode] = []
    for mode in sorted(found, key=lambda mode: mode.start):
        for index, earlier in enumerate(kept):
            weaker, stronger = sorted([mode, earlier], key=lambda mode: mode.confidence)
            if mode.start - earlier.end <= JOIN_GAP and weaker.confidence >= JOIN_SHARE * stronger.confidence:
                kept[index] = replace(stronger, start=earlier.start, end=max(earlier.end, mode.end))
                break
        else:
            kept.append(mode)
    return kept


@torch.no_grad()
def search(head: Head, example: Example, learned: float = 1) -> list[Mode]:
    """In frames, by the head's own confidence."""
    curve = smoothed(example.embeddings @ example.query)
    width = min(len(curve), MAX_FRAMES)
    spare = len(curve) - width
    steps = -(-spare // (MAX_FRAMES // 2))
    starts = [spare * step // max(steps, 1) for step in range(steps + 1)]
    borders = [0, *((a + b + width) // 2 for a, b in zip(starts, starts[1:], strict=False)), len(curve)]
    found: list[Mode] = []
    for tile in sorted(range(steps + 1), key=lambda i: -curve[borders[i] : borders[i + 1]].max())[:WINDOWS]:
        first = starts[tile]
        window = replace(example, embeddings=example.embeddings[first : first + width])
        for share in modes.decode(*sft.run(head, [window], learned), head.codec.alpha):
            mode = replace(share, start=first + share.start * width, end=first + share.end * width)
            if not found or (mode.start < borders[tile + 1] and mode.end > borders[tile]):
                found.append(mode)
    return _merge(_join(_merge(found)))


def _evenly(embeddings: Floats, most: int) -> Floats:
    count = min(most, len(embeddings))
    return embeddings[(2 * np.arange(count) + 1) * len(embeddings) // (2 * count)]


def case(example: Example, found: list[Mode]) -> Case:
    embeddings, curve = example.embeddings, smoothed(example.embeddings @ example.query)
    looks, facts = [], []
    for mode in found:
        first = min(int(mode.start + 0.5), len(curve) - 1)
        end = max(int(mode.end + 0.5), first + 1)
        peak, reach = first + int(curve[first:end].argmax()), max(2, (end - first) // 3)
        around = embeddings[max(first, peak - 1) : min(end, peak + 2)]
        looks.append([_evenly(embeddings[first:end], LOOK_SAMPLES).mean(0), around.mean(0)])
        flanks = curve[max(0, first - 1 - reach) : max(0, first - 1)], curve[end + 1 : end + 1 + reach]
        drop = min(curve[first:end].mean() - flank.mean() if len(flank) else 0.03 for flank in flanks)
        facts.append([mode.presence, mode.inside, mode.confidence, end - first, drop])
    distinct = 1 + (embeddings[1:] != embeddings[:-1]).any(1).sum()
    parts = example.query, looks, facts, _evenly(embeddings, SCENE_SAMPLES), [curve.min(), curve.max(), distinct]
    return Case(*(torch.from_numpy(np.array(part, np.float32)) for part in parts))
