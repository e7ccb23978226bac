"""Turns each frame into a few signals for one word. A probe is fitted in closed form."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from momentd_train.adapter.pieces import ABSENT, EVENT, Piece
from momentd_train.arrays import Floats, runs, typical, unit
from momentd_train.data.example import smoothed

# In ticks: how far before and after a frame the scan looks for motion.
REACH = 3
EXEMPLARS = 24
# As shares of the frames' total variance. One view wants a light ridge, and varied footage a heavy one.
RIDGES = (0.01, 0.03, 0.1)
FOLDS = 8
MOST_ROWS = 60


class Rows(NamedTuple):
    """What one piece gives the two regressions."""

    events: Floats  # frames with the event
    others: Floats  # and without
    onsets: Floats  # how the embedding changes as the event begins
    changes: Floats  # and away from the event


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
    later, earlier = np.minimum(ticks + steps, len(values) - 1), (ticks - steps).clip(0)
    return values[later].mean(1) - values[earlier].mean(1)


def _some(rows: Floats) -> Floats:
    return rows[:: 1 + len(rows) // MOST_ROWS]


def _rows(piece: Piece) -> Rows:
    events, others = (_some(piece.embeddings[piece.labels == label]) for label in (EVENT, ABSENT))
    changes = change(smoothed(piece.embeddings))
    onset = np.zeros(len(changes), bool)
    for start, end in runs(piece.labels == EVENT):
        onset[start : min(end, start + REACH)] = True
    near = np.convolve(piece.labels != ABSENT, np.ones(2 * REACH + 1))[REACH:-REACH] > 0
    return Rows(events, others, changes[onset], _some(changes[~near]))


def _moments(groups: list[Floats], origin: Floats) -> tuple[Floats, Floats]:
    """The mean and the second moment about `origin`, with every group counting equally."""
    groups = [group - origin for group in groups if len(group)] or [0 * origin[None]]
    scaled = np.concatenate([group / np.float32(len(group) * len(groups)) ** 0.5 for group in groups])
    return np.mean([group.mean(0) for group in groups], 0), scaled.T @ scaled


def _ridge(ones: list[Floats], zeros: list[Floats], origin: Floats) -> Floats:
    """For each of RIDGES, the vector that reads about 1 on `ones` and 0 on `zeros`."""
    (mean, second), (_, other) = _moments(ones, origin), _moments(zeros, origin)
    moment = torch.from_numpy(second + other)
    damping = (torch.tensor(RIDGES) * moment.trace() + 1e-6)[:, None, None] * torch.eye(len(mean))
    factors = torch.linalg.cholesky(moment + damping)
    return torch.cholesky_solve(torch.from_numpy(mean)[:, None], factors)[..., 0].numpy()


def _best_ridge(ones: list[Floats], zeros: list[Floats]) -> int:
    """Given readings (frames, ridges) of unseen frames: the ridge that sets the two kinds furthest apart."""
    origin = np.zeros(len(RIDGES), np.float32)
    (high, first), (low, second) = _moments(ones, origin), _moments(zeros, origin)
    variance = (first + second).diagonal() - high**2 - low**2
    return int(((high - low) / np.sqrt(variance.clip(0) + 1e-6)).argmax())


def _spread(frames: Floats) -> Floats:
    """Frames that cover the rest: each is the farthest from those before it."""
    chosen = [typical(frames)]
    nearest = frames @ frames[chosen[0]]
    while len(chosen) < EXEMPLARS:
        chosen.append(int(nearest.argmin()))
        nearest = np.maximum(nearest, frames @ frames[chosen[-1]])
    # The farthest frames are the oddest, so each gives way to the mean of those that it stands for.
    owner = (frames @ frames[chosen].T).argmax(1)
    return unit(
        [frames[(owner == i) | (np.arange(len(frames)) == at)].mean(0) for i, at in enumerate(chosen)]
    )


def _fit(rows: list[Rows], blank: Floats) -> Probe:
    """Its vectors have an axis of ridges, after that of look and motion."""
    events, others, onsets, changes = map(list, zip(*rows, strict=True))
    if not any(map(len, others)):  # the samples say nothing about any frame but the event's
        others = [blank[None]]
    centre = np.mean([frames.mean(0) for frames in others if len(frames)], 0)
    vectors = [_ridge(events, others, centre), _ridge(onsets, changes, 0 * centre)]
    exemplars = [_spread(np.concatenate(frames)) for frames in (events, others)]
    return Probe(*(torch.from_numpy(np.array(part, np.float32)) for part in (vectors, centre, exemplars)))


def _readings(own: Rows, probe: Probe) -> Rows:
    (look, motion), centre = probe.vectors.numpy(), probe.centre.numpy()
    looks = (own.events - centre) @ look.T, (own.others - centre) @ look.T
    return Rows(*looks, own.onsets @ motion.T, own.changes @ motion.T)


def fit(pieces: list[Piece], blank: Floats) -> tuple[Probe, list[Probe]]:
    """The probe, and for each piece one that has not seen it: on its own frames a probe fits even noise."""
    rows = [_rows(piece) for piece in pieces]
    folds = np.argsort(np.argsort([not piece.occurs for piece in pieces], kind="stable")) % FOLDS
    without = {
        fold: _fit([rows[index] for index in np.flatnonzero(folds != fold)], blank) for fold in set(folds)
    }
    readings = (_readings(own, without[fold]) for own, fold in zip(rows, folds, strict=True))
    events, others, onsets, changes = map(list, zip(*readings, strict=True))
    ridges = [_best_ridge(events, others), _best_ridge(onsets, changes)]

    def settled(probe: Probe) -> Probe:
        return probe._replace(vectors=probe.vectors[[0, 1], ridges])

    return settled(_fit(rows, blank)), [settled(without[fold]) for fold in folds]
