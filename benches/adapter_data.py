"""The adapter study's tasks: samples to learn from, and composed videos of other occurrences to score on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image

from momentd_train.arrays import Flags, Floats, runs
from momentd_train.data import composed, render, sources
from momentd_train.data.composer import VISIBLE_ENOUGH
from momentd_train.data.corpus import Visit
from momentd_train.data.example import Example, whole
from momentd_train.data.library import Library
from momentd_train.data.sample import Sample
from momentd_train.data.video import TICK_S
from momentd_train.files import cached, read_json_lines

BASE = Path(__file__).resolve().parents[1] / "models/default"
SITES = {"validation": (0, 1), "test": (2, 3, 4)}
# Each site's name for its visitor, which the base cannot know.
WORDS = ("a zorblat", "a quindle", "a marnock", "a fleeb", "a tolvane")
TAUGHT_VISITS, LATER_VISITS, OTHERS = 12, 8, 7
# Only the first few of the other visitors are in the samples.
OTHERS_SEEN = 3
VIDEOS, LONGEST_PAUSE = 16, 30
# This many visits, or clips of daily activity, make about four hours.
MANY_VISITS, MANY_CLIPS = 900, 2000
GROUPS = {"word": "rendered, site word", "arrives": "rendered, sensitive", "leaves": "rendered, sensitive"}
FALL_GROUPS = {"a person falls down": "falls, sensitive", "a code amber": "falls, site word"}
NOTHING = np.zeros((0, 2), np.float32)
Rng = np.random.Generator
Filmed = tuple[list[str], list[render.Shot]]


def is_sensitive(group: str) -> bool:
    return group.endswith(", sensitive")


@dataclass(frozen=True)
class Task:
    group: str
    samples: list[Sample]
    videos: list[Example]
    haystacks: Callable[[], Iterator[Example]]  # each later occurrence once, in four hours of other events


@dataclass(frozen=True)
class Site:
    """One rendered camera. Every visit is rendered afresh, with its own size, path and poses."""

    idle: Floats
    visits: list[Visit]
    others: list[Visit]  # OTHERS_SEEN for the samples, then one by each of OTHERS for later

    def text(self, index: int, kind: str) -> str:
        return WORDS[index] if kind == "word" else f"{self.visits[0].names[0]} {kind}"


def film(work: Path, index: int) -> tuple[list[Image.Image], list[Filmed], list[Filmed]]:
    """The pictures behind each field of a `Site`."""
    rng, root = np.random.default_rng([7, index]), sources.unpack(work.resolve() / "sources")
    backgrounds = sources.backgrounds(root)
    camera = render.Camera(backgrounds[rng.integers(len(backgrounds))], rng)
    actor, *others = render.cast(sources.sprites(root), 3 * OTHERS, rng)
    others = [other for other in others if other.names[0] != actor.names[0]][:OTHERS]
    visits, rest = (
        [(who.names, list(camera.visit(who))) for who in cast]
        for cast in ([actor] * (TAUGHT_VISITS + LATER_VISITS), others[:OTHERS_SEEN] + others)
    )
    return camera.idle() + camera.idle(), visits, rest


def write_video(path: Path, pictures: list[Image.Image], **options: str) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=round(1 / TICK_S), options=options)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = pictures[0].size
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())


def site(library: Library, work: Path, index: int) -> Site:
    def make() -> Site:
        idle, visits, others = film(work, index)
        encoded = ([Visit.encoded(*each, library.encoders) for each in own] for own in (visits, others))
        return Site(library.encoders.images(idle), *encoded)

    return cached(work / f"site-{index}", make)


def paced(visit: Visit, rng: Rng) -> np.ndarray:
    """Which of the visit's frames each tick shows."""
    stays = np.where(visit.phases == render.LINGERING, rng.integers(1, 5, len(visit.phases)), 1)
    return np.repeat(np.arange(len(stays)), stays)


def shown(visit: Visit, ticks: np.ndarray, kind: str) -> Flags:
    phases = visit.phases[ticks]
    if kind == "arrives":  # up to the first tick at rest
        return np.append(render.ENTERING, phases[:-1]) == render.ENTERING
    if kind == "leaves":
        return np.append(phases[1:], render.LEAVING) == render.LEAVING
    return visit.visible[ticks] >= VISIBLE_ENOUGH


def compose(
    idle: Floats, visits: list[Visit], name: str, kind: str, rng: Rng
) -> tuple[Floats, list[tuple[int, int]]]:
    """The visits in random order, between pauses of random length, and the ticks of the event."""
    frames, flags = [], []
    for visit in [*(visits[index] for index in rng.permutation(len(visits))), None]:
        quiet = int(rng.integers(3, LONGEST_PAUSE))
        frames.append(idle[np.repeat(rng.integers(len(idle), size=quiet), 8)[:quiet]])
        flags.append(np.zeros(quiet, bool))
        if visit:
            ticks = paced(visit, rng)
            frames.append(visit.embeddings[ticks])
            flags.append(shown(visit, ticks, kind) & (name in visit.names))
    return np.concatenate(frames), runs(np.concatenate(flags))


def rendered(library: Library, work: Path, index: int, kind: str) -> Task:
    place, rng = site(library, work, index), np.random.default_rng([8, index])
    name, text, sensitive = place.visits[0].names[0], place.text(index, kind), is_sensitive(GROUPS[kind])
    query, (early, late) = library.text(text), np.split(place.idle, 2)
    samples = []
    for number, visit in enumerate(place.visits[:TAUGHT_VISITS] + place.others[:OTHERS_SEEN]):
        frames, ticks = compose(early, [visit], name, kind, rng)
        events = np.array(ticks, np.float32).reshape(-1, 2) * np.float32(TICK_S)
        when = f"site-{index}", 600.0 * number
        samples.append(
            Sample(f"{text}/{number}", text, query, frames, TICK_S, events, NOTHING, *when, sensitive)
        )
    videos = []
    for number in range(VIDEOS + VIDEOS // 4):
        cast = [place.others[OTHERS_SEEN + other] for other in rng.permutation(OTHERS)[:3]]
        cast += [place.visits[TAUGHT_VISITS + number % LATER_VISITS]] * (number < VIDEOS)
        frames, ticks = compose(late, cast, name, kind, rng)
        videos.append(whole(frames, query, ticks))

    def haystacks() -> Iterator[Example]:
        for visit in place.visits[TAUGHT_VISITS:]:
            cast = [place.others[OTHERS_SEEN + other] for other in rng.integers(OTHERS, size=MANY_VISITS)]
            frames, ticks = compose(late, [*cast, visit], name, kind, rng)
            yield whole(frames, query, ticks)

    return Task(GROUPS[kind], samples, videos, haystacks)


def fall_clips(footage: Path) -> tuple[list[composed.Part], list[composed.Part]]:
    """The clips that choose settings and train, and those that only score: two in five of each kind."""
    parts = [composed.labelled_clip("falls", row) for row in read_json_lines(footage / "falls/labels.jsonl")]
    kinds = [[part for part in parts if bool(part.windows) == fall] for fall in (True, False)]
    test = [part for kind in kinds for index, part in enumerate(kind) if index % 5 in (1, 3)]
    return [part for part in parts if part not in test], test


def fall_questions(
    text: str, clips: list[composed.Part], each: int = 6, among: tuple[int, int] = (3, 10)
) -> list[composed.Question]:
    """Each fall `each` times, anywhere among clips of daily activity, and as many videos with none."""
    rng, others = np.random.default_rng(9), [part for part in clips if not part.windows]
    questions = []
    for fall in [[part] for part in clips if part.windows] * each + [[]] * each:
        parts = fall + [others[index] for index in rng.integers(len(others), size=rng.integers(*among))]
        questions.append(composed.Question(text, [parts[index] for index in rng.permutation(len(parts))]))
    return questions


def falls(
    library: Library, footage: Path, text: str, train: list[composed.Part], test: list[composed.Part]
) -> Task:
    samples, sensitive = [], is_sensitive(FALL_GROUPS[text])
    for part in train:
        clip = library.example(footage, composed.Question(text, [part]))
        footing = clip.query, clip.embeddings, TICK_S, clip.spans * np.float32(clip.seconds), NOTHING
        samples.append(Sample(f"{text}/{part.vid}", text, *footing, part.vid, 0, sensitive))
    videos = [library.example(footage, question) for question in fall_questions(text, test)]

    def haystacks() -> Iterator[Example]:
        questions = fall_questions(text, test, 1, (MANY_CLIPS, MANY_CLIPS + 1))
        return (library.example(footage, question) for question in questions if question.windows)

    return Task(FALL_GROUPS[text], samples, videos, haystacks)


def tasks(library: Library, work: Path, footage: Path, split: str, sites: int | None = None) -> list[Task]:
    """For validation, each fall that trains is left out in turn, with two clips of daily activity."""
    train, test = fall_clips(footage)
    folds = [(train, test)]
    if split == "validation":
        fell, rest = [part for part in train if part.windows], [part for part in train if not part.windows]
        left_out = [[fall, *(3 * rest)[index : index + 2]] for index, fall in enumerate(fell)]
        folds = [([part for part in train if part not in out], out) for out in left_out]
    return [
        *(rendered(library, work, index, kind) for kind in GROUPS for index in SITES[split][:sites]),
        *(falls(library, footage, text, *fold) for text in FALL_GROUPS for fold in folds),
    ]
