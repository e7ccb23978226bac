"""SODA_c, METEOR and CIDEr of predicted descriptions, on a scale of 100."""

import re
import shutil
import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import zip_longest

import numpy as np
import numpy.typing as npt
import torch
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor

from momentd_train.chain.descriptions import Event
from momentd_train.timeple import geometry

Table = npt.NDArray[np.float64]
# The ActivityNet Captions challenge averages METEOR and CIDEr over matches at these IoUs.
THRESHOLDS = (0.3, 0.5, 0.7, 0.9)


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+|'\w+", text.lower()))


def need_java() -> None:
    if not shutil.which("java"):
        raise ValueError("METEOR needs Java: install default-jre-headless")


@cache
def _scorer() -> Meteor:
    need_java()
    scorer = Meteor()
    # An interrupted call keeps the lock, and the finaliser would then wait on a plain one for ever.
    scorer.lock = threading.RLock()
    return scorer


@lru_cache(1 << 16)
def meteor(caption: str, references: tuple[str, ...]) -> float:
    """METEOR 1.5 against the reference that fits best, from 0 to 1."""
    words, wanted = _words(caption), [words for words in map(_words, references) if words]
    if not words or not wanted:
        return 0.0
    scorer = _scorer()
    try:
        return scorer.compute_score({0: wanted}, {0: [words]})[1][0]
    except (BrokenPipeError, ValueError):
        raise ValueError("METEOR's Java process gave no score; it needs up to 2 GB of memory") from None


def ious(predicted: npt.ArrayLike, true: npt.ArrayLike) -> Table:
    """(predicted, true), from intervals."""
    a, b = (torch.from_numpy(np.array(each, np.float64).reshape(-1, 2)) for each in (predicted, true))
    return geometry.iou(a[:, None], b).numpy()


def ordered_f(gains: Table) -> float:
    """The F-measure of the best one-to-one match that keeps both sides in order, given each pair's gain."""
    best = np.zeros(gains.shape[1] + 1)
    for row in gains:
        best[1:] = np.maximum.accumulate(np.maximum(best[1:], best[:-1] + row))
    return float(2 * best[-1] / max(sum(gains.shape), 1))


def _overlaps(predicted: list[Event], true: list[Event]) -> Table:
    return ious(*([(event.start, event.end) for event in events] for events in (predicted, true)))


def _meteors(predicted: list[Event], true: list[Event], overlaps: Table) -> Table:
    table = np.zeros_like(overlaps)
    for i, j in zip(*overlaps.nonzero(), strict=True):
        table[i, j] = meteor(predicted[i].captions[0], true[j].captions)
    return table


def _ciders(
    predicted: Sequence[list[Event]], true: Sequence[list[Event]], overlaps: list[Table]
) -> list[Table]:
    """A round gives each true event one caption, so the n-grams' weights come from the labels alone."""
    tables = [np.zeros_like(table) for table in overlaps]
    places = [(t, j) for t, events in enumerate(true) for j in range(len(events))]
    references = {(t, j): list(map(_words, true[t][j].captions)) for t, j in places}
    if not any(map(any, references.values())):
        return tables
    for rows in zip_longest(*(np.flatnonzero(_matched(overlaps[t][:, j], THRESHOLDS[0])) for t, j in places)):
        turn = dict(zip(places, rows, strict=True))
        said = {
            (t, j): ["" if i is None else _words(predicted[t][i].captions[0])] for (t, j), i in turn.items()
        }
        for ((t, j), i), value in zip(turn.items(), Cider().compute_score(references, said)[1], strict=True):
            if i is not None:
                tables[t][i, j] = value
    return tables


def _matched(overlaps: Table, least: float) -> npt.NDArray[np.bool_]:
    return overlaps >= least - 1e-5  # the IoU's denominator has a small allowance


def _over_matches(values: Table, overlaps: Table) -> float:
    """The mean over matched pairs, in which a prediction with no match counts as a zero."""
    matches = (_matched(overlaps, least) for least in THRESHOLDS)
    return float(np.mean([values[m].sum() / max(m.sum() + (~m.any(1)).sum(), 1) for m in matches]))


def score(predicted: Sequence[list[Event]], true: Sequence[list[Event]]) -> list[dict[str, float]]:
    """The scores of each description. One that has no event and is given none is left out."""
    overlaps = [_overlaps(*pair) for pair in zip(predicted, true, strict=True)]
    rows = []
    for said, truth, iou, ciders in zip(
        predicted, true, overlaps, _ciders(predicted, true, overlaps), strict=True
    ):
        if said or truth:
            meteors = _meteors(said, truth, iou)
            row = {
                "soda_c": ordered_f(iou * meteors),
                "meteor": _over_matches(meteors, iou),
                "cider": _over_matches(ciders, iou),
                "iou": ordered_f(iou),
            }
            rows.append({name: 100 * value for name, value in row.items()})
    return rows
