"""Labels gathered into timelines, and `momentd describe`'s answers for them."""

from dataclasses import dataclass
from pathlib import Path

from momentd_train.workstation import files, wire
from momentd_train.workstation.labels import Label


@dataclass(frozen=True, order=True)
class Event:
    start: float
    end: float
    captions: tuple[str, ...]  # a prediction has one


@dataclass(frozen=True)
class Timeline:
    name: str  # its video's, or for joined clips its first label's qid
    clips: list[tuple[str, float | None]]  # as a label names them
    events: list[Event]  # in seconds, in time order


def gather(labels: list[Label]) -> list[Timeline]:
    """Labels of the same footage make a timeline, and those of the same window are one event's captions."""
    groups: dict[tuple[tuple[str, float | None], ...], list[Label]] = {}
    for label in labels:
        groups.setdefault(tuple(label.clips), []).append(label)
    timelines = []
    for ((vid, seconds), *_), own in groups.items():
        captions: dict[tuple[float, float], list[str]] = {}
        for label in own:
            if label.windows and not label.query.strip():
                raise ValueError(f"qid {label.qid} has an empty caption")
            for start, end in label.windows:
                captions.setdefault((start, end), []).append(label.query)
        events = sorted(Event(*window, tuple(dict.fromkeys(texts))) for window, texts in captions.items())
        name = vid if seconds is None else own[0].qid
        timelines.append(Timeline(name, own[0].clips, events))
    return timelines


class _Event(wire.Message):
    start_s: float
    end_s: float
    caption: str | None = None


class _Described(wire.Message):
    events: list[_Event]
    status: str = "ok"
    truncated: bool = False


def _described(path: Path) -> list[Event]:
    text, events = files.read_text(path), []
    try:
        described = wire.parse(_Described, text)
        if described.status == "error":
            raise ValueError("it is an error, and not a timeline")
        if described.truncated:
            raise ValueError("it lacks the earlier events: raise describe's --limit")
        for number, event in enumerate(described.events, 1):
            if event.end_s < event.start_s:
                raise ValueError(f"event {number} ends before it starts")
            if event.caption is None:
                raise ValueError(f"event {number} has no caption")
            events.append(Event(event.start_s, event.end_s, (event.caption,)))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return sorted(events)


def predictions(path: Path, timelines: list[Timeline]) -> list[list[Event]]:
    """From a folder with a NAME.json for each timeline, or from the one timeline's file."""
    if path.is_dir():
        return [_described(path / f"{timeline.name}.json") for timeline in timelines]
    if path.exists() and len(timelines) > 1:
        raise ValueError(
            f"the labels cover {len(timelines)} videos, so name a folder with a VID.json for each"
        )
    return [_described(path)]
