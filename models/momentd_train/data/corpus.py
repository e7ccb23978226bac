"""The rendered scenes as the real encoder sees them, cached on disk."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from momentd_train.arrays import Floats
from momentd_train.data import render, sources
from momentd_train.data.cache import cached
from momentd_train.encoder.runtime import Encoders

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

    def split(self, held_out: bool) -> "Corpus":
        return Corpus([s for s in self.scenes if s.held_out == held_out], self.queries, self.family)


def _scene(index: int, root: Path, sprites: list[sources.Sprite], encoders: Encoders, seed: int) -> Scene:
    rng = np.random.default_rng([seed, index])
    backgrounds = sources.backgrounds(root)
    which = index % len(backgrounds)
    camera = render.Camera(backgrounds[which], rng)
    fixture, *actors = render.cast(sprites, VISITS_PER_SCENE + 1, rng)
    fixed = rng.random() < 0.35
    if fixed:
        camera.place(fixture)
    visits = []
    for actor in actors:
        shots = list(camera.visit(actor))
        visible = np.array([shot.visible for shot in shots], np.float32)
        phases = np.array([shot.phase for shot in shots])
        visits.append(Visit(actor.names, encoders.images(shot.image for shot in shots), phases, visible))
    return Scene(
        encoders.images(camera.idle()), fixture.names if fixed else [], visits, which % HELD_OUT == 2
    )


def build(work: Path, scenes: int, seed: int) -> Corpus:
    """Renders and encodes `scenes` scenes, or loads those that are cached under `work`."""

    def make() -> Corpus:
        root = sources.unpack(work / "sources")
        sprites, encoders = sources.sprites(root), Encoders()

        def scene(index: int) -> Scene:
            return cached(
                work / f"scene-{seed}-{index}", lambda: _scene(index, root, sprites, encoders, seed)
            )

        made = [scene(index) for index in tqdm(range(scenes), "Rendering scenes")]
        named = [visit.names for s in made for visit in s.visits] + [s.fixture for s in made]
        family = {name: names[-1] for names in named for name in names}
        queries = {
            name: encoders.texts(phrasing.format(name) for phrasing in PHRASINGS)
            for name in tqdm(sorted(family), "Encoding queries")
        }
        return Corpus(made, queries, family)

    return cached(work / f"corpus-{seed}-{scenes}", make)
