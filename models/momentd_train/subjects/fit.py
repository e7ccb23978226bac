"""Fits the subject head. Each weight starts at a plain rule, and is drawn back to it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from momentd_core import feature_names
from momentd_train.subjects.queries import LabelledQuery

CELLS, PICKS = feature_names()
# The subject that suits the question best, for as long as it does what is asked and the picture agrees.
CELL_RULE = {
    "kind": 1.0,
    "look_behind": -1.0,
    "colour_behind": -2.0,
    "fit": 2.0,
    "fit_cover": 2.0,
    "shown_cover": 2.0,
    "path_fit": 2.0,
    "path_cover": 2.0,
    "level": 1.0,
    "level_cover": 2.0,
    "brief_length": -1.0,
    "length": 1.0,
}
PICK_RULE = {"bias": 1.0, "agreement": 1.0, "share": 1.0, "look": 0.5, "proposal": 1.0}
CELL_PULL, PICK_PULL = 2.0, 0.3
SHARPNESS = 6
"""A cell is as right as its IoU to this power."""
ABSENT = 3.0
"""Most of what operators ask about did not happen, so an absent query counts for more than a present one."""
JUDGED = 6
"""Confidence is fitted to this many of each query's picks."""


@dataclass(frozen=True)
class Weights:
    cells: list[float]
    picks: list[float]

    def named(self) -> dict[str, dict[str, float]]:
        return {
            "cells": dict(zip(CELLS, self.cells, strict=True)),
            "picks": dict(zip(PICKS, self.picks, strict=True)),
        }


def rule(names: Sequence[str], weights: dict[str, float]) -> list[float]:
    return [weights.get(name, 0.0) for name in names]


def _minimise(loss: Callable[[torch.Tensor], torch.Tensor], start: list[float], pull: float) -> list[float]:
    origin = torch.tensor(start)
    weights = origin.clone().requires_grad_()
    optimiser = torch.optim.LBFGS(
        [weights], max_iter=60, tolerance_change=1e-3, line_search_fn="strong_wolfe"
    )

    def step() -> torch.Tensor:
        optimiser.zero_grad()
        total = loss(weights) + pull * (weights - origin).square().sum() / 2
        total.backward()
        return total

    optimiser.step(step)
    return [round(weight, 3) for weight in weights.tolist()]


def fit_cells(queries: Sequence[LabelledQuery]) -> list[float]:
    """Makes the cells near a true interval likely, whichever subject's they are."""
    tables = [query.forward.cells for query in queries if query.forward.windows.size]
    rows = [
        (torch.from_numpy(features), SHARPNESS * torch.from_numpy(iou).clamp(min=0.1).log())
        for features, iou in tables
        if len(iou)
    ]

    def loss(weights: torch.Tensor) -> torch.Tensor:
        scores = ((features @ weights, merit) for features, merit in rows)
        return sum(
            (score.logsumexp(0) - (score + merit).logsumexp(0) for score, merit in scores), torch.zeros(())
        )

    return _minimise(loss, rule(CELLS, CELL_RULE), CELL_PULL)


def fit_picks(queries: Sequence[LabelledQuery], cells: list[float]) -> list[float]:
    """Predicts whether a pick has an IoU of 0.5. What a path shows forwards, it must not show backwards."""
    features, right, weight = [], [], []
    for query in queries:
        places, rows = query.forward.evidence.picks(cells)
        order = np.argsort(rows[:, PICKS.index("behind")], kind="stable")[:JUDGED]
        features.append(rows[order])
        right.append(query.forward.iou(places[order]) >= 0.5)
        weight.append((1 if query.forward.windows.size else ABSENT) / np.sqrt(1 + np.arange(len(order))))
        if query.has_arrow:
            places, rows = query.backward.evidence.picks(cells)
            features.append(rows[query.backward.iou(places) >= 0.5][:1])
            right.append(np.zeros(len(features[-1]), bool))
            weight.append(np.full(len(features[-1]), 0.5))
    x, y, w = (torch.from_numpy(np.concatenate(part)).float() for part in (features, right, weight))

    def loss(weights: torch.Tensor) -> torch.Tensor:
        confidence = (x[:, -1] * (x[:, :-1] @ weights).sigmoid()).clamp(1e-3, 1 - 1e-3)
        return torch.nn.functional.binary_cross_entropy(confidence, y, w, reduction="sum")

    return _minimise(loss, rule(PICKS, PICK_RULE), PICK_PULL)


def fit(queries: Sequence[LabelledQuery]) -> Weights:
    cells = fit_cells(queries)
    return Weights(cells, fit_picks(queries, cells))


def predict(query: LabelledQuery, weights: Weights, min_confidence: float) -> dict[str, Any]:
    """A line for `momentd eval --predictions`."""
    windows = []
    for reading in (query.forward, query.backward):
        places, confidence = reading.evidence.moments(weights.cells, weights.picks, min_confidence)
        seconds = reading.seconds(places)
        if reading is query.backward:
            seconds = query.length - seconds[:, ::-1]
        windows.append(np.hstack([seconds, confidence]).tolist())
    return {"qid": query.qid, "pred_relevant_windows": windows[0], "pred_reversed_windows": windows[1]}


def out_of_fold(queries: Sequence[LabelledQuery], min_confidence: float) -> Iterator[dict[str, Any]]:
    """Each group's predictions, from weights that were fitted to the other groups."""
    if len(groups := sorted({query.group for query in queries})) < 2:
        raise ValueError("scoring out of fold needs labels from at least two groups")
    for group in groups:
        weights = fit([query for query in queries if query.group != group])
        yield from (predict(query, weights, min_confidence) for query in queries if query.group == group)
