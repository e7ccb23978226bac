"""The chain's data. Both orders start with the count, and differ in what the captioner is shown.

Times first: count, times, and a caption for the pictures spread over each true interval.
Captions first: count, and a caption for each event's key frame, which the base head then grounds.
"""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from momentd_train.arrays import Floats, typical
from momentd_train.captioner.runtime import Captioner
from momentd_train.chain.descriptions import Description, Event, gather
from momentd_train.data import video
from momentd_train.data.footage import Footage
from momentd_train.data.labels import Label
from momentd_train.data.video import Frame

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DescribedVideo:
    """Footage with its true events, which are in ticks."""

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
        return first + typical(self.embeddings[first : max(round(end), first + 1)])


def _video(footage: Footage, description: Description) -> DescribedVideo:
    composed, events = footage.compose(description.clips), []
    for event in description.events:
        ((start, end),) = composed.ticks([(event.start, event.end)]).tolist()
        if start < end:
            events.append(Event(start, end, event.captions))
        else:
            log.warning("%s: the event at %g s covers no footage; left out", description.name, event.start)
    return DescribedVideo(composed.embeddings, composed.frames, events)


def read(footage: Footage, labels: list[Label]) -> list[DescribedVideo]:
    descriptions = gather(labels)
    footage.require(labels)
    videos = [_video(footage, description) for description in tqdm(descriptions, "Videos", disable=None)]
    if not any(described.events for described in videos):
        raise ValueError("the labels have no event within their footage")
    return videos


@dataclass(frozen=True)
class Shown:
    """What a caption step is shown, and the true captions."""

    frames: tuple[Frame, ...]
    captions: tuple[str, ...]


def caption_steps(videos: list[DescribedVideo], per_event: int, most_pictures: int, seed: int) -> list[Shown]:
    """The caption steps of both orders, as many as fit. No captions come twice before all have come once."""
    steps = list(
        dict.fromkeys(
            Shown(frames, event.captions)
            for described in videos
            for event in described.events
            for frames in (
                described.spread(event.start, event.end, per_event),
                (described.frames[described.key_tick(event.start, event.end)],),
            )
        )
    )
    turns: Counter[tuple[str, ...]] = Counter()
    ranked = []
    for place, index in enumerate(np.random.default_rng(seed).permutation(len(steps))):
        turns[steps[index].captions] += 1
        ranked.append((turns[steps[index].captions], place, steps[index]))
    return [step for *_, step in sorted(ranked)[: max(1, most_pictures // per_event)]]


def features(captioner: Captioner, frames: Iterable[Frame]) -> dict[Frame, Floats]:
    wanted = dict.fromkeys(frames)
    shown = tqdm(video.pictures(wanted), "Pictures", len(wanted), disable=None)
    return {frame: captioner.features(picture) for frame, picture in shown}
