"""Measures curation on labels of which some were shifted on purpose. See docs/figures.md."""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import adapter_data
import adapter_study
import curation_data as data
import numpy as np
from adapter_data import BASE
from curation_data import Case, Set

from momentd_train import bundles
from momentd_train.adapter.model import Model
from momentd_train.adapter.settings import Settings
from momentd_train.captioner import runtime
from momentd_train.curation import folder
from momentd_train.curation.agreement import Teachers, stands
from momentd_train.curation.caption_teacher import CaptionTeacher
from momentd_train.curation.grounding_teacher import GroundingTeacher
from momentd_train.data.example import Example
from momentd_train.data.footage import Footage
from momentd_train.data.labels import Label
from momentd_train.data.library import Library
from momentd_train.events import files as event_files
from momentd_train.intervals import iou, nearest
from momentd_train.optimise import use_one_thread

RULES: dict[str, Callable[[tuple[float, float]], bool]] = {
    "curation's": stands,
    "both reach 0.4": lambda fits: min(fits) >= 0.4,
    "the first reaches 0.5": lambda fits: fits[0] >= 0.5,
    "the second reaches 0.5": lambda fits: fits[1] >= 0.5,
}
RESAMPLES, RIGHT_IOU = 2000, 0.5
Row = dict[str, object]
# Each value, with the event that it is about and the seed of its run.
Values = list[tuple[float, str, int]]


def interval(values: Values) -> list[float] | None:
    """In percent: the mean, and a 95% interval from drawing both the events and the seeds again."""
    if not values:
        return None
    rng, numbers = np.random.default_rng(0), np.array([value for value, *_ in values])
    weights = np.ones((RESAMPLES, len(values)))
    for column in list(zip(*values, strict=True))[1:]:
        kinds, own = np.unique(column, return_inverse=True)
        weights *= rng.multinomial(len(kinds), np.full(len(kinds), 1 / len(kinds)), RESAMPLES)[:, own]
    weights = weights[weights.any(1)]
    ends = np.percentile(weights @ numbers / weights.sum(1), [2.5, 97.5])
    return [round(100 * float(figure), 1) for figure in (numbers.mean(), *ends)]


@dataclass
class Study:
    footage: Path
    work: Path
    split: str
    seeds: range
    only: str

    def __post_init__(self) -> None:
        self.library, self.teacher = Library(self.work), CaptionTeacher(runtime.DEFAULT, self.work)

    def sets(self) -> Iterator[tuple[str, Set]]:
        makers: dict[str, Callable[[], Set]] = {
            "stories": lambda: data.stories(self.footage, self.split),
            "falls": lambda: data.falls(self.footage, self.split),
            "rendered": lambda: data.rendered(self.work, self.split),
        }
        if self.split == "test":
            makers["fixed-camera"] = lambda: data.fixed_camera(self.footage)
        return ((name, make()) for name, make in makers.items() if self.only in name)

    def curator(self, videos: Path) -> folder.Curator:
        teachers = Teachers(GroundingTeacher(bundles.read_base(BASE), self.library), self.teacher)
        return folder.Curator(teachers, Footage(videos, None, self.library))

    def _trials(self, cases: list[Case]) -> list[tuple[Label, Case, int, bool]]:
        """Each seed's labels, and whether each is shifted. Those that are not are the same in every seed."""
        trials = []
        for seed in self.seeds:
            moved = data.spoil(cases, seed)
            labels = {index: replace(label, qid=f"{label.qid}/{seed}") for index, label in moved.items()}
            trials += [(labels.get(at, case.label), case, seed, at in moved) for at, case in enumerate(cases)]
        return trials

    def rules(self) -> Iterator[Row]:
        """The percentages that other rules would remove and keep."""
        for name, own in self.sets():
            curator, trials = self.curator(own.videos), self._trials(own.cases)
            view = cache(lambda clips, c=curator: folder.view(c.teachers, c.footage, list(clips)))
            fits = {}
            for qid, label in {label.qid: label for label, *_ in trials}.items():
                composed, comparison = view(tuple(label.clips))
                fits[qid] = comparison.fits(label.query, tuple(composed.ticks(label.windows)[0].tolist()))
            shifted = np.array([trial[3] for trial in trials])
            for rule, judge in RULES.items():
                kept = np.array([judge(fits[label.qid]) for label, *_ in trials])
                shares = {"shifted_removed": ~kept[shifted], "good_kept": kept[~shifted]}
                yield {"set": name, "rule": rule} | {key: round(100 * v.mean()) for key, v in shares.items()}

    def filter(self) -> Iterator[Row]:
        """A removed label is repaired if the proposal has its text, and fits the true window."""
        pooled: dict[str, Values] = defaultdict(list)
        for name, own in self.sets():
            curator, trials = self.curator(own.videos), self._trials(own.cases)
            curator.filter(list({label.qid: label for label, *_ in trials}.values()))
            removed = {line["qid"]: line["proposal"] for line in curator.removed}
            columns: dict[str, Values] = defaultdict(list)
            for label, case, seed, shifted in trials:
                about, better = (case.event, seed), removed.get(label.qid)
                if not shifted:
                    columns["good_kept"].append((label.qid not in removed, *about))
                    continue
                columns["shifted_removed"].append((label.qid in removed, *about))
                if label.qid in removed:
                    fit = (
                        better
                        and better["query"] == label.query
                        and iou(better["window"], *case.label.windows)
                    )
                    columns["repaired"].append(((fit or 0) >= RIGHT_IOU, *about))
            sizes = {"labels": len(own.cases), "events": len({case.event for case in own.cases})}
            yield {"set": name, **sizes, **{key: interval(values) for key, values in columns.items()}}
            for key, values in columns.items():
                pooled[key] += values
        yield {"set": "all", **{key: interval(values) for key, values in pooled.items()}}

    def _refreshed(self, labels: list[Label], footage: Footage, seed: int) -> Model:
        """The model that a device has afterwards: the base, unless the adapter is promoted."""
        samples = [
            replace(sample, time_sensitive=label.query == data.FALL)
            for label in labels
            for sample in footage.samples(label)
        ]
        return adapter_study.refreshed(samples, Settings(seed=seed, device="cpu"))

    def refresh(self) -> Iterator[Row]:
        """Trains on the fit split's falls, and scores on the test split's."""
        own, clips = data.falls(self.footage, "fit"), data.fall_clips(self.footage, "test")
        videos = [
            (
                next((p.vid for p in each.parts if p.windows), str(at)),
                self.library.example(self.footage, each),
            )
            for at, each in enumerate(adapter_data.fall_questions(data.FALL, clips))
        ]
        scores: dict[str, dict[str, Values]] = defaultdict(lambda: defaultdict(list))
        for seed in self.seeds:
            curator, clean = self.curator(own.videos), [case.label for case in own.cases]
            noisy = list((dict(enumerate(clean)) | data.spoil(own.cases, seed)).values())
            curator.filter(noisy)
            arms = {"base": [], "clean": clean, "noisy": noisy, "curated": curator.kept}
            for arm, labels in arms.items():
                model = self._refreshed(labels, curator.footage, seed)
                _measure(model, videos, seed, scores[arm])
                yield {"seed": seed, "arm": arm, "labels": len(labels), "promoted": bool(model.skills)}
        yield from _compared(scores, [("curated", "base"), ("curated", "noisy"), ("curated", "clean")])

    def new(self) -> Iterator[Row]:
        """A camera with no labels: what curation makes of its video, and what a refresh makes of that."""
        scores: dict[str, dict[str, Values]] = defaultdict(lambda: defaultdict(list))
        for index in data.SITES[self.split]:
            truth = {case.label.windows[0]: case.label.query for case in data.film(self.work, index)}
            curator = self.curator(self.work / "cameras")
            curator.discover(event_files.load(runtime.DEFAULT), [f"camera-{index}"], len(truth) * 10, [])
            shown: dict[str, Counter[str]] = defaultdict(Counter)
            for label in curator.made:
                for visit, fit in (nearest(list(truth), window) for window in label.windows):
                    shown[label.query][truth[visit] if visit and fit >= RIGHT_IOU else "no visit"] += 1
            yield {
                "camera": index,
                "visits": Counter(truth.values()),
                "events": curator.examined,
                "new": shown,
            }
            if not shown:
                continue
            # The text with most samples is scored as a name for the camera's usual visitor.
            text = max(shown, key=lambda text: shown[text].total())
            later = adapter_data.rendered(self.library, self.work, index, "word").videos
            videos = [
                (
                    f"{index}:{at % adapter_data.LATER_VISITS}",
                    replace(each, query=self.library.text(text)),
                )
                for at, each in enumerate(later)
            ]
            for seed in self.seeds:
                for arm, labels in {"base": [], "curated": curator.made}.items():
                    model = self._refreshed(labels, curator.footage, seed)
                    _measure(model, videos, seed, scores[arm])
                yield {"camera": index, "seed": seed, "text": text, "learned": list(model.skills)}
        yield from _compared(scores, [("curated", "base")])


def _measure(model: Model, videos: list[tuple[str, Example]], seed: int, into: dict[str, Values]) -> None:
    for event, example in videos:
        columns: adapter_study.Columns = defaultdict(list)
        adapter_study.measure(model, [example], columns)
        for key, (value,) in columns.items():
            into[key].append((float(value), event, seed))


def _compared(scores: dict[str, dict[str, Values]], pairs: list[tuple[str, str]]) -> Iterator[Row]:
    for arm, columns in scores.items():
        yield {"arm": arm, **{key: interval(values) for key, values in columns.items()}}
    for ours, theirs in pairs:
        gains = {
            key: [(a[0] - b[0], a[1], a[2]) for a, b in zip(values, scores[theirs][key], strict=True)]
            for key, values in scores[ours].items()
        }
        yield {"arm": f"{ours} - {theirs}", **{key: interval(values) for key, values in gains.items()}}


PARTS = {part.__name__: part for part in (Study.rules, Study.filter, Study.refresh, Study.new)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("footage", type=Path, help="the folder that holds captioned, falls and fixed-camera")
    parser.add_argument("--split", choices=data.SITES, default="test")
    parser.add_argument("--seeds", type=int, default=5, help="of the shift, and of training")
    parser.add_argument("--set", default="", help="only the sets whose name holds this")
    parser.add_argument("--work", type=Path, default=BASE.with_name("work"), help="caches slow steps")
    arguments = parser.parse_args()
    for name in ("captioned/captions.jsonl", "falls/labels.jsonl", "fixed-camera/labels.jsonl"):
        if not (arguments.footage / name).is_file():
            parser.error(f"{arguments.footage} does not hold {name}")
    use_one_thread()
    study = Study(arguments.footage, arguments.work, arguments.split, range(arguments.seeds), arguments.set)
    for row in PARTS[arguments.part](study):
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
