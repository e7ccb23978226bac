"""Labelled queries, each with what the daemon's subject head reads of it."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from momentd_core import Evidence
from momentd_train import files
from momentd_train.arrays import Floats

Places = npt.NDArray[np.float64]
# Played backwards, each of these is the same movement.
REVERSIBLE = {"moves", "runs", "stays_still", "lies", "turns_back"}


@dataclass(frozen=True)
class Reading:
    """One query on its footage, played one way."""

    evidence: Evidence
    edges: list[list[float]]
    """For each run, where its ticks begin and end, in seconds."""
    windows: Floats
    """The true intervals, in seconds."""

    @classmethod
    def of(cls, dumped: dict[str, Any], windows: npt.ArrayLike) -> "Reading":
        truth = np.asarray(windows, np.float32).reshape(-1, 2)
        return cls(Evidence(json.dumps(dumped["evidence"])), dumped["edges"], truth)

    def seconds(self, places: Places) -> Floats:
        firsts, edges = np.cumsum([0, *map(len, self.edges)]), np.concatenate(self.edges)
        positions = firsts[places[:, :1].astype(int)] + places[:, 1:]
        return np.interp(positions, np.arange(len(edges)), edges).astype(np.float32)

    def iou(self, places: Places) -> Floats:
        """Each place's IoU with the true interval that fits it best."""
        found, truth = self.seconds(places)[:, None], self.windows[None]
        inner = np.minimum(found[..., 1], truth[..., 1]) - np.maximum(found[..., 0], truth[..., 0])
        outer = np.maximum(found[..., 1], truth[..., 1]) - np.minimum(found[..., 0], truth[..., 0])
        return (inner / outer).max(axis=1, initial=0)

    @cached_property
    def cells(self) -> tuple[Floats, Floats]:
        """Each cell's features and its IoU."""
        places, features = self.evidence.cells()
        return features, self.iou(places)


@dataclass(frozen=True)
class LabelledQuery:
    qid: str
    group: str
    forward: Reading
    backward: Reading
    """Its true intervals are the forward ones, mirrored."""
    length: float
    has_arrow: bool
    """Played backwards, the event is another one, and a path can tell."""


def read(labels: Path, evidence: Path) -> list[LabelledQuery]:
    """A label with no `group` is grouped by its video."""
    dumped = {line["qid"]: line for line in files.read_json_lines(evidence)}
    queries = []
    for label in files.read_json_lines(labels):
        if (line := dumped.get(str(label["qid"]))) is None:
            raise ValueError(
                f"{evidence} has nothing on qid {label['qid']}: write it with `momentd eval --evidence`"
            )
        windows, length = label["relevant_windows"], line["forward"]["edges"][-1][-1]
        mirrored = [[length - end, length - start] for start, end in windows]
        moves = set(line["forward"]["evidence"]["asked"].get("movements", [])) - REVERSIBLE
        forward, backward = Reading.of(line["forward"], windows), Reading.of(line["reversed"], mirrored)
        has_arrow = bool(label.get("time_sensitive") and moves and windows)
        queries.append(
            LabelledQuery(
                line["qid"], str(label.get("group", label.get("vid"))), forward, backward, length, has_arrow
            )
        )
    return queries
