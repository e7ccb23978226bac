"""Windows of footage with their true events, and endless ones composed from the rendered scenes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from momentd_core import MOST_MODES
from momentd_train.arrays import Flags, Floats, evenly, runs
from momentd_train.data import render
from momentd_train.data.composer import Composer, Mixture
from momentd_train.data.corpus import Scene
from momentd_train.events.head import SCENE_SAMPLES

# The scene is sampled from this many ticks on either side of a window.
SURROUNDINGS = 300
FROZEN_SHARE = 0.2


@dataclass(frozen=True)
class Window:
    embeddings: Floats  # (frames, width), one for each tick
    scene: Floats  # (SCENE_SAMPLES, width)
    spans: Floats  # (events, 2), as fractions of the window, in time order


def window(embeddings: Floats, first: int, end: int, events: Sequence[Sequence[float]] = ()) -> Window:
    """The ticks from `first` to `end` of unbroken footage, whose `events` are given in ticks."""
    around = embeddings[max(0, first - SURROUNDINGS) : end + SURROUNDINGS]
    scene = around[evenly(len(around), SCENE_SAMPLES)]
    spans = ((np.array(sorted(map(tuple, events))).reshape(-1, 2) - first) / (end - first)).clip(0, 1)
    return Window(embeddings[first:end], scene, spans[spans[:, 1] > spans[:, 0]].astype(np.float32))


class EventComposer(Composer):
    """An event is a visit, an arrival or departure of something that stays, or a shot of an edited film."""

    def _park(self, mixture: Mixture, scene: Scene, strength: float) -> None:
        """Something comes and stays still for good, or has stood there all along and leaves."""
        rng, visit = self.rng, scene.visits[self.rng.integers(len(scene.visits))]
        shots, ticks = np.eye(len(visit.phases)), mixture.ticks
        poses = shots[visit.phases == render.LINGERING]
        moving = np.concatenate([shots[visit.phases == render.ENTERING], poses[: rng.integers(1, 5)]])
        moving, at = moving.repeat(rng.integers(1, 3), 0), int(rng.integers(ticks))
        weights = np.concatenate([np.zeros((at, len(shots))), moving, moving[[-1] * ticks]])[:ticks]
        busy = (np.arange(ticks) - at < len(moving)) & (weights @ visit.visible >= 0.3)
        order = slice(None, None, rng.choice([1, -1]))
        mixture.add(visit.embeddings - scene.idle.mean(0), 0, weights[order] * strength)
        mixture.busy |= busy[order]

    def _compose(self, ticks: int) -> Mixture:
        rng, draw = self.rng, self.rng.random()
        if draw < 0.12:
            return self._edited_film(ticks, 1)
        mixture, scene = self._still(ticks)
        strength = 1.0 if rng.random() < 0.5 else rng.uniform(0.3, 1)
        if draw < 0.24:
            self._states(mixture, scene, 1)
        elif draw < 0.36:  # a quiet place
            for at in rng.integers(ticks, size=rng.integers(1, 4)):
                visit = scene.visits[rng.integers(len(scene.visits))]
                self._visit(mixture, scene, visit, at, round(self._between(2, 40)), strength)
        elif draw < 0.86:
            self._visitors(mixture, scene, 1, strength)
        if 0.82 < draw < 0.9:
            self._park(mixture, scene, strength)
        return mixture

    def _freeze(self, embeddings: Floats, events: Sequence[tuple[int, int]], busy: Flags) -> None:
        """Makes events as still as slides, or a part of each, and often the empty scene too."""
        rng, whole = self.rng, self.rng.random() < 0.7
        if not busy.all() and rng.random() < 0.8:
            embeddings[~busy] = embeddings[rng.choice(np.flatnonzero(~busy))]
        looks = [embeddings[(start + end) // 2].copy() for start, end in events]
        # Of two pictures that take turns, the commoner is the empty scene.
        if whole and busy.mean() < 0.45 and rng.random() < 0.5:
            looks = looks[:1] * len(looks)
        for (start, end), look in zip(events, looks, strict=True):
            before, after = (0, 0) if whole else rng.integers(1, 2 + (end - start) // 3, 2)
            embeddings[start + before : end - after] = look

    def window(self, frames: int) -> Window:
        rng = self.rng
        ticks = frames if rng.random() < 0.6 else int(frames * rng.uniform(1.2, 3))
        mixture = self._compose(ticks)
        embeddings, first = self._filmed(mixture), int(rng.integers(ticks - frames + 1))
        events = list(pairwise([*mixture.cuts, ticks])) if mixture.cuts else runs(mixture.busy)
        if rng.random() < FROZEN_SHARE:
            self._freeze(embeddings, events, mixture.busy)
        made = window(embeddings, first, first + frames, events)
        return made if len(made.spans) <= MOST_MODES else self.window(frames)
