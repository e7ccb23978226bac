"""Measures the site adapter on occurrences that it never trained on. See docs/figures.md."""

import argparse
import dataclasses
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import adapter_data
import numpy as np
import torch
from adapter_data import BASE, Task

from momentd_core import shortlist
from momentd_train.adapter import export, pieces, refresh, split
from momentd_train.adapter.model import Model
from momentd_train.adapter.ranks import Ranks
from momentd_train.adapter.settings import STAGES, Settings
from momentd_train.adapter.split import Split
from momentd_train.adapter.trainer import Trainer
from momentd_train.arrays import Floats
from momentd_train.data.example import Example
from momentd_train.data.library import Library
from momentd_train.data.sample import Sample
from momentd_train.search import MIN_CONFIDENCE
from momentd_train.timeple import geometry
from momentd_train.timeple.head import MAX_FRAMES

CPU = Ranks(torch.device("cpu"))
# Each column holds one number for each question.
Columns = dict[str, list[float]]
Row = dict[str, object]


def _ask(model: Model, embeddings: Floats, query: Floats, spans: Floats) -> tuple[float, bool]:
    """The best candidate's IoU, and whether it is returned."""
    best = model.answer(embeddings, query)[0]
    truth = torch.tensor(spans.copy()) * len(embeddings)
    fits = geometry.iou(torch.tensor([best.start, best.end]), truth).tolist()
    return max(fits, default=0.0), best.confidence >= MIN_CONFIDENCE


def measure(model: Model, videos: list[Example], columns: Columns) -> None:
    """Abstaining is a miss, forwards and backwards."""
    for example in videos:
        iou, answers = _ask(model, example.embeddings, example.query, example.spans)
        if not len(example.spans):
            columns["absent_rejected"].append(not answers)
            continue
        columns["miou"].append(iou)
        columns["r1_05"].append(answers and iou >= 0.5)
        backwards = example.embeddings[::-1].copy()
        iou, answers = _ask(model, backwards, example.query, 1 - example.spans[:, ::-1])
        columns["r1_05_reversed"].append(answers and iou >= 0.5)


def summary(columns: Columns) -> dict[str, float]:
    means = {name: 100 * float(np.mean(values)) for name, values in columns.items()}
    figures = {name: round(mean, 1) for name, mean in means.items()}
    if means.get("r1_05"):
        figures["tdd"] = round(1 - means["r1_05_reversed"] / means["r1_05"], 2)
    return figures


def _split(task: Task) -> Split:
    (data,) = split.by_word(pieces.cut(task.samples), [])
    return data


def _staged(base: Model, task: Task, settings: Settings) -> Iterator[tuple[str, Model]]:
    """What a refresh would learn with each stage, promoted or not. All start from one SFT checkpoint."""
    data = _split(task)
    with tempfile.TemporaryDirectory() as folder:
        trainers = {stage: Trainer(BASE, dataclasses.replace(settings, stage=stage), CPU) for stage in STAGES}
        skill = trainers.pop("none").learn(data, Path(folder))
        yield "none", base.knowing({data.name: skill})
        for stage, trainer in trainers.items():
            weights = trainer.word(data.train, Path(folder)).weights
            yield stage, base.knowing({data.name: skill._replace(weights=weights)})


def stages(tasks: list[Task], settings: Settings, seeds: int) -> Iterator[Row]:
    """Each score is a list, with one entry for each seed."""
    base = Model.load(BASE)
    for group in dict.fromkeys(task.group for task in tasks):
        results: dict[tuple[str, int], Columns] = defaultdict(lambda: defaultdict(list))
        for task in (task for task in tasks if task.group == group):
            measure(base, task.videos, results["base", 0])
            for seed in range(seeds):
                for stage, model in _staged(base, task, dataclasses.replace(settings, seed=seed)):
                    measure(model, task.videos, results[stage, seed])
        for stage in ("base", *STAGES):
            runs = [summary(columns) for key, columns in results.items() if key[0] == stage]
            names = dict.fromkeys(name for run in runs for name in run)
            yield {"group": group, "stage": stage, **{n: [run.get(n) for run in runs] for n in names}}


def _shortlisted(model: Model, example: Example) -> bool:
    start, end = example.spans[0] * len(example.embeddings)
    cores = shortlist(example.embeddings, model.adapt(example.query), MAX_FRAMES)
    return any(start < last and end > first for first, last in cores)


def shortlists(tasks: list[Task], settings: Settings, seeds: int) -> Iterator[Row]:
    """How many events lie in the windows that are read first. Gradient steps do not change the scan."""
    base = Model.load(BASE)
    trainer = Trainer(BASE, dataclasses.replace(settings, sft_steps=0, stage="none"), CPU)
    for task in tasks:
        data = _split(task)
        with tempfile.TemporaryDirectory() as folder:
            site = base.knowing({data.name: trainer.learn(data, Path(folder))})
        kept = [[_shortlisted(model, example) for model in (base, site)] for example in task.haystacks()]
        counts = dict(zip(("base", "site"), np.sum(kept, 0).tolist(), strict=True))
        yield {"group": task.group, "text": task.samples[0].text, "events": len(kept), **counts}


def refreshed(samples: list[Sample], settings: Settings) -> Model:
    """The model that a device has after a whole refresh."""
    with tempfile.TemporaryDirectory() as folder:
        work, out = Path(folder), Path(folder, "bundle")
        report = refresh.run(BASE, samples, settings, work, out, "study", None)
        return Model.load(BASE).knowing(export.read(out if report["promoted"] else None, BASE)[0])


def refreshes(tasks: list[Task], settings: Settings, seeds: int) -> Iterator[Row]:
    """Whole refreshes, against the base: the taught text, and the time."""
    base = Model.load(BASE)
    for task in tasks:
        began = time.process_time()
        model = refreshed(task.samples, settings)
        row: Row = {"group": task.group, "text": task.samples[0].text, "samples": len(task.samples)}
        row |= {"promoted": bool(model.skills), "cpu_s": round(time.process_time() - began)}
        for name, own in (("base", base), ("site", model)):
            columns: Columns = defaultdict(list)
            measure(own, task.videos, columns)
            row[name] = summary(columns)
        yield row


PARTS: dict[str, Callable[[list[Task], Settings, int], Iterator[Row]]] = {
    "stages": stages,
    "shortlists": shortlists,
    "refreshes": refreshes,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("footage", type=Path, help="the folder that holds falls/")
    parser.add_argument("--split", choices=adapter_data.SITES, default="test")
    parser.add_argument("--seeds", type=int, default=3, help="for stages")
    parser.add_argument("--sites", type=int, help="only this many of the rendered cameras")
    parser.add_argument("--group", default="", help="only the groups whose name holds this")
    parser.add_argument("--reversed-share", type=float, default=Settings.reversed_share)
    parser.add_argument("--work", type=Path, default=BASE.with_name("work"), help="caches the embeddings")
    arguments = parser.parse_args()
    if not (arguments.footage / "falls/labels.jsonl").is_file():
        parser.error(f"{arguments.footage} does not hold falls/labels.jsonl")
    torch.set_flush_denormal(True)
    library = Library(arguments.work)
    settings = Settings(reversed_share=arguments.reversed_share, device="cpu")
    tasks = adapter_data.tasks(library, arguments.work, arguments.footage, arguments.split, arguments.sites)
    if not (tasks := [task for task in tasks if arguments.group in task.group]):
        parser.error(f"no group's name holds {arguments.group!r}")
    for row in PARTS[arguments.part](tasks, settings, arguments.seeds):
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
