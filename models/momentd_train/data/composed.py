"""Label files for long composed videos, cut together from short labelled clips.

Each set has two splits that share no clip or source: `fit` calibrates, and `test` only scores.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import av
import numpy as np

from momentd_train import files
from momentd_train.intervals import Span

SPLITS = ("fit", "test")
CAMERAS = Path(__file__).with_name("cameras.jsonl")
CAPTIONS = 8


@dataclass(frozen=True)
class Part:
    """The first `seconds` of a clip, and when in it the event is."""

    vid: str
    seconds: float
    windows: tuple[Span, ...] = ()


@dataclass(frozen=True)
class Question:
    query: str
    parts: list[Part]

    @property
    def windows(self) -> list[Span]:
        """In the whole composed video. Windows that touch are one."""
        windows: list[Span] = []
        at = 0.0
        for part in self.parts:
            for start, end in part.windows:
                joined = windows.pop()[0] if windows and at + start - windows[-1][1] < 0.5 else at + start
                windows.append((round(joined, 3), round(at + min(end, part.seconds), 3)))
            at += part.seconds
        return windows

    def line(self, qid: int) -> dict[str, Any]:
        """As `momentd eval` reads it."""
        clips = [[part.vid, part.seconds] for part in self.parts]
        return {"qid": qid, "query": self.query, "clips": clips, "relevant_windows": self.windows}


@cache
def _length(path: Path) -> float:
    with av.open(str(path)) as container:
        return round((container.duration or 0) / av.time_base, 2)


def whole_clip(footage: Path, vid: str, event: bool) -> Part:
    seconds = _length(footage / f"{vid}.mp4")
    return Part(vid, seconds, ((0, seconds),) if event else ())


def labelled_clip(folder: str, row: dict[str, Any]) -> Part:
    return Part(f"{folder}/{row['vid']}", row["duration"], tuple(map(tuple, row["relevant_windows"])))


def captions_of(footage: Path, split: str) -> dict[str, list[str]]:
    rows = files.read_json_lines(footage / "captioned/captions.jsonl")[SPLITS.index(split) :: 2]
    return {f"captioned/{row['vid']}": row["captions"][:CAPTIONS] for row in rows}


def _stories(footage: Path, split: str, rng: np.random.Generator) -> Iterator[Question]:
    """4 to 30 web clips. One query in two describes a clip that is not among them."""
    captions = captions_of(footage, split)
    for vid, texts in captions.items():
        for index, text in enumerate(texts):
            others = rng.permutation([other for other in captions if other != vid])
            chosen = [*others[: round(np.exp(rng.uniform(np.log(4), np.log(30))))], *[vid] * (index % 2)]
            yield Question(text, [whole_clip(footage, str(v), v == vid) for v in rng.permutation(chosen)])


def _haystack(footage: Path, split: str, rng: np.random.Generator) -> Iterator[Question]:
    """Each caption with its clip, and with that clip removed. The test searches the clips of both splits."""
    clips = [vid for known in SPLITS[: SPLITS.index(split) + 1] for vid in captions_of(footage, known)]
    for vid, texts in captions_of(footage, split).items():
        parts = [whole_clip(footage, str(other), other == vid) for other in rng.permutation(clips)]
        for text in texts:
            yield Question(text, parts)
            yield Question(text, [part for part in parts if part.vid != vid])


def _cameras(footage: Path, split: str, rng: np.random.Generator) -> Iterator[Question]:
    """Clips from one fixed camera, model-labelled, with near misses among the absent queries."""
    for camera in files.read_json_lines(CAMERAS)[SPLITS.index(split) :: 2]:
        for _ in range(3 if len(camera["clips"]) > 1 else 1):
            order: list[str] = []
            for clip in rng.permutation(camera["clips"]):
                order += [*rng.choice(camera["rest"], rng.integers(1, 4) if camera["rest"] else 0), clip]
            for query, shown in {**camera["present"], **{query: [] for query in camera["absent"]}}.items():
                yield Question(query, [whole_clip(footage, str(vid), vid in shown) for vid in order])


def _labelled(folder: str, source: Callable[[dict[str, Any]], str]) -> "Maker":
    """Videos composed from a folder's own labels, with up to three events among the clips that have none."""

    def make(footage: Path, split: str, rng: np.random.Generator) -> Iterator[Question]:
        rows = files.read_json_lines(footage / folder / "labels.jsonl")
        sources = sorted({source(row) for row in rows})[SPLITS.index(split) :: 2]
        parts = [labelled_clip(folder, row) for row in rows if source(row) in sources]
        events, others = [p for p in parts if p.windows], [p for p in parts if not p.windows]
        for index in range(40):
            chosen = [events[i] for i in rng.permutation(len(events))[: index % 4]]
            chosen += [others[i] for i in rng.integers(len(others), size=rng.integers(6, 30))]
            yield Question(rows[0]["query"], [chosen[i] for i in rng.permutation(len(chosen))])

    return make


Maker = Callable[[Path, str, np.random.Generator], Iterator[Question]]
SETS: dict[str, Maker] = {
    "stories": _stories,
    "haystack": _haystack,
    "cameras": _cameras,
    # The second and third subject share a room.
    "falls": _labelled("falls", lambda row: "a" if re.match("s[23]", row["vid"]) else "b"),
    "fights": _labelled("fights", lambda row: row["group"]),
}


def questions(footage: Path, name: str, split: str) -> list[Question]:
    return list(SETS[name](footage, split, np.random.default_rng(SPLITS.index(split))))


def write(footage: Path, out: Path) -> dict[str, int]:
    """Writes each set's test split for `momentd eval`, and gives the number of queries in each file."""
    counts = {}
    for name in SETS:
        rows = [question.line(qid) for qid, question in enumerate(questions(footage, name, "test"), 1)]
        files.write(out / f"{name}.jsonl", files.json_lines(rows))
        counts[f"{name}.jsonl"] = len(rows)
    return counts
