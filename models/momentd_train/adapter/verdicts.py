"""Checks that a model answers as operators said that it should, on the very footage that they marked."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from momentd_train.adapter import pieces, promotion
from momentd_train.adapter.model import Model
from momentd_train.adapter.pieces import ABSENT, EVENT, UNSURE, Piece
from momentd_train.adapter.ranks import Ranks
from momentd_train.arrays import runs
from momentd_train.data.sample import Sample
from momentd_train.data.video import TICK_S

# Looser than a held-out score's, as an operator who says "right" does not check the ends.
FOUND_IOU = 0.3
# One verdict in so many may fail, or a single slip would stop every refresh of a busy site.
SLIPS = 20
MOST_LISTED = 20


class Verdict(NamedTuple):
    id: str
    piece: Piece


class Outcome(NamedTuple):
    fault: str | None
    true: float  # the highest confidence in the marked occurrence
    false: float  # and in what was marked as not the event


def of(samples: list[Sample], cut: list[Piece]) -> list[Verdict]:
    """A verdict says nothing against an occurrence in its margin that another one marks."""
    marked: dict[tuple[str, str], list[Piece]] = {}
    for piece in cut:
        if piece.occurs and not piece.model_labelled:
            marked.setdefault((piece.word, piece.stream), []).append(piece)
    found = []
    for sample in sorted((sample for sample in samples if sample.is_verdict), key=lambda sample: sample.id):
        piece = pieces.on_ticks(sample)
        elsewhere = piece.flagged_by(marked.get((piece.word, piece.stream), []), EVENT)
        labels = np.where(elsewhere & (piece.labels == ABSENT), UNSURE, piece.labels).astype(np.int8)
        if labels.max() > UNSURE:
            found.append(Verdict(sample.id, replace(piece, labels=labels)))
    return found


def _outcome(model: Model, piece: Piece) -> Outcome:
    true = false = 0.0
    for mode in promotion.returned(model, piece.embeddings, piece.query):
        alone = promotion.trial([mode], piece)
        true = max(true, mode.confidence * (alone.iou >= FOUND_IOU))
        false = max(false, mode.confidence * alone.false_matches)
    if not piece.occurs:
        return Outcome("it matches what was rejected" if false else None, true, false)
    if not true:
        return Outcome("it misses what was marked", true, false)
    # Nobody looked closely at the margin, so a match there counts only if it comes first.
    if false > true:
        return Outcome("it ranks something else above what was marked", true, false)
    return Outcome(None, true, 0.0)


def _described(verdict: Verdict, fault: str) -> dict[str, str]:
    piece = verdict.piece
    ticks = runs(piece.labels == piece.labels.max())[0]
    start, end = (datetime.fromtimestamp(piece.start_s + TICK_S * tick, UTC).isoformat() for tick in ticks)
    return {"sample": verdict.id, "camera": piece.stream, "start": start, "end": end, "fault": fault}


@dataclass(frozen=True)
class Check:
    verdicts: list[Verdict]
    outcomes: list[Outcome]

    @property
    def broken(self) -> list[dict[str, str]]:
        """The surest false match first."""
        pairs = sorted(zip(self.verdicts, self.outcomes, strict=True), key=lambda pair: -pair[1].false)
        return [_described(verdict, outcome.fault) for verdict, outcome in pairs if outcome.fault]

    def summary(self) -> dict[str, Any]:
        broken = self.broken
        count = len(self.verdicts)
        return {"count": count, "hold": count - len(broken), "broken": broken[:MOST_LISTED]}

    def objection(self, allowed: int | None = None) -> str | None:
        """Unless so many are `allowed` to fail, only slips may, and none of those may rank first."""
        if not (broken := self.broken):
            return None
        if allowed is None:
            leads = max(each.false for each in self.outcomes) >= max(each.true for each in self.outcomes)
            allowed = 0 if leads else len(self.verdicts) // SLIPS
        if len(broken) <= allowed:
            return None
        count = f"{len(broken)} of {len(self.verdicts)} verdicts of operators would not hold"
        return f"{count} (in the sample {broken[0]['sample']}, {broken[0]['fault']})"


def check(model: Model, verdicts: list[Verdict], ranks: Ranks) -> Check:
    return Check(verdicts, ranks.map(lambda verdict: _outcome(model, verdict.piece), verdicts))
