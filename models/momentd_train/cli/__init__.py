"""The `momentd-train` command."""

import argparse
import dataclasses
import json
import logging
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from momentd_train import recipe
from momentd_train.bundle import checkpoint, export
from momentd_train.cli import chain, curate, events, refresh, subjects, values
from momentd_train.data import composed, corpus
from momentd_train.data.library import Library
from momentd_train.recipe import Recipe
from momentd_train.stages import calibrate, pretrain, validate
from momentd_train.timeple.head import Head

FOOTAGE_HELP = "the folder that holds captioned, falls and fights"
RECIPE_HELP = {
    "seed": "seeds the scenes, the timelines and the weights",
    "scenes": "how many scenes to render",
    "sigma": "the width of the soft target",
    "alpha": "the reach of refinement",
    "geometry_steps": "steps of geometry pretraining",
    "frozen_steps": "steps of SFT with the codec frozen",
    "free_steps": "steps of SFT with the codec free",
    "caution": "taken off the presence logit after training",
    "calibration_windows": "how many rendered windows calibrate the confidence",
}


def _train(arguments: argparse.Namespace) -> dict[str, Any]:
    settings = Recipe(**{key: getattr(arguments, key) for key in RECIPE_HELP})
    if arguments.device == "cuda" and not torch.cuda.is_available():
        raise ValueError("PyTorch sees no CUDA device")
    arguments.out.mkdir(parents=True, exist_ok=True)  # fails now, not after the training
    scenes = corpus.build(arguments.work, settings.scenes, settings.seed)
    codec = recipe.train_codec(settings, torch.device(arguments.device))
    geometry_miou = pretrain.reconstruction(codec)
    head = recipe.train_head(settings, codec, scenes)
    _finish(head.cpu(), settings, arguments.out, arguments)
    return {"bundle": str(arguments.out), "geometry_miou": round(geometry_miou, 4)}


def _finish(head: Head, settings: Recipe, folder: Path, arguments: argparse.Namespace) -> None:
    scenes = corpus.build(arguments.work, settings.scenes, settings.seed)
    sets = recipe.calibration_sets(settings, scenes, arguments.work, arguments.footage)
    judge = calibrate.fit(head, sets, Library(arguments.work))
    checkpoint.save(head, judge, settings, folder)
    export.write(head, judge, arguments.name, folder)


def _calibrate(arguments: argparse.Namespace) -> dict[str, Any]:
    head, _, settings = checkpoint.load(arguments.bundle)
    _finish(head, settings, arguments.bundle, arguments)
    return {"bundle": str(arguments.bundle)}


def _export(arguments: argparse.Namespace) -> dict[str, Any]:
    head, judge, _ = checkpoint.load(arguments.bundle)
    export.write(head, judge, arguments.name, arguments.bundle)
    return {"bundle": str(arguments.bundle)}


def _validate(arguments: argparse.Namespace) -> dict[str, Any]:
    head, judge, settings = checkpoint.load(arguments.bundle)
    scenes = corpus.build(arguments.work, settings.scenes, settings.seed)
    return validate.report(head, judge, recipe.validation_sets(settings, scenes, arguments.work))


def _compose(arguments: argparse.Namespace) -> dict[str, int]:
    return composed.write(arguments.footage, arguments.out)


def _footage(text: str) -> Path:
    for name in ("captioned/captions.jsonl", "falls/labels.jsonl", "fights/labels.jsonl"):
        if not Path(text, name).is_file():
            raise argparse.ArgumentTypeError(f"there is no {name} in {text}")
    return Path(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="momentd-train", description="Train and export bundles for momentd."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[argparse.Namespace], object], summary: str
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name, help=summary, description=summary, formatter_class=argparse.ArgumentDefaultsHelpFormatter
        )
        added.set_defaults(run=run)
        return added

    train = command(
        "train", _train, "Render scenes, pretrain the codec, run both SFT stages, calibrate and export."
    )
    train.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the bundle goes")
    train.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="where to train")
    for field in dataclasses.fields(Recipe):
        kind = int if isinstance(field.default, int) else float
        least = {"scenes": 1, "calibration_windows": 20, "sigma": 0.001}.get(field.name, 0)
        flag = f"--{field.name.replace('_', '-')}"
        train.add_argument(
            flag, type=values.at_least(kind, least), default=field.default, help=RECIPE_HELP[field.name]
        )
    again = command("export", _export, "Write a bundle's graphs and manifest again from its checkpoint.")
    check = command("validate", _validate, "Score a bundle's head on the validation sets.")
    refit = command("calibrate", _calibrate, "Fit a bundle's confidence again, and export it.")
    compose = command("compose", _compose, "Write label files of long timelines, for momentd eval.")
    compose.add_argument("footage", type=_footage, help=FOOTAGE_HELP)
    compose.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the label files go")
    teach = command("refresh", refresh.run, "Train a site's adapter, on its devices' samples or on labels.")
    refresh.add_flags(teach)
    events.add_commands(command)
    subjects.add_commands(command)
    chain.add_commands(command)
    curate.add_commands(command)
    for each in (train, refit):
        each.add_argument("--footage", type=_footage, metavar="DIR", help=f"{FOOTAGE_HELP}, to calibrate on")
    for each in (again, check, refit):
        each.add_argument("bundle", type=Path, help="a folder that `train` wrote")
    for each in (train, again, refit):
        each.add_argument("--name", type=values.name, default="default-1", help="the model's name in answers")
    for each in (train, check, refit):
        each.add_argument("--work", type=Path, default=Path("work"), metavar="DIR", help="caches slow steps")
    return parser


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    # The head is too small to gain from threads, and one thread always sums in the same order.
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("momentd_train").setLevel(logging.INFO)
    try:
        if (result := arguments.run(arguments)) is not None:
            print(json.dumps(result, indent=2))
    except (OSError, ValueError, FloatingPointError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
