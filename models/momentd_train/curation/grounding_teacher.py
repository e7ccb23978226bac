"""The first teacher: the base model, which reads embeddings. An adapter would have learned the labels."""

import numpy as np

from momentd_train.adapter.model import Model
from momentd_train.arrays import Floats, unit
from momentd_train.bundles import Bundle
from momentd_train.curation.excerpt import Excerpt, Moment
from momentd_train.data.library import Library
from momentd_train.intervals import Span
from momentd_train.judge import phrases

# A candidate is one of its answers if it has this confidence, and this share of the best one's.
LEAST_CONFIDENCE, LEAST_SHARE = 0.02, 0.5
PHRASES = 8
# How much of a phrase's fit to the footage around an event counts against it.
CONTRAST = 0.5


class GroundingTeacher:
    def __init__(self, base: Bundle, library: Library) -> None:
        self.name, self.library = f"TimePLE {base.named.name}", library
        self._model = Model.load(base.folder)
        bank = phrases.bank()
        if len(bank) != len(self._model.bank):
            raise ValueError(f"{base.folder} was calibrated with other phrases than this trainer's")
        self._queries: dict[str, Floats] = dict(zip(bank, self._model.bank.numpy(), strict=True))

    def learn(self, text: str) -> Floats:
        """The text's embedding. From now on it is among the phrases for events."""
        if text not in self._queries:
            self._queries[text] = self.library.text(text)
        return self._queries[text]

    def ground(self, excerpt: Excerpt, text: str, within: range) -> list[Moment]:
        """The best first, each with its confidence."""
        found = self._model.answer(excerpt.embeddings[within.start : within.stop], self.learn(text))
        least = max(LEAST_CONFIDENCE, LEAST_SHARE * found[0].confidence)
        return [
            Moment((within.start + mode.start, within.start + mode.end), mode.confidence)
            for mode in found
            if mode.confidence >= least
        ]

    def words(self, excerpt: Excerpt, span: Span) -> list[str]:
        """The phrases that best tell an event from the footage around it."""
        ticks = np.array(excerpt.around(span))
        inside = (ticks + 1 > span[0]) & (ticks < span[1])
        look = unit(excerpt.embeddings[ticks[inside]].mean(0))
        if not inside.all():
            look = look - CONTRAST * unit(excerpt.embeddings[ticks[~inside]].mean(0))
        return sorted(self._queries, key=lambda text: -float(self._queries[text] @ look))[:PHRASES]
