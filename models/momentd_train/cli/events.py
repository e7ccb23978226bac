"""`momentd-train train-events`"""

import argparse
from pathlib import Path

import torch

from momentd_train.bundle import checkpoint
from momentd_train.captioner import export, original, prompt
from momentd_train.cli import values
from momentd_train.cli.values import AddCommand
from momentd_train.data import corpus
from momentd_train.events import files, train, validate

SCENES, STEPS, VALIDATION_WINDOWS = 24, 2000, 300


def _train(arguments: argparse.Namespace) -> dict[str, object]:
    if arguments.device == "cuda" and not torch.cuda.is_available():
        raise ValueError("PyTorch sees no CUDA device")
    codec, work, seed = checkpoint.load(arguments.base)[0].codec, arguments.work, arguments.seed
    arguments.out.mkdir(parents=True, exist_ok=True)  # fails now, not after the training
    scenes = corpus.build(work, arguments.scenes, seed)
    head = train.from_scenes(codec.to(arguments.device), scenes, arguments.steps, seed)
    files.write(head, arguments.out)
    export.write(arguments.out, arguments.name, prompt.default(), original.load(), {})
    return {
        "bundle": str(arguments.out),
        "rendered": validate.score(head, validate.rendered(scenes, seed + 1, VALIDATION_WINDOWS)),
        "pedestrians": validate.score(head, validate.pedestrians(work)),
    }


def add_commands(command: AddCommand) -> None:
    summary = "Train the event head on rendered scenes, and export a captioner bundle around it."
    add = command("train-events", _train, summary).add_argument
    add("base", type=Path, help="a folder that `train` wrote, for its codec")
    add("--out", type=Path, required=True, metavar="DIR", help="where the bundle goes")
    add("--name", type=values.name, default="captioner-1", help="the model's name in answers")
    add("--scenes", type=values.at_least(int, 1), default=SCENES, help="how many scenes to render")
    add("--steps", type=values.at_least(int, 1), default=STEPS, help="steps of SFT")
    add("--seed", type=values.at_least(int, 0), default=0, help="seeds the scenes and the weights")
    add("--work", type=Path, default=Path("work"), metavar="DIR", help="caches slow steps")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where to train")
