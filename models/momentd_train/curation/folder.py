"""Curates a folder of videos, and their labels if there are any."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from momentd_train import files
from momentd_train.adapter.pieces import word_of
from momentd_train.arrays import Floats
from momentd_train.curation import agreement, report, segments
from momentd_train.curation.agreement import Comparison, Match, Objection, Teachers
from momentd_train.curation.excerpt import Excerpt
from momentd_train.data import video
from momentd_train.data.footage import ComposedVideo, Footage, Unusable
from momentd_train.data.labels import Clip, Label, by_footage
from momentd_train.events import decode
from momentd_train.events.head import EventHead
from momentd_train.intervals import Span, joined
from momentd_train.workstation.training import Report

log = logging.getLogger(__name__)
LABELS, REMOVED, REPORT = "labels.jsonl", "removed.jsonl", "report.json"
Line = dict[str, Any]


@lru_cache(256)
def _looks(path: Path) -> Floats:
    return np.stack([segments.look(picture) for picture in video.sample(path)])


def view(teachers: Teachers, footage: Footage, clips: Sequence[Clip]) -> tuple[ComposedVideo, Comparison]:
    """The teachers are not told where clips are joined."""
    composed = footage.compose(clips)
    looks = np.stack([_looks(path)[tick] for path, tick in composed.frames])
    return composed, Comparison(teachers, Excerpt(composed.embeddings, looks, composed.frames))


def _line(label: Label) -> Line:
    """With whatever other fields it had."""
    line = json.loads(label.line) if label.line else {"qid": label.qid, "query": label.query}
    line |= {} if label.line else {"vid": label.clips[0][0]}
    line |= {"relevant_windows": label.windows}
    line |= {"unsure_windows": label.unsure} if label.unsure else {}
    return line | ({"labelled_by": "model"} if label.model_labelled else {})


def _removal(label: Label, objection: Objection, composed: ComposedVideo | None) -> Line:
    proposal = None
    if composed and (better := objection.proposal):
        proposal = {"query": better.text, "window": composed.seconds([better.span])[0]}
    facts = {"reason": objection.reason, "agreement": round(objection.agreement, 2), "proposal": proposal}
    return _line(label) | facts


@dataclass
class Curator:
    teachers: Teachers
    footage: Footage
    kept: list[Label] = field(default_factory=list)
    removed: list[Line] = field(default_factory=list)
    made: list[Label] = field(default_factory=list)
    examined: int = 0
    left_out: dict[str, str] = field(default_factory=dict)

    def _check(self, label: Label, composed: ComposedVideo, comparison: Comparison) -> None:
        self.footage.query(label)
        composed.events(label)
        if not label.windows:
            unsure = [(start, end) for start, end in composed.ticks(label.unsure).tolist()]
            if objection := comparison.check_absence(label.query, unsure):
                self.removed.append(_removal(label, objection, composed))
            else:
                self.kept.append(label)
            return
        windows, doubted = [], []
        for window, (start, end) in zip(label.windows, composed.ticks(label.windows).tolist(), strict=True):
            empty = Objection("it covers none of the footage", 0.0, None)
            if objection := comparison.check(label.query, (start, end)) if start < end else empty:
                self.removed.append(_removal(replace(label, windows=[window]), objection, composed))
                proposed = [objection.proposal.span] if objection.proposal else []
                doubted += [window, *composed.seconds(proposed)]
            else:
                windows.append(window)
        # What is left of a line must not say that the event is absent where a window was taken out.
        if windows:
            self.kept.append(replace(label, windows=windows, unsure=joined(label.unsure + doubted)))

    def filter(self, labels: list[Label]) -> None:
        for own in tqdm(by_footage(labels), "labelled videos", disable=None):
            composed, comparison = view(self.teachers, self.footage, own[0].clips)
            spans = composed.ticks([window for label in own for window in label.windows]).tolist()
            comparison.captioned.prepare(
                [comparison.excerpt.around((start, end)) for start, end in spans if start < end]
            )
            for label in own:
                try:
                    self._check(label, composed, comparison)
                except Unusable as error:
                    self.removed.append(_removal(label, Objection(str(error), 0.0, None), None))
        order = {label.qid: index for index, label in enumerate(labels)}
        self.kept.sort(key=lambda label: order[label.qid])

    def discover(self, head: EventHead, vids: list[str], limit: int, given: list[Label]) -> None:
        """No new label takes the place of an operator's among the `given`, even of one that was removed."""
        seen: dict[str, tuple[ComposedVideo, dict[Span, Match | None]]] = {}
        for vid in tqdm(vids, "videos", disable=None):
            if self.examined >= limit:
                break
            try:
                composed, comparison = view(self.teachers, self.footage, [(vid, None)])
            except ValueError as error:
                log.warning("%s is left out: %s", vid, error)
                self.left_out[vid] = str(error)
                continue
            spans: list[Span] = [*decode.describe(head, composed.embeddings)]
            chosen = spans[: limit - self.examined]
            self.examined += len(chosen)
            events: dict[Span, Match | None] = dict.fromkeys(spans)
            seen[vid] = replace(composed, embeddings=composed.embeddings[:0]), events
            events.update(comparison.matches(chosen))
        matched = [(vid, span, m) for vid, (_, events) in seen.items() for span, m in events.items() if m]
        texts = agreement.choose([match for *_, match in matched], {label.query for label in self.kept})
        marked: dict[tuple[str, str], list[Span]] = defaultdict(list)
        for (vid, span, _), text in zip(matched, texts, strict=True):
            marked[vid, text].append(span)
        # A line speaks for its whole video.
        lines = [*self.kept, *(label for label in given if not label.model_labelled)]
        spoken = {(self.footage.find(vid), word_of(line.query)) for line in lines for vid, _ in line.clips}
        for (vid, text), own in marked.items():
            if (self.footage.find(vid), word_of(text)) not in spoken:
                composed, events = seen[vid]
                qid = f"model-{files.sha256(repr((vid, text)).encode())[:12]}"
                windows, unsure = map(composed.seconds, (own, agreement.doubts(text, events, own)))
                self.made.append(Label(qid, text, [(vid, None)], windows, None, unsure, model_labelled=True))


def run(
    teachers: Teachers, head: EventHead, footage: Footage, labels: list[Label], out: Path, limit: int
) -> Report:
    footage.require(labels)
    if not (vids := footage.names()) and not labels:
        raise ValueError(f"there is no video in {footage.folder}")
    out.mkdir(parents=True, exist_ok=True)
    curator = Curator(teachers, footage)
    curator.filter(labels)
    curator.discover(head, vids, limit, labels)
    files.write(out / REMOVED, files.json_lines(curator.removed))
    files.write(out / LABELS, files.json_lines(map(_line, curator.kept + curator.made)))
    tally = report.Tally(
        kept=sum(len(label.windows) or 1 for label in curator.kept),
        disputed=len(curator.removed),
        events=curator.examined,
        left_out=curator.left_out,
    )
    for label in curator.made:
        tally.texts[label.query] += len(label.windows)
    return report.write(out / REPORT, teachers, tally)
