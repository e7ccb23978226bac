"""Scores models on held-out pieces and on general queries, and says whether a new skill is better."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from momentd_core import Mode
from momentd_train.adapter.model import Model, centred
from momentd_train.adapter.pieces import ABSENT, EVENT, Piece
from momentd_train.adapter.ranks import Ranks
from momentd_train.arrays import Floats, runs
from momentd_train.search import MIN_CONFIDENCE
from momentd_train.timeple import geometry
from momentd_train.timeple.head import MAX_FRAMES

FOUND_IOU = 0.5
# In points out of 100.
LEAST_GAIN, MOST_GENERAL_LOSS = 2.0, 1.0
# A skill must find half of the held-out occurrences, or this many: no luck finds so many more than before.
MANY_FOUND = 20
MOST_TRIALS = 400
GENERAL_QUERIES, GENERAL_RANGES = 200, 4
SAME_TEXT = 0.99
Z_95 = 1.96


class Trial(NamedTuple):
    occurs: bool
    iou: float  # of the best moment that was returned
    false_matches: int

    @property
    def score(self) -> float:
        return self.iou / (1 + self.false_matches) if self.occurs else float(not self.false_matches)


def interval(share: float, count: int) -> list[int]:
    """Wilson's 95% interval, in points. For a mean of scores between 0 and 1, it errs on the wide side."""
    if not count:
        return [0, 100]
    middle = share * count + Z_95**2 / 2
    reach = Z_95 * (count * share * (1 - share) + Z_95**2 / 4) ** 0.5
    return [round(100 * (middle + side * reach) / (count + Z_95**2)) for side in (-1, 1)]


@dataclass(frozen=True)
class Scores:
    trials: list[Trial]
    pieces: int  # one that is also played backwards gives two trials, but no more certainty

    @property
    def found(self) -> int:
        return sum(trial.iou >= FOUND_IOU for trial in self.trials)

    @property
    def occurrences(self) -> int:
        return sum(trial.occurs for trial in self.trials)

    def summary(self) -> dict[str, Any]:
        mean = float(np.mean([trial.score for trial in self.trials]))
        return {
            "pieces": self.pieces,
            "score": round(100 * mean, 1),
            "score_interval": interval(mean, self.pieces),
            "miou": round(100 * sum(trial.iou for trial in self.trials) / max(1, self.occurrences), 1),
            "occurrences": self.occurrences,
            "found": self.found,
            "found_interval": interval(self.found / max(1, self.occurrences), self.occurrences),
            "false_matches": sum(trial.false_matches for trial in self.trials),
        }


def returned(model: Model, embeddings: Floats, query: Floats) -> list[Mode]:
    return [mode for mode in model.answer(embeddings, query) if mode.confidence >= MIN_CONFIDENCE]


def _iou(mode: Mode, start: float, end: float) -> float:
    return float(geometry.iou(torch.tensor([mode.start, mode.end]), torch.tensor([start, end])))


def trial(moments: list[Mode], piece: Piece) -> Trial:
    fits, false_matches = [0.0], 0
    for mode in moments:
        fits += [_iou(mode, *event) for event in runs(piece.labels == EVENT)]
        covered = piece.labels[int(mode.start + 0.5) : max(int(mode.end + 0.5), int(mode.start + 0.5) + 1)]
        absent = (covered == ABSENT).sum()
        rejected = 2 * absent >= min(len(covered), (piece.labels == ABSENT).sum())
        false_matches += bool(absent and rejected and not (covered == EVENT).any())
    return Trial(piece.occurs, max(fits), false_matches)


def score(model: Model, held_out: list[Piece], ranks: Ranks) -> Scores:
    """A time-sensitive event is also played backwards, and must then not be found."""
    pieces = held_out[:: 1 + len(held_out) // MOST_TRIALS]
    both = pieces + [piece.backwards() for piece in pieces if piece.time_sensitive and piece.occurs]
    return Scores(ranks.map(lambda p: trial(returned(model, p.embeddings, p.query), p), both), len(pieces))


def in_words(new: dict[str, Any], active: dict[str, Any]) -> str:
    """Two summaries of the same pieces."""

    def told(own: dict[str, Any]) -> str:
        low, high = own["score_interval"]
        return (
            f"finds {own['found']} of {own['occurrences']} occurrences, with {own['false_matches']} false, "
            f"and scores {own['score']:.0f} (95% interval {low} to {high})"
        )

    return f"On {new['pieces']} held-out pieces it {told(new)}; the active model {told(active)}."


def objection(new: Scores, active: Scores) -> str | None:
    """Why `new` should not replace `active`, if it should not."""
    found = f"it finds {new.found} of {new.occurrences} held-out occurrences"
    # Saying no to everything scores well wherever the active model makes false matches.
    if new.found < min(new.occurrences / 2, MANY_FOUND) or not new.found:
        return found
    if new.found < active.found:
        return f"{found}, and the active model {active.found}"
    gains = 100 * np.array([a.score - b.score for a, b in zip(new.trials, active.trials, strict=True)])
    if gains.mean() < max(LEAST_GAIN, gains.std() / np.sqrt(len(gains))):
        ours, theirs = new.summary()["score"], active.summary()["score"]
        on = f"on {new.pieces} held-out pieces"
        return f"{on}, its score of {ours:.0f} is not clearly above the active model's {theirs:.0f}"
    return None


def _agreement(ours: list[Mode], theirs: list[Mode]) -> float:
    if ours and theirs:
        return _iou(ours[0], theirs[0].start, theirs[0].end)
    return float(not ours and not theirs)


def general_loss(model: Model, pieces: list[Piece], ranks: Ranks) -> float:
    """In points: how far the answers to everyday queries, on the site's footage, have moved from the base's.

    Half of the queries are those nearest to what was taught, short of the taught texts themselves.
    """
    taught = torch.from_numpy(np.unique([piece.query for piece in pieces], axis=0))
    usual, base = model.adapter.usual, model.knowing({})
    nearness = (centred(model.bank, usual) @ centred(taught, usual).T).amax(1)
    order = [index for index in nearness.argsort(descending=True).tolist() if nearness[index] < SAME_TEXT]
    near, far = order[: GENERAL_QUERIES // 2], order[GENERAL_QUERIES // 2 :]
    queries = model.bank[near + far[:: max(1, len(far) // len(near))][: len(near)]]
    shown = [piece for piece in pieces if piece.occurs] or pieces
    ranges = [piece.embeddings[:MAX_FRAMES] for piece in shown[:: -(-len(shown) // GENERAL_RANGES)]]

    def loss(query: Floats) -> float:
        pairs = ((returned(model, frames, query), returned(base, frames, query)) for frames in ranges)
        return 1 - float(np.mean([_agreement(*pair) for pair in pairs]))

    # The rest go through the base alone, and lose nothing.
    moved = [query.numpy() for query in queries if model.adapter.choose(query).taught]
    return 100 * sum(ranks.map(loss, moved)) / len(queries)
