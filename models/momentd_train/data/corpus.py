"""The rendered scenes as the real encoder sees them, cached on disk."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from momentd_train.arrays import Floats
from momentd_train.data import render, sources
from momentd_train.encoder.runtime import Encoders
from momentd_train.files import cached

VISITS_PER_SCENE = 7
PHRASINGS = ("{}", "{} comes into view", "{} moves past the camera")
# One background in this many is kept for validation.
HELD_OUT = 6


@dataclass(frozen=True)
class Visit:
    names: list[str]
    embeddings: Floats
    phases: np.ndarray
    visible: Floats

    @classmethod
    def encoded(cls, names: list[str], shots: list[render.Shot], encoders: Encoders) -> "Visit":
        visible = np.array([shot.visible for shot in shots], np.float32)
        phases = np.array([shot.phase for shot in shots])
        return cls(names, encoders.images(shot.image for shot in shots), phases, visible)


@dataclass(frozen=True)
class Scene:
    idle: Floats
    fixture: list[str]  # the names of something that is in view all the time, if there is such a thing
    visits: list[Visit]
    held_out: bool


@dataclass(frozen=True)
class Corpus:
    scenes: list[Scene]
    queries: dict[str, Floats]  # a name's embedding in each phrasing
    family: dict[str, str]

    @property
    def training(self) -> "Corpus":
        return replace(self, scenes=[scene for scene in self.scenes if not scene.held_out])

    @property
    def held_out(self) -> "Corpus":
        """All of the scenes, if there are too few to hold any out."""
        return replace(self, scenes=[scene for scene in self.scenes if scene.held_out] or self.scenes)


def _scene(index: int, root: Path, sprites: list[sources.Sprite], encoders: Encoders, seed: int) -> Scene:
    rng = np.random.default_rng([seed, index])
    backgrounds = sources.backgrounds(root)
    which = index % len(backgrounds)
    camera = render.Camera(backgrounds[which], rng)
    fixture, *actors = render.cast(sprites, VISITS_PER_SCENE + 1, rng)
    fixed = rng.random() < 0.35
    if fixed:
        camera.place(fixture)
    visits = [Visit.encoded(actor.names, list(camera.visit(actor)), encoders) for actor in actors]
    idle = encoders.images(camera.idle())
    return Scene(idle, fixture.names if fixed else [], visits, which % HELD_OUT == 2)


def build(work: Path, scenes: int, seed: int) -> Corpus:
    """Renders and encodes `scenes` scenes, or loads those that are cached under `work`."""

    def make() -> Corpus:
        root = sources.unpack(work / "sources")
        sprites, encoders = sources.sprites(root), Encoders()
        made = [
            cached(work / f"scene-{seed}-{index}", partial(_scene, index, root, sprites, encoders, seed))
            for index in tqdm(range(scenes), "Rendering scenes")
        ]
        named = [visit.names for s in made for visit in s.visits] + [s.fixture for s in made]
        family = {name: names[-1] for names in named for name in names}
        queries = {
            name: encoders.texts(phrasing.format(name) for phrasing in PHRASINGS)
            for name in tqdm(sorted(family), "Encoding queries")
        }
        return Corpus(made, queries, family)

    return cached(work / f"corpus-{seed}-{scenes}", make)
