"""Measures VidChain on timelines of clips that it never trained on. docs/figures.md has the figures."""

import argparse
import copy
import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from adapter_data import BASE
from torch import Tensor
from tqdm import tqdm

from momentd_train import search
from momentd_train.bundle import checkpoint
from momentd_train.captioner import export
from momentd_train.captioner.lora import Writer
from momentd_train.captioner.runtime import DEFAULT, Captioner
from momentd_train.chain import captions, data, metrics, timelines, times
from momentd_train.chain.data import Frame, Stories, Story
from momentd_train.chain.settings import Settings
from momentd_train.chain.timelines import Event
from momentd_train.data import composed
from momentd_train.data.cache import cached
from momentd_train.data.library import Library
from momentd_train.data.video import TICK_S
from momentd_train.events import decode
from momentd_train.events import files as event_files
from momentd_train.events.head import EventHead, Events
from momentd_train.site.model import Model
from momentd_train.timeple.head import Grounding
from momentd_train.workstation import bundles
from momentd_train.workstation.labels import Label

SETTINGS = Settings(pictures=54)
# Of the composed `fit` split, the first clips train and the rest chose the settings.
TRAIN_CLIPS, TEST_CLIPS = 54, 50
CLIPS = (3, 8)  # in a timeline
TICKS = (6, 21)  # of a clip. All last about 11 s, so left whole they would be equal segments.
TRAIN_ROUNDS, TIMES_ROUNDS = 30, 20
THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
RESAMPLES = 10_000
Span = tuple[float, float]
Finder = Callable[[Story], list[Span]]
Clips = dict[str, list[str]]


def splits(footage: Path) -> dict[str, Clips]:
    rows = composed._lines(footage / "captioned/captions.jsonl")
    fit, test = ([(f"captioned/{row['vid']}", row["captions"]) for row in rows[half::2]] for half in (0, 1))
    parts = {"train": fit[:TRAIN_CLIPS], "validation": fit[TRAIN_CLIPS:], "test": test[:TEST_CLIPS]}
    return {name: dict(part) for name, part in parts.items()}


def compose(clips: Clips, rounds: int, seed: int) -> list[Label]:
    """Each round deals every clip into one timeline. A clip's first seconds are an event."""
    rng, made = np.random.default_rng(seed), list[Label]()
    for _ in range(rounds):
        left = rng.permutation(list(clips)).tolist()
        while left:
            count = int(rng.integers(*CLIPS))
            count = count if len(left) - count >= CLIPS[0] else len(left)
            chosen, left = left[:count], left[count:]
            seconds = (rng.integers(*TICKS, count) * TICK_S).tolist()
            parts = list(zip(chosen, seconds, strict=True))
            for vid, window in zip(chosen, pairwise(np.cumsum([0, *seconds]).tolist()), strict=True):
                for text in clips[vid]:
                    made.append(Label(str(len(made)), text, parts, [window]))
    return made


def read(folder: Stories, made: list[Label]) -> list[Story]:
    return folder.read(timelines.gather(made))


class OneStep(EventHead):
    """The same head with no count step: it gives every mode whose confidence reaches a threshold."""

    threshold = 0.5

    def forward(
        self, embeddings: Tensor, scene: Tensor, anchors: Tensor, count: Tensor | None = None
    ) -> Events:
        out = super().forward(embeddings, scene, anchors, count)
        counts = torch.zeros_like(out.counts)
        if count is None:
            grid = Grounding(out.logits, out.offsets, out.inside, torch.tensor([20.0]))
            found = search.decode(grid, anchors, self.codec.alpha)
            counts[0, sum(mode.confidence >= self.threshold for mode in found)] = 1
        return out._replace(counts=counts)


def finder(head: EventHead) -> Finder:
    return lambda story: [(event.start, event.end) for event in decode.describe(head, story.embeddings)]


def equal(count: Callable[[Story], int]) -> Finder:
    return lambda story: list(pairwise(np.linspace(0, len(story.frames), count(story) + 1).tolist()))


def time_scores(find: Finder, stories: list[Story]) -> dict[str, float]:
    pairs = [(find(story), [(event.start, event.end) for event in story.events]) for story in stories]
    return {
        "iou": round(100 * fmean(metrics.ordered_f(metrics.ious(*pair)) for pair in pairs), 1),
        "count_right": round(100 * fmean(len(found) == len(true) for found, true in pairs), 1),
    }


def train_heads(stories: list[Story], settings: Settings) -> tuple[EventHead, EventHead, OneStep, int]:
    """After SFT, after M-DPO, and without the count; and M-DPO's pairs."""
    sft = event_files.load(DEFAULT)
    one_step = OneStep(sft.codec).eval()
    one_step.load_state_dict(sft.state_dict())
    for parameter in one_step.count_in.requires_grad_(False).parameters():
        parameter.zero_()
    times.supervise(sft, stories, settings)
    times.supervise(one_step, stories, settings)
    aligned = copy.deepcopy(sft)
    return sft, aligned, one_step, times.align(aligned, stories, settings)


def tune(head: OneStep, stories: list[Story]) -> None:
    def fit(threshold: float) -> float:
        head.threshold = threshold
        return time_scores(finder(head), stories)["iou"]

    head.threshold = max(THRESHOLDS, key=fit)


def train_captioners(stories: list[Story], folder: Path, work: Path) -> int:
    """Writes the bundles `sft` and `dpo`, of which only the captioner is used. Gives M-DPO's pairs."""

    def write(writer: Writer, name: str) -> None:
        bundles.read(DEFAULT, "captioner").copy(folder / name)
        export.write(folder / name, name, writer.prompt, writer.model, writer.lora())

    lessons = captions.lessons(stories, Captioner(DEFAULT, work), SETTINGS)
    writer = captions.writer(SETTINGS, torch.device("cpu"))
    captions.supervise(writer, lessons, SETTINGS)
    write(writer, "sft")
    pairs = captions.align(writer, lessons, SETTINGS)
    write(writer, "dpo")
    return pairs


@dataclass(frozen=True)
class Describer:
    """The daemon's chain, as in `service/describe/chain.rs`."""

    find: Finder
    captioner: Captioner
    grounder: tuple[Model, Library] | None = None  # with it, captions come first

    def _caption(self, frames: tuple[Frame, ...]) -> str:
        return self.captioner.caption([picture for _, picture in data.pictures(frames)])

    def __call__(self, story: Story) -> list[Event]:
        spans = self.find(story)
        if not self.grounder:
            count = len(self.captioner.prompt.prompts)
            return [Event(*span, (self._caption(story.spread(*span, count)),)) for span in spans]
        (model, library), events = self.grounder, []
        keys = [story.key_tick(*span) for span in spans]
        for span, key in zip(spans, keys, strict=True):
            caption = self._caption((story.frames[key],))
            own = (
                (mode.start, mode.end)
                for mode in model.answer(story.embeddings, library.texts([caption])[0])
                if all((mode.start <= at + 0.5 < mode.end) == (at == key) for at in keys)
            )
            events.append(Event(*next(own, span), (caption,)))
        return sorted(events)


def interval(values: list[float]) -> list[float]:
    """The mean, and its 95% bootstrap interval. Timelines are resampled, and they share no clip."""
    means = np.random.default_rng(0).choice(values, (RESAMPLES, len(values))).mean(1)
    return [round(float(value), 2) for value in (fmean(values), *np.percentile(means, [2.5, 97.5]))]


DIFFERENCES = [
    ("chain, times first", "equal segments"),
    ("chain, captions first", "equal segments"),
    ("chain, times first", "one step"),
    ("chain, times first", "default bundle"),
    ("M-DPO of times alone", "chain, times first"),
    ("M-DPO, times first", "chain, times first"),
    ("M-DPO, captions first", "chain, captions first"),
]


def compare(systems: dict[str, Describer], stories: list[Story], record: Path) -> dict[str, object]:
    said = {name: [describe(story) for story in tqdm(stories, name)] for name, describe in systems.items()}
    record.write_text(json.dumps(said, default=asdict, indent=1))
    rows = {name: metrics.score(own, [story.events for story in stories]) for name, own in said.items()}
    kinds = list(rows["equal segments"][0])
    return {
        "scores": {
            name: {kind: interval([row[kind] for row in own]) for kind in kinds} for name, own in rows.items()
        },
        "differences": {
            f"{a} - {b}": {
                kind: interval([x[kind] - y[kind] for x, y in zip(rows[a], rows[b], strict=True)])
                for kind in kinds
            }
            for a, b in DIFFERENCES
        },
    }


def _key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="the folder that holds captioned")
    parser.add_argument("--work", type=Path, default=Path("models/work"), help="caches slow steps")
    parser.add_argument("--split", choices=["validation", "test"], default="test", help="what is scored")
    parser.add_argument("--only", choices=["captioners", "times"], help="train the one, or score the other")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    metrics.need_java()

    work, clips, library = arguments.work, splits(arguments.footage), Library(arguments.work)
    folder, store = Stories(arguments.footage, None, library), work / "chain-study"
    made = compose(clips["train"], TRAIN_ROUNDS, 0)
    train = read(folder, made)
    trained = store / _key(made, SETTINGS, captions.SFT_RATE, captions.DPO_RATE)
    report: dict[str, object] = {"train_timelines": len(train)}
    if arguments.only != "times":
        report["caption_pairs"] = cached(trained / "pairs", lambda: train_captioners(train, trained, work))
    if arguments.only == "captioners":
        print(json.dumps(report, indent=1))
        return

    start = (DEFAULT / event_files.CHECKPOINT).read_bytes()
    heads = store / _key(made, SETTINGS, times.SFT_RATE, times.DPO_RATE, start)
    sft, aligned, one_step, report["time_pairs"] = cached(heads, lambda: train_heads(train, SETTINGS))
    tune(one_step, read(folder, compose(clips["validation"], TIMES_ROUNDS, 1)))
    usual = fmean(event.end - event.start for story in train for event in story.events)
    finders = {
        "equal segments of the usual length": equal(lambda story: math.ceil(len(story.frames) / usual - 0.5)),
        "equal segments": equal(lambda story: len(story.events)),
        "default bundle": finder(event_files.load(DEFAULT)),
        "one step": finder(one_step),
        "chain": finder(sft),
        "M-DPO": finder(aligned),
    }
    many = read(folder, compose(clips[arguments.split], TIMES_ROUNDS, 2))
    report |= {"one_step_threshold": one_step.threshold, "times_timelines": len(many)}
    report["times"] = {name: time_scores(find, many) for name, find in finders.items()}
    if not arguments.only:
        taught, preferred = (Captioner(trained / name, work) for name in ("sft", "dpo"))
        grounder = Model(*checkpoint.load(BASE)[:2], {}), library
        systems = {
            "equal segments": Describer(finders["equal segments"], taught),
            "chain, times first": Describer(finders["chain"], taught),
            "chain, captions first": Describer(finders["chain"], taught, grounder),
            "one step": Describer(finders["one step"], taught),
            "M-DPO of times alone": Describer(finders["M-DPO"], taught),
            "M-DPO, times first": Describer(finders["M-DPO"], preferred),
            "M-DPO, captions first": Describer(finders["M-DPO"], preferred, grounder),
            "default bundle": Describer(finders["default bundle"], Captioner(DEFAULT, work)),
        }
        stories = read(folder, compose(clips[arguments.split], 1, 3))
        report |= {"timelines": len(stories), **compare(systems, stories, store / f"{arguments.split}.json")}
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
