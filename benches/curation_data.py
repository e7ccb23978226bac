"""The curation study's labels. Each has one window, and the splits share no footage."""

from dataclasses import dataclass, replace
from pathlib import Path

import adapter_data
import numpy as np

from momentd_train.arrays import runs
from momentd_train.data import composed
from momentd_train.data.composed import Part, Question
from momentd_train.data.composer import VISIBLE_ENOUGH
from momentd_train.data.corpus import Visit
from momentd_train.data.labels import Label
from momentd_train.data.video import TICK_S
from momentd_train.files import read_json_lines
from momentd_train.intervals import Span

SHIFTED_SHARE, SHIFTED_IOU = 0.3, (0.1, 0.4)
# The first clips of each composed split, and the first captions of each.
CLIPS, CAPTIONS = {"fit": 14, "test": 24}, 5
FALL, FALL_VIDEOS = "a person falls down", 4
SITES = {"fit": (0,), "test": (2, 3)}
# Which of a camera's pictures of the empty scene are about as bright as its visits.
IDLE = (2, 3, 8, 9)
Rng = np.random.Generator


@dataclass(frozen=True)
class Case:
    label: Label
    seconds: float  # of its footage
    event: str  # labels of one event are not independent


@dataclass(frozen=True)
class Set:
    videos: Path
    cases: list[Case]


def _composed(footage: Path, questions: list[Question]) -> Set:
    return Set(
        footage,
        [
            Case(
                Label(str(qid), each.query, [(part.vid, part.seconds) for part in each.parts], each.windows),
                sum(part.seconds for part in each.parts),
                next(part.vid for part in each.parts if part.windows),
            )
            for qid, each in enumerate(questions)
        ],
    )


def stories(footage: Path, split: str) -> Set:
    """The clips in a row. Each caption is a label for its clip."""
    captions = dict(list(composed.captions_of(footage, split).items())[: CLIPS[split]])
    questions = [
        Question(text, [composed.whole_clip(footage, other, other == vid) for other in captions])
        for vid, texts in captions.items()
        for text in texts[:CAPTIONS]
    ]
    return _composed(footage, questions)


def fall_clips(footage: Path, split: str) -> list[Part]:
    return adapter_data.fall_clips(footage)[composed.SPLITS.index(split)]


def falls(footage: Path, split: str) -> Set:
    """Each fall, several times, among 3 or 4 clips of daily activity."""
    questions = adapter_data.fall_questions(FALL, fall_clips(footage, split), FALL_VIDEOS, (3, 5))
    return _composed(footage, [question for question in questions if question.windows])


def film(work: Path, index: int) -> list[Case]:
    """Writes the visits that the adapter study learns from as one video, and labels each."""
    idle, visits, others = adapter_data.film(work, index)
    cast = visits[: adapter_data.TAUGHT_VISITS] + others[: adapter_data.OTHERS_SEEN]
    rng, vid, pictures, labels = np.random.default_rng([13, index]), f"camera-{index}", [], []

    def pause() -> None:
        pictures.extend([idle[rng.choice(IDLE)]] * rng.integers(10, adapter_data.LONGEST_PAUSE))

    pause()
    for number in rng.permutation(len(cast)):
        names, shots = cast[number]
        phases, visible = np.array([s.phase for s in shots]), np.array([s.visible for s in shots], np.float32)
        ticks = adapter_data.paced(Visit(names, adapter_data.NOTHING, phases, visible), rng)
        # A tick is centred on its frame.
        start, end = (
            np.ravel(runs(visible[ticks] >= VISIBLE_ENOUGH))[[0, -1]] + len(pictures) - 0.5
        ) * TICK_S
        labels.append(Label(f"{vid}:{number}", names[0], [(vid, None)], [(float(start), float(end))]))
        pictures += [shots[tick].image for tick in ticks]
        pause()
    (work / "cameras").mkdir(exist_ok=True)
    # Lossless, so that a repeated picture is encoded once.
    adapter_data.write_video(work / f"cameras/{vid}.mp4", pictures, qp="0", threads="1")
    return [Case(label, (len(pictures) - 0.5) * TICK_S, label.qid) for label in labels]


def rendered(work: Path, split: str) -> Set:
    return Set(work / "cameras", [case for index in SITES[split] for case in film(work, index)])


def fixed_camera(footage: Path) -> Set:
    """Each window of each query."""
    rows = read_json_lines(footage / "fixed-camera/labels.jsonl")
    cases = [
        Case(
            Label(f"{row['qid']}:{start}", row["query"], [(row["vid"], None)], [(start, end)]),
            row["duration"],
            f"{row['vid']}:{start // 2}",
        )
        for row in rows
        for start, end in row["relevant_windows"]
    ]
    return Set(footage / "fixed-camera", cases)


def shifted(case: Case, rng: Rng) -> Label:
    """Moved whole, to either side, until its IoU is one drawn evenly. It stays within the footage."""
    ((start, end),) = case.label.windows
    for _ in range(1000):
        fit = rng.uniform(*SHIFTED_IOU)
        by = float(rng.choice([-1, 1])) * (end - start) * (1 - fit) / (1 + fit)
        moved: Span = start + by, end + by
        if moved[0] >= 0 and moved[1] <= case.seconds:
            return replace(case.label, windows=[moved])
    raise ValueError(f"label {case.label.qid} has no room to move")


def spoil(cases: list[Case], seed: int) -> dict[int, Label]:
    """The labels that this seed shifts, by their place."""
    rng = np.random.default_rng([12, seed])
    chosen = rng.permutation(len(cases))[: round(SHIFTED_SHARE * len(cases))]
    return {int(index): shifted(cases[index], rng) for index in chosen}
