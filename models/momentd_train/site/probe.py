"""Turns each frame into a few signals for one word. A probe is fitted in closed form."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from momentd_train.arrays import Floats, runs, unit
from momentd_train.data.example import smoothed
from momentd_train.site.pieces import ABSENT, EVENT, UNSURE, Piece

# In ticks: how far before and after a frame the scan looks for motion.
REACH = 3
EXEMPLARS = 24
# The ridge, as a share of the frames' total variance.
RIDGE = 0.03
# How much cheaper it is to lean on the text's own embedding than on any other direction.
TEXT_PRIOR = 30.0
BANK_PRIOR = 100.0
FOLDS = 8
MOST_ROWS = 120


class Probe(NamedTuple):
    vectors: Tensor  # (2, width): look and motion
    centre: Tensor  # (width,): where both read zero
    exemplars: Tensor  # (2, EXEMPLARS, width): frames with the event, and without

    def signals(self, embeddings: Tensor) -> Tensor:
        """(..., frames, 3): look, motion, and how much nearer a frame is to the event than to the rest."""
        with_event, without = (
            (1.02 - (embeddings @ kind.T).amax(-1, keepdim=True)).clamp(min=0.01).log()
            for kind in self.exemplars.unbind(0)
        )
        return torch.cat([(embeddings - self.centre) @ self.vectors.T, (without - with_event) / 2], -1)


def change(values: Floats) -> Floats:
    """The scan's motion term, along the first axis: the mean just after each tick, less that just before."""
    ticks, steps = np.arange(len(values))[:, None], np.arange(1, REACH + 1)
    return values[np.minimum(ticks + steps, len(values) - 1)].mean(1) - values[(ticks - steps).clip(0)].mean(
        1
    )


def _some(rows: Floats) -> Floats:
    return rows[:: 1 + len(rows) // MOST_ROWS]


def _motion_rows(piece: Piece) -> tuple[Floats, Floats]:
    """How the embedding changes as the event begins, and how it changes away from the event."""
    changes = change(np.apply_along_axis(smoothed, 0, piece.embeddings))
    onset = np.zeros(len(changes), bool)
    for start, end in runs(piece.labels == EVENT):
        onset[start : min(end, start + REACH)] = True
    near = np.convolve(piece.labels != ABSENT, np.ones(2 * REACH + 1))[REACH:-REACH] > 0
    return changes[onset], _some(changes[~near])


def _moments(groups: list[Floats], origin: Floats) -> tuple[Floats, Floats]:
    """The mean and the second moment about `origin`, with every group counting equally."""
    groups = [group - origin for group in groups if len(group)] or [0 * origin[None]]
    scaled = np.concatenate([group / np.float32(len(group) * len(groups)) ** 0.5 for group in groups])
    return np.mean([group.mean(0) for group in groups], 0), scaled.T @ scaled


def _ridge(ones: list[Floats], zeros: list[Floats], origin: Floats, prior: Floats) -> Floats:
    """The vector that reads about 1 on `ones` and 0 on `zeros`."""
    (mean, second), (_, other) = _moments(ones, origin), _moments(zeros, origin)
    ridge = RIDGE * np.trace(second + other) + 1e-6
    return prior @ np.linalg.solve(
        (second + other) @ prior + ridge * np.eye(len(mean), dtype=np.float32), mean
    )


def _spread(frames: Floats) -> Floats:
    """Frames that cover the rest: each is the farthest from those before it."""
    chosen = [int((frames @ frames.mean(0)).argmax())]
    nearest = frames @ frames[chosen[0]]
    while len(chosen) < EXEMPLARS:
        chosen.append(int(nearest.argmin()))
        nearest = np.maximum(nearest, frames @ frames[chosen[-1]])
    # The farthest frames are the oddest, so each gives way to the mean of those that it stands for.
    owner = (frames @ frames[chosen].T).argmax(1)
    return unit(
        [frames[(owner == i) | (np.arange(len(frames)) == at)].mean(0) for i, at in enumerate(chosen)]
    )


def fit(pieces: list[Piece], bank: Floats) -> Probe:
    """`bank` holds everyday texts. What they can describe carries over to new footage better than the rest."""
    query, words = pieces[0].query, bank - bank.mean(0)
    prior = np.eye(len(query), dtype=np.float32) + BANK_PRIOR / len(words) * words.T @ words
    prior += TEXT_PRIOR * np.outer(query, query)
    events, others = ([_some(p.embeddings[p.labels == label]) for p in pieces] for label in (EVENT, ABSENT))
    if not any(map(len, others)):  # every sample is all event, or says nothing about the rest
        others = [_some(p.embeddings[p.labels == UNSURE]) for p in pieces] + [unit(bank.mean(0))[None]]
    centre = np.mean([rows.mean(0) for rows in others if len(rows)], 0)
    onsets, changes = zip(*map(_motion_rows, pieces), strict=True)
    vectors = [_ridge(events, others, centre, prior), _ridge([*onsets], [*changes], 0 * centre, prior)]
    exemplars = [_spread(np.concatenate(rows)) for rows in (events, others)]
    return Probe(*(torch.from_numpy(np.array(part, np.float32)) for part in (vectors, centre, exemplars)))


def cross_fit(pieces: list[Piece], bank: Floats) -> list[Probe]:
    """For each piece, a probe that has not seen it. On its own frames a probe is right even about noise."""
    folds = np.argsort(np.argsort([not piece.occurs for piece in pieces], kind="stable")) % FOLDS
    probes = {
        fold: fit([piece for piece, own in zip(pieces, folds, strict=True) if own != fold], bank)
        for fold in set(folds)
    }
    return [probes[fold] for fold in folds]
