"""Measures VidChain on videos composed of clips that it never trained on. See docs/figures.md."""

import argparse
import copy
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

from momentd_train import bundles, search
from momentd_train.adapter.model import Model
from momentd_train.captioner import export
from momentd_train.captioner.lora import LoraCaptioner
from momentd_train.captioner.runtime import DEFAULT, Captioner
from momentd_train.chain import captions, data, metrics, times
from momentd_train.chain.data import DescribedVideo
from momentd_train.chain.descriptions import Event
from momentd_train.chain.settings import Settings
from momentd_train.data import video
from momentd_train.data.footage import Footage
from momentd_train.data.labels import Label
from momentd_train.data.library import Library
from momentd_train.data.video import TICK_S, Frame
from momentd_train.events import decode
from momentd_train.events import files as event_files
from momentd_train.events.head import EventHead, Events
from momentd_train.files import cached, read_json_lines, sha256
from momentd_train.intervals import Span
from momentd_train.optimise import use_one_thread
from momentd_train.timeple.head import Grounding

SETTINGS = Settings(pictures=54)
# Of the composed `fit` split, the first clips train and the rest chose the settings.
TRAIN_CLIPS, TEST_CLIPS = 54, 50
CLIPS = (3, 8)  # in a composed video
TICKS = (6, 21)  # of a clip. All last about 11 s, so left whole they would be equal segments.
TRAIN_ROUNDS, TIMES_ROUNDS = 30, 20
THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
RESAMPLES = 10_000
Finder = Callable[[DescribedVideo], list[Span]]
Clips = dict[str, list[str]]


def splits(footage: Path) -> dict[str, Clips]:
    rows = read_json_lines(footage / "captioned/captions.jsonl")
    fit, test = ([(f"captioned/{row['vid']}", row["captions"]) for row in rows[half::2]] for half in (0, 1))
    parts = {"train": fit[:TRAIN_CLIPS], "validation": fit[TRAIN_CLIPS:], "test": test[:TEST_CLIPS]}
    return {name: dict(part) for name, part in parts.items()}


def compose(clips: Clips, rounds: int, seed: int) -> list[Label]:
    """Each round deals every clip into one composed video. A clip's first seconds are an event."""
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
    return lambda described: [*decode.describe(head, described.embeddings)]


def equal(count: Callable[[DescribedVideo], int]) -> Finder:
    return lambda described: list(
        pairwise(np.linspace(0, len(described.frames), count(described) + 1).tolist())
    )


def time_scores(find: Finder, videos: list[DescribedVideo]) -> dict[str, float]:
    pairs = [
        (find(described), [(event.start, event.end) for event in described.events]) for described in videos
    ]
    return {
        "iou": round(100 * fmean(metrics.ordered_f(metrics.ious(*pair)) for pair in pairs), 1),
        "count_right": round(100 * fmean(len(found) == len(true) for found, true in pairs), 1),
    }


def train_heads(
    videos: list[DescribedVideo], settings: Settings
) -> tuple[EventHead, EventHead, OneStep, int]:
    """After SFT, after M-DPO, and without the count; and M-DPO's pairs."""
    sft = event_files.load(DEFAULT)
    one_step = OneStep(sft.codec).eval()
    one_step.load_state_dict(sft.state_dict())
    for parameter in one_step.count_in.requires_grad_(False).parameters():
        parameter.zero_()
    times.supervise(sft, videos, settings)
    times.supervise(one_step, videos, settings)
    aligned = copy.deepcopy(sft)
    return sft, aligned, one_step, times.align(aligned, videos, settings)


def tune(head: OneStep, videos: list[DescribedVideo]) -> None:
    def fit(threshold: float) -> float:
        head.threshold = threshold
        return time_scores(finder(head), videos)["iou"]

    head.threshold = max(THRESHOLDS, key=fit)


def train_captioners(videos: list[DescribedVideo], folder: Path, work: Path) -> int:
    """Writes the bundles `sft` and `dpo`, of which only the captioner is used. Gives M-DPO's pairs."""

    def write(captioner: LoraCaptioner, name: str) -> None:
        bundles.read(DEFAULT, "captioner").copy(folder / name)
        export.write(folder / name, name, captioner.prompt, captioner.model, captioner.lora())

    examples = captions.examples(videos, Captioner(DEFAULT, work), SETTINGS)
    captioner = captions.untrained(SETTINGS, torch.device("cpu"))
    captions.supervise(captioner, examples, SETTINGS)
    write(captioner, "sft")
    pairs = captions.align(captioner, examples, SETTINGS)
    write(captioner, "dpo")
    return pairs


@dataclass(frozen=True)
class Describer:
    """The daemon's chain, as in `src/describe`."""

    find: Finder
    captioner: Captioner
    grounder: tuple[Model, Library] | None = None  # with it, captions come first

    def _caption(self, frames: tuple[Frame, ...]) -> str:
        return self.captioner.caption([picture for _, picture in video.pictures(frames)])

    def __call__(self, described: DescribedVideo) -> list[Event]:
        spans = self.find(described)
        if not self.grounder:
            count = len(self.captioner.prompt.prompts)
            return [Event(*span, (self._caption(described.spread(*span, count)),)) for span in spans]
        (model, library), events = self.grounder, []
        keys = [described.key_tick(*span) for span in spans]
        for span, key in zip(spans, keys, strict=True):
            caption = self._caption((described.frames[key],))
            own = (
                (mode.start, mode.end)
                for mode in model.answer(described.embeddings, library.text(caption))
                if all((mode.start <= at + 0.5 < mode.end) == (at == key) for at in keys)
            )
            events.append(Event(*next(own, span), (caption,)))
        return sorted(events)


def interval(values: list[float]) -> list[float]:
    """The mean, and its 95% bootstrap interval. Videos are resampled, and they share no clip."""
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


def compare(systems: dict[str, Describer], videos: list[DescribedVideo], record: Path) -> dict[str, object]:
    said = {
        name: [describe(described) for described in tqdm(videos, name)] for name, describe in systems.items()
    }
    record.write_text(json.dumps(said, default=asdict, indent=1))
    rows = {
        name: metrics.score(own, [described.events for described in videos]) for name, own in said.items()
    }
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
    return sha256(repr(parts).encode())[:16]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="the folder that holds captioned")
    parser.add_argument("--work", type=Path, default=Path("models/work"), help="caches slow steps")
    parser.add_argument("--split", choices=["validation", "test"], default="test", help="what is scored")
    parser.add_argument("--only", choices=["captioners", "times"], help="train the one, or score the other")
    arguments = parser.parse_args()
    use_one_thread()
    metrics.need_java()

    work, clips, library = arguments.work, splits(arguments.footage), Library(arguments.work)
    folder, store = Footage(arguments.footage, None, library), work / "chain-study"
    made = compose(clips["train"], TRAIN_ROUNDS, 0)
    train = data.read(folder, made)
    trained = store / _key(made, SETTINGS, captions.SFT_RATE, captions.DPO_RATE)
    report: dict[str, object] = {"train_videos": len(train)}
    if arguments.only != "times":
        report["caption_pairs"] = cached(trained / "pairs", lambda: train_captioners(train, trained, work))
    if arguments.only == "captioners":
        print(json.dumps(report, indent=1))
        return

    start = (DEFAULT / event_files.CHECKPOINT).read_bytes()
    heads = store / _key(made, SETTINGS, times.SFT_RATE, times.DPO_RATE, start)
    sft, aligned, one_step, report["time_pairs"] = cached(heads, lambda: train_heads(train, SETTINGS))
    tune(one_step, data.read(folder, compose(clips["validation"], TIMES_ROUNDS, 1)))
    usual = fmean(event.end - event.start for described in train for event in described.events)
    finders = {
        "equal segments of the usual length": equal(
            lambda described: math.ceil(len(described.frames) / usual - 0.5)
        ),
        "equal segments": equal(lambda described: len(described.events)),
        "default bundle": finder(event_files.load(DEFAULT)),
        "one step": finder(one_step),
        "chain": finder(sft),
        "M-DPO": finder(aligned),
    }
    many = data.read(folder, compose(clips[arguments.split], TIMES_ROUNDS, 2))
    report |= {"one_step_threshold": one_step.threshold, "times_videos": len(many)}
    report["times"] = {name: time_scores(find, many) for name, find in finders.items()}
    if not arguments.only:
        taught, preferred = (Captioner(trained / name, work) for name in ("sft", "dpo"))
        grounder = Model.load(BASE), library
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
        videos = data.read(folder, compose(clips[arguments.split], 1, 3))
        report |= {"videos": len(videos), **compare(systems, videos, store / f"{arguments.split}.json")}
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
