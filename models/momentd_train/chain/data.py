"""The chain's data. Both orders start with the count, and differ in what the captioner is shown.

Times first: count, times, and a caption for the pictures spread over each true interval.
Captions first: count, and a caption for each event's key frame, which the base head then grounds.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from momentd_train.arrays import Floats
from momentd_train.captioner.runtime import Captioner
from momentd_train.chain.timelines import Event, Timeline
from momentd_train.data import video
from momentd_train.workstation.footage import Footage

log = logging.getLogger(__name__)
Frame = tuple[Path, int]  # a video, and a tick of it


@dataclass(frozen=True)
class Story:
    """A timeline with its footage. Its events are in ticks."""

    embeddings: Floats
    frames: list[Frame]
    events: list[Event]

    def spread(self, start: float, end: float, count: int) -> tuple[Frame, ...]:
        """The frames in the middle of `count` equal parts of an interval, without repeats."""
        ticks = (int(start + (part + 0.5) / count * (end - start)) for part in range(count))
        return tuple(dict.fromkeys(self.frames[min(tick, len(self.frames) - 1)] for tick in ticks))

    def key_tick(self, start: float, end: float) -> int:
        """The tick of an interval that is most like the rest."""
        first = min(round(start), len(self.frames) - 1)
        own = self.embeddings[first : max(round(end), first + 1)]
        return first + int((own @ own.mean(0)).argmax())


class Stories(Footage):
    """A folder of videos, read as stories."""

    def story(self, timeline: Timeline) -> Story:
        reel = self.timeline(timeline.clips)
        paths = [self.find(vid) for vid, _ in timeline.clips]
        frames = [(path, tick) for path, rows in zip(paths, reel.rows, strict=True) for tick in rows.tolist()]
        events = []
        for event in timeline.events:
            ((start, end),) = reel.ticks([(event.start, event.end)]).tolist()
            if start < end:
                events.append(Event(start, end, event.captions))
            else:
                log.warning("%s: the event at %g s covers no footage; left out", timeline.name, event.start)
        return Story(reel.embeddings, frames, events)

    def read(self, timelines: list[Timeline]) -> list[Story]:
        for timeline in timelines:
            for vid, _ in timeline.clips:
                self.find(vid)  # fails now, not after hours of encoding
        stories = [self.story(timeline) for timeline in tqdm(timelines, "Timelines", disable=None)]
        if not any(story.events for story in stories):
            raise ValueError("the labels have no event within their footage")
        return stories


@dataclass(frozen=True)
class Shown:
    """What a caption step is shown, and the true captions."""

    frames: tuple[Frame, ...]
    captions: tuple[str, ...]


def caption_steps(stories: list[Story], per_event: int, most_pictures: int, seed: int) -> list[Shown]:
    """The caption steps of both orders, as many as fit. No captions come twice before all have come once."""
    steps = list(
        dict.fromkeys(
            Shown(frames, event.captions)
            for story in stories
            for event in story.events
            for frames in (
                story.spread(event.start, event.end, per_event),
                (story.frames[story.key_tick(event.start, event.end)],),
            )
        )
    )
    turns: Counter[tuple[str, ...]] = Counter()
    ranked = []
    for place, index in enumerate(np.random.default_rng(seed).permutation(len(steps))):
        turns[steps[index].captions] += 1
        ranked.append((turns[steps[index].captions], place, steps[index]))
    return [step for *_, step in sorted(ranked)[: max(1, most_pictures // per_event)]]


def pictures(frames: Iterable[Frame]) -> Iterator[tuple[Frame, Image.Image]]:
    """Decodes each video once."""
    wanted: dict[Path, set[int]] = {}
    for path, tick in frames:
        wanted.setdefault(path, set()).add(tick)
    for path, ticks in wanted.items():
        for tick, picture in enumerate(islice(video.sample(path), max(ticks) + 1)):
            if tick in ticks:
                yield (path, tick), picture


def features(captioner: Captioner, frames: Iterable[Frame]) -> dict[Frame, Floats]:
    wanted = dict.fromkeys(frames)
    shown = tqdm(pictures(wanted), "Pictures", len(wanted), disable=None)
    return {frame: captioner.features(picture) for frame, picture in shown}
