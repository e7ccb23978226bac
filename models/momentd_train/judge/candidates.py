"""The daemon's search (`grounding/search.rs`), as far as calibration needs it: it follows no long moment."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch

from momentd_train.arrays import Floats, unit
from momentd_train.data.example import Example, smoothed
from momentd_train.judge.model import Case
from momentd_train.stages import sft
from momentd_train.timeple import modes
from momentd_train.timeple.head import MAX_FRAMES, Head
from momentd_train.timeple.modes import Mode

WINDOWS = 4
JOIN_GAP, JOIN_SHARE = 1.5, 0.9
BRIDGE_SHARE, BRIDGE_LEVEL, BRIDGE_LIKENESS = 0.4, 0.5, 0.5
BRIDGE_REACH, LONGEST_BRIDGE = 50, 200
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


def _ticks(mode: Mode, length: int) -> tuple[int, int]:
    first = min(int(mode.start + 0.5), length - 1)
    return first, max(int(mode.end + 0.5), first + 1)


def _evenly(embeddings: Floats, most: int) -> Floats:
    count = min(most, len(embeddings))
    return embeddings[(2 * np.arange(count) + 1) * len(embeddings) // (2 * count)]


def _snap(mode: Mode, embeddings: Floats) -> Mode:
    changes = np.flatnonzero((embeddings[1:] != embeddings[:-1]).any(1)) + 1
    edges, ends = np.array([0, *changes, len(embeddings)]), [mode.start, mode.end]
    for side, at in enumerate((mode.start, mode.end)):
        index = min(int(np.searchsorted(edges, at, "right")), len(edges) - 1)
        held = edges[index - 1 : index + 1].tolist()
        shared = min(held[1], mode.end) - max(held[0], mode.start)
        if held[1] - held[0] > 1:
            ends[side] = held[
                side if 2 * shared >= min(held[1] - held[0], mode.end - mode.start) else 1 - side
            ]
    return replace(mode, start=ends[0], end=ends[1]) if ends[0] < ends[1] else mode


def _one_visit(embeddings: Floats, curve: Floats, earlier: Mode, later: Mode) -> bool:
    (first, leaves), (returns, end) = _ticks(earlier, len(curve)), _ticks(later, len(curve))
    if not 0 < returns - leaves <= LONGEST_BRIDGE:
        return False
    ends, between = (slice(first, leaves), slice(returns, end)), slice(leaves, returns)
    level = curve.min() + BRIDGE_LEVEL * (min(curve[part].mean() for part in ends) - curve.min())
    near = slice(max(0, first - BRIDGE_REACH), end + BRIDGE_REACH)
    own = unit(sum(_evenly(embeddings[part], LOOK_SAMPLES).mean(0) for part in ends))
    to_own, to_empty = (1 - embeddings[between] @ x for x in (own, embeddings[near][curve[near].argmin()]))
    return bool(curve[between].min() >= level and (to_own <= BRIDGE_LIKENESS * to_empty).all())


def _bridge(found: list[Mode], example: Example) -> list[Mode]:
    curve, least = smoothed(example.embeddings @ example.query), BRIDGE_SHARE * found[0].confidence
    kept: list[Mode] = []
    for mode in sorted((mode for mode in found if mode.confidence >= least), key=lambda mode: mode.start):
        if kept and _one_visit(example.embeddings, curve, kept[-1], mode):
            stronger = max(kept[-1], mode, key=lambda mode: mode.confidence)
            kept[-1] = replace(stronger, start=kept[-1].start, end=mode.end)
        else:
            kept.append(mode)
    return _merge(kept + [mode for mode in found if mode.confidence < least])


def shortlist(curve: Floats, most: int) -> list[tuple[int, range]]:
    """Where each of the `most` windows that peak highest starts, and the core that it answers for."""
    width = min(len(curve), MAX_FRAMES)
    spare = len(curve) - width
    steps = -(-spare // (MAX_FRAMES // 2))
    starts = [spare * step // max(steps, 1) for step in range(steps + 1)]
    borders = [0, *((a + b + width) // 2 for a, b in pairwise(starts)), len(curve)]
    tiles = [(first, range(*core)) for first, core in zip(starts, pairwise(borders), strict=True)]
    return sorted(tiles, key=lambda tile: -curve[tile[1].start : tile[1].stop].max())[:most]


@torch.no_grad()
def _sight(read: Callable[[Example], list[Mode]], example: Example, curve: Floats, most: int) -> list[Mode]:
    width = min(len(curve), MAX_FRAMES)
    found: list[Mode] = []
    for first, core in shortlist(curve, most):
        window = replace(example, embeddings=example.embeddings[first : first + width])
        for share in read(window):
            mode = replace(share, start=first + share.start * width, end=first + share.end * width)
            if not found or (mode.start < core.stop and mode.end > core.start):
                found.append(mode)
    return _merge(_join(_merge(found)))


def find(read: Callable[[Example], list[Mode]], example: Example, promise: Floats, most: int) -> list[Mode]:
    """Has the `most` windows whose `promise` peaks highest `read`, and merges their modes."""
    found = [_snap(mode, example.embeddings) for mode in _sight(read, example, promise, most)]
    return _bridge(_merge(found), example)


def search(head: Head, example: Example, learned: float = 1) -> list[Mode]:
    """In frames, by the head's own confidence."""

    def read(window: Example) -> list[Mode]:
        return modes.decode(*sft.run(head, [window], learned), head.codec.alpha)

    return find(read, example, smoothed(example.embeddings @ example.query), WINDOWS)


def case(example: Example, found: list[Mode]) -> Case:
    embeddings, curve = example.embeddings, smoothed(example.embeddings @ example.query)
    looks, facts = [], []
    for mode in found:
        first, end = _ticks(mode, len(curve))
        peak, reach = first + int(curve[first:end].argmax()), max(2, (end - first) // 3)
        around = embeddings[max(first, peak - 1) : min(end, peak + 2)]
        looks.append([_evenly(embeddings[first:end], LOOK_SAMPLES).mean(0), around.mean(0)])
        flanks = curve[max(0, first - 1 - reach) : max(0, first - 1)], curve[end + 1 : end + 1 + reach]
        drop = min(curve[first:end].mean() - flank.mean() if len(flank) else 0.03 for flank in flanks)
        facts.append([mode.presence, mode.inside, mode.confidence, end - first, drop])
    distinct = 1 + (embeddings[1:] != embeddings[:-1]).any(1).sum()
    parts = (
        example.query,
        looks,
        facts,
        _evenly(embeddings, SCENE_SAMPLES),
        [curve.min(), curve.max(), distinct],
    )
    return Case(*(torch.from_numpy(np.array(part, np.float32)) for part in parts))
