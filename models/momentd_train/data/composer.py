"""Composes endless training windows from the corpus's real embeddings.

Visits are laid out in time and mixed in embedding space: repeated, back to back, overlapping, faint, cut off
by the window, pooled, and repeated as the change gate or an overloaded encoder would repeat them.
"""

import numpy as np

from momentd_train.arrays import Flags, Floats, runs, unit
from momentd_train.data import render
from momentd_train.data.corpus import Corpus, Scene, Visit
from momentd_train.data.example import Example, context_of

# A visitor counts as there once this much of it is in view.
VISIBLE_ENOUGH = 0.3
ANIMALS = {"a bird", "a fish", "an insect"}
POOLS, POOL_ODDS = (1, 2, 4), (0.8, 0.1, 0.1)
DRIFTS = 10


class Mixture:
    """A composed video: each tick as a weighted sum of a few embeddings, and when each name is true."""

    def __init__(self, ticks: int) -> None:
        self.ticks = ticks
        self.vectors: list[Floats] = []
        self.weights: list[Floats] = []
        self.truth: dict[str, Flags] = {}
        self.busy = np.zeros(ticks, bool)
        self.cuts: list[int] = []
        self.scenery: list[str] = []
        self.vagueness = 0.0

    def add(self, vectors: Floats, at: int, weights: np.ndarray) -> None:
        placed = np.zeros((self.ticks, len(vectors)), np.float32)
        placed[at : at + len(weights)] = weights[: self.ticks - at]
        self.vectors.append(vectors)
        self.weights.append(placed)

    def mark(self, names: list[str], at: int, flags: Flags) -> None:
        for name in [*names, *(["an animal"] if ANIMALS & set(names) else [])]:
            truth = self.truth.setdefault(name, np.zeros(self.ticks, bool))
            truth[at : at + len(flags)] |= flags[: self.ticks - at]

    def embeddings(self) -> Floats:
        return unit(np.concatenate(self.weights, 1) @ np.concatenate(self.vectors))


class Composer:
    def __init__(self, corpus: Corpus, seed: int) -> None:
        self.corpus = corpus
        self.rng = np.random.default_rng(seed)
        self.names = sorted(corpus.queries)
        self.kin: dict[str, list[str]] = {}
        for name in self.names:
            self.kin.setdefault(corpus.family[name], []).append(name)
        poses = [v.embeddings[v.phases == render.LINGERING] for s in corpus.scenes for v in s.visits]
        # How real embeddings move when nothing but the pose changes.
        self.wobbles = np.concatenate([pose - pose.mean(0) for pose in poses])

    def _between(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def _wander(self, ticks: int, dimensions: int, pace: float) -> np.ndarray:
        """Unit-variance noise that changes over about `pace` ticks."""
        knots = self.rng.standard_normal((int(ticks / pace) + 3, dimensions))
        position = np.arange(ticks) / pace + self.rng.random()
        index, part = position.astype(int), (position % 1)[:, None]
        return (knots[index] * (1 - part) + knots[index + 1] * part) * 1.2

    def _blend(self, ticks: int, choices: int, pace: float) -> np.ndarray:
        weights = np.exp(3 * self._wander(ticks, choices, pace))
        return weights / weights.sum(1, keepdims=True)

    def _wobble(self, mixture: Mixture, at: int, weights: np.ndarray) -> None:
        mixture.add(self.wobbles[self.rng.integers(len(self.wobbles), size=weights.shape[1])], at, weights)

    def _stay(self, visit: Visit, ticks: int) -> np.ndarray:
        """Weights over the visit's shots for a stay of about `ticks`."""
        shots = np.eye(len(visit.phases))
        entering, lingering, leaving = (shots[visit.phases == phase] for phase in range(3))
        if ticks < 6 or self.rng.random() < 0.3:  # a quick visitor is caught less often on its way
            entering, leaving = (
                way[self.rng.random(len(way)) < min(0.6, ticks / 10)] for way in (entering, leaving)
            )
        elif ticks > 20 and self.rng.random() < 0.4:
            entering, leaving = entering.repeat(2, 0), leaving.repeat(2, 0)
        middle = self._blend(
            max(1, ticks - len(entering) - len(leaving)), len(lingering), self._between(1, 8)
        )
        return np.concatenate([entering, middle @ lingering, leaving])

    def _visit(
        self, mixture: Mixture, scene: Scene, visit: Visit, at: int, stay: int, strength: float
    ) -> int:
        """Adds one stay, and gives its length."""
        rng, empty = self.rng, scene.idle.mean(0)
        weights = self._stay(visit, stay)
        seen = weights @ visit.visible >= VISIBLE_ENOUGH
        # At times a visitor turns away, and looks more like someone else than like the empty scene.
        other = scene.visits[rng.integers(len(scene.visits))].embeddings.mean(0, keepdims=True)
        vague = (mixture.vagueness * (1 + self._wander(len(weights), 1, self._between(2, 8)))).clip(0, 0.6)
        mixture.add(visit.embeddings - empty, at, weights * strength * (1 - vague))
        mixture.add(other - empty, at, seen[:, None] * strength * vague)
        # No two stays of one visitor look quite the same.
        self._wobble(mixture, at, seen[:, None] * rng.normal(0, 0.4 * strength, (1, 2)))
        mixture.mark(visit.names, at, seen)
        mixture.busy[at : at + len(seen)] |= seen[: mixture.ticks - at]
        return len(weights)

    def _visitors(self, mixture: Mixture, scene: Scene, pool: int, strength: float) -> None:
        rng, ticks = self.rng, mixture.ticks
        usual = self._between(3, 70 * pool) if rng.random() < 0.9 else ticks * rng.uniform(0.3, 1.2)
        pause = max(usual * self._between(0.1, 4), ticks / 14 - usual, 1.5)
        visits = [scene.visits[i] for i in rng.permutation(len(scene.visits))]
        regulars = rng.choice([1, 1, 2, 3, 4, 5, 7])
        at = int(min(pause, ticks * 0.7) * rng.random())
        while at < ticks:
            stay, force = round(usual * self._between(0.5, 2)), strength * rng.uniform(0.8, 1.1)
            if rng.random() < 0.12:  # with a companion, who comes a little sooner or later
                force *= 0.75
                beside = int(np.clip(at + rng.integers(-3, 4), 0, ticks - 1))
                self._visit(mixture, scene, visits[rng.integers(len(visits))], beside, stay, force)
            at += self._visit(mixture, scene, visits[rng.integers(regulars)], at, stay, force)
            if at < ticks and rng.random() < 0.2:  # the visitor leaves something changed
                self._wobble(mixture, at, np.full((ticks - at, 1), rng.uniform(0.2, 0.7)))
            at += 0 if rng.random() < 0.07 else round(pause * self._between(0.4, 2.5))

    def _states(self, mixture: Mixture, scene: Scene, pool: int) -> None:
        """Someone comes by now and then, and leaves one of a few things in place of the last, or nothing."""
        rng, ticks, empty = self.rng, mixture.ticks, scene.idle.mean(0)
        carrier, *things = (scene.visits[i] for i in rng.permutation(len(scene.visits))[: rng.integers(2, 5)])
        looks = [rng.choice(np.flatnonzero(thing.phases == render.LINGERING)) for thing in things]
        strength, usual = self._between(0.15, 0.6), max(self._between(5, 40 * pool), ticks / 14)
        at, state = 0, int(rng.integers(len(things) + 1))
        while at < ticks:
            length = round(usual * self._between(0.5, 2))
            if state < len(things):
                look = things[state].embeddings[looks[state], None] - empty
                mixture.add(look, at, np.full((length, 1), strength))
                mixture.mark(things[state].names, at, np.ones(length, bool))
            at += length
            if at < ticks:
                at += self._visit(mixture, scene, carrier, at, int(rng.integers(2, 7)), rng.uniform(0.4, 1))
            state = (state + int(rng.integers(1, len(things) + 1))) % (len(things) + 1)

    def _still(self, ticks: int) -> tuple[Mixture, Scene]:
        mixture, scene = Mixture(ticks), self.corpus.scenes[self.rng.integers(len(self.corpus.scenes))]
        mixture.add(scene.idle, 0, self._blend(ticks, len(scene.idle), self._between(5, 400)))
        mixture.vagueness = self.rng.uniform(0, 0.3) * (self.rng.random() < 0.5)
        return mixture, scene

    def _fixed_camera(self, ticks: int, pool: int) -> Mixture:
        rng = self.rng
        mixture, scene = self._still(ticks)
        strength = 1.0 if rng.random() < 0.5 else rng.uniform(0.35, 1.0)
        if rng.random() < 0.2:
            self._states(mixture, scene, pool)
        else:
            self._visitors(mixture, scene, pool, strength)
        if rng.random() < 0.15:
            self._visitors(mixture, scene, pool, strength * rng.uniform(0.4, 0.9))
        # Asked about "a car" in a car park, a user means the ones that come and go, if any do.
        mixture.scenery = [name for name in scene.fixture if name not in mixture.truth]
        mixture.mark(mixture.scenery, 0, np.ones(ticks, bool))
        return mixture

    def _edited_film(self, ticks: int, pool: int) -> Mixture:
        rng, mixture, at = self.rng, Mixture(ticks), 0
        shot = max(self._between(5, 40 * pool), ticks / 20)
        while at < ticks:
            scene = self.corpus.scenes[rng.integers(len(self.corpus.scenes))]
            visit = scene.visits[rng.integers(len(scene.visits))]
            poses = visit.embeddings[visit.phases == render.LINGERING]
            length = round(shot * self._between(0.5, 2))
            mixture.add(poses, at, self._blend(length, len(poses), self._between(1, 8)))
            mixture.mark([*visit.names, *scene.fixture], at, np.ones(length, bool))
            mixture.cuts.append(at)
            at += length
        mixture.busy[:] = True
        return mixture

    def _gated(self, embeddings: Floats) -> Floats:
        """Repeats embeddings where a gate would skip frames, or an overloaded encoder drop them."""
        rng, ticks = self.rng, len(embeddings)
        fresh = np.ones(ticks, bool)
        if rng.random() < 0.4:  # the gate lets large changes through, and samples a visitor who only fidgets
            steps = 1 - (embeddings * np.roll(embeddings, 1, 0)).sum(1)
            fresh = (steps > self._between(0.01, 0.05)) | (np.arange(ticks) % 8 == rng.integers(8))
        elif rng.random() < 0.6:
            travelled = np.cumsum(1 - (embeddings * np.roll(embeddings, 1, 0)).sum(1))
            fresh[1:] = np.diff(travelled // self._between(0.002, 0.03)) > 0
        if rng.random() < 0.08:
            fresh &= np.arange(ticks) % rng.integers(2, 5) == 0
        return embeddings[np.maximum.accumulate(np.arange(ticks) * fresh)]

    def _filmed(self, mixture: Mixture) -> Floats:
        """The mixture's embeddings, as restless and as often repeated as a real camera's."""
        restless = np.where(mixture.busy, self._between(0.2, 1.3), self._between(0.05, 0.6))[:, None]
        paces = [self._between(1, 3), self._between(3, 25)]
        drifts = np.concatenate([self._wander(mixture.ticks, DRIFTS // 2, pace) for pace in paces], 1)
        self._wobble(mixture, 0, drifts * restless / np.sqrt(DRIFTS))
        return self._gated(mixture.embeddings())

    def _query(self, name: str, embeddings: Floats) -> Floats:
        """The name in some phrasing, often made vaguer, or made to mention the scene as well."""
        rng = self.rng

        def phrase(words: str) -> Floats:
            return self.corpus.queries[words][0 if rng.random() < 0.6 else rng.integers(1, 3)]

        query = phrase(name)
        if rng.random() < 0.5:
            vagueness = rng.uniform(0, 0.45)
            query = unit(
                (1 - vagueness) * query + vagueness * phrase(rng.choice(self.kin[self.corpus.family[name]]))
            )
        if rng.random() < 0.65:
            # Words that are true of the scene lift every frame alike, and leave less contrast for the rest.
            # Words that clash with it do the opposite.
            frames = embeddings[rng.integers(len(embeddings), size=24)]
            lift = np.linalg.solve(frames @ frames.T + 0.05 * np.eye(24), np.ones(24)) @ frames
            share = rng.uniform(0.1, 0.75) if rng.random() < 0.75 else rng.uniform(-0.6, 0)
            query = ((1 - share) * query + share * rng.uniform(0.05, 0.12) * lift).astype(np.float32)
        return query

    def _name(self, mixture: Mixture, window: slice) -> str:
        """Mostly something in the window; else something elsewhere in the range, a near miss, or anything."""
        rng, truth = self.rng, mixture.truth
        passed_over = mixture.scenery if rng.random() < 0.7 else []
        known = [n for n in truth if n in self.corpus.queries and truth[n].any() and n not in passed_over]
        shown = [name for name in known if truth[name][window].any()]
        elsewhere = [name for name in known if name not in shown]
        if shown and rng.random() < 0.7:
            return str(rng.choice(shown))
        if elsewhere and rng.random() < 0.7:
            return str(rng.choice(elsewhere))
        near = shown and rng.random() < 0.4
        return str(rng.choice(self.kin[self.corpus.family[rng.choice(shown)]] if near else self.names))

    def example(self, frames: int) -> Example:
        rng = self.rng
        pool = int(rng.choice(POOLS, p=POOL_ODDS))
        width = frames * pool
        ticks = width if rng.random() < 0.6 else int(width * rng.uniform(1.2, 2.5))
        mixture = (self._fixed_camera if rng.random() < 0.85 else self._edited_film)(ticks, pool)
        embeddings = self._filmed(mixture)

        first = rng.integers(ticks - width + 1)
        window = slice(first, first + width)
        name = self._name(mixture, window)
        query = self._query(name, embeddings)
        spans = runs(mixture.truth.get(name, np.zeros(ticks, bool))[window])
        return Example(
            embeddings=unit(embeddings[window].reshape(frames, pool, -1).mean(1)),
            query=query,
            context=context_of(embeddings @ query),
            spans=np.array(spans, np.float32).reshape(-1, 2) / np.float32(width),
            seconds=width / 2,
        )
