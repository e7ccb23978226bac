"""Descriptions of videos, which list their events: the true ones from labels, and `momentd describe`'s."""

from dataclasses import dataclass
from pathlib import Path

from momentd_train import files, parsing
from momentd_train.data.labels import Clip, Label, by_footage


@dataclass(frozen=True, order=True)
class Event:
    start: float
    end: float
    captions: tuple[str, ...]  # a prediction has one


@dataclass(frozen=True)
class Description:
    name: str  # its video's, or for joined clips its first label's qid
    clips: list[Clip]
    events: list[Event]  # in seconds, in time order


def gather(labels: list[Label]) -> list[Description]:
    """One for each video. Labels of the same window are one event's captions."""
    descriptions = []
    for own in by_footage(labels):
        captions: dict[tuple[float, float], list[str]] = {}
        for label in own:
            if label.windows and not label.query.strip():
                raise ValueError(f"qid {label.qid} has an empty caption")
            for start, end in label.windows:
                captions.setdefault((start, end), []).append(label.query)
        events = sorted(Event(*window, tuple(dict.fromkeys(texts))) for window, texts in captions.items())
        vid, seconds = own[0].clips[0]
        name = vid if seconds is None else own[0].qid
        descriptions.append(Description(name, own[0].clips, events))
    return descriptions


class _Event(parsing.Message):
    start_s: float
    end_s: float
    caption: str | None = None


class _Described(parsing.Message):
    events: list[_Event]
    status: str = "ok"
    truncated: bool = False


def _described(path: Path) -> list[Event]:
    text, events = files.read_text(path), []
    try:
        described = parsing.parse(_Described, text)
        if described.status == "error":
            raise ValueError("it is an error, and not a description")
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


def predictions(path: Path, descriptions: list[Description]) -> list[list[Event]]:
    """From a folder with a NAME.json for each description, or from the one description's file."""
    if path.is_dir():
        return [_described(path / f"{description.name}.json") for description in descriptions]
    if path.exists() and len(descriptions) > 1:
        raise ValueError(
            f"the labels cover {len(descriptions)} videos, so name a folder with a VID.json for each"
        )
    return [_described(path)]
