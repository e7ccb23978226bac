"""The commands that make and score a captioner bundle."""

import os
from argparse import Namespace
from pathlib import Path
from statistics import fmean

import torch

from momentd_train import bundles
from momentd_train.base import checkpoint
from momentd_train.captioner import export, graphs, original, prompt
from momentd_train.captioner.checkpoint import LAYERS
from momentd_train.captioner.runtime import DEFAULT
from momentd_train.chain import data, descriptions, job, metrics
from momentd_train.chain.settings import Settings
from momentd_train.cli import flags
from momentd_train.data import corpus, labels
from momentd_train.data.footage import Footage
from momentd_train.data.library import Library
from momentd_train.events import files, train, validate

VALIDATION_WINDOWS = 300


def _train_events(arguments: Namespace) -> dict[str, object]:
    device, work, seed = flags.device(arguments), arguments.work, arguments.seed
    codec = checkpoint.load(arguments.base)[0].codec
    arguments.out.mkdir(parents=True, exist_ok=True)  # fails now, not after the training
    scenes = corpus.build(work, arguments.scenes, seed)
    head = train.from_scenes(codec.to(device), scenes, arguments.steps, seed)
    files.write(head, arguments.out)
    export.write(arguments.out, arguments.name, prompt.default(), original.load(), {})
    return {
        "bundle": str(arguments.out),
        "rendered": validate.score(head, validate.rendered(scenes, seed + 1, VALIDATION_WINDOWS)),
        "pedestrians": validate.score(head, validate.pedestrians(work)),
    }


def _chain(arguments: Namespace) -> dict[str, object]:
    settings, out, work = flags.settings(arguments, Settings), arguments.out, arguments.work
    device, signer = flags.device(arguments), flags.signer(arguments)
    if settings.lora_layers > LAYERS:
        raise ValueError(f"--lora-layers: the captioner has {LAYERS} layers")
    if out.resolve() == DEFAULT.resolve():
        raise ValueError(f"{out} is the bundle that training starts from; name another --out")
    if (out / bundles.MANIFEST).exists():
        bundles.read(out, "captioner")
    if settings.dpo_steps:
        metrics.need_java()
    labelled = labels.read(arguments.labels)
    out.mkdir(parents=True, exist_ok=True)  # fails now, not after the training
    # Unlike the heads, the captioner gains from threads.
    torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1))
    videos = data.read(Footage(arguments.videos or arguments.labels.parent, None, Library(work)), labelled)
    return job.run(videos, settings, out=out, name=arguments.name, signer=signer, work=work, device=device)


def _score(arguments: Namespace) -> dict[str, float]:
    true = descriptions.gather(labels.read(arguments.labels))
    if not any(description.events for description in true):
        raise ValueError(f"{arguments.labels} has no event")
    predicted = descriptions.predictions(arguments.predictions, true)
    rows = metrics.score(predicted, [description.events for description in true])
    return {"timelines": len(rows), **{key: round(fmean(row[key] for row in rows), 2) for key in rows[0]}}


def _export(arguments: Namespace) -> dict[str, str]:
    decoder = arguments.bundle / "decoder.onnx"
    if decoder.exists() and graphs.has_lora(decoder.read_bytes()):
        raise ValueError(f"{decoder} has a LoRA, which this would discard")
    export.write(arguments.bundle, arguments.name, prompt.default(), original.load(), {})
    return {"bundle": str(arguments.bundle)}


def add_commands(command: flags.AddCommand) -> None:
    parser = command("chain", _chain, "Train a captioner bundle on described videos: SFT, then M-DPO.")
    add = parser.add_argument
    add("--labels", type=Path, required=True, metavar="FILE", help=flags.LABELS_HELP)
    add("--videos", type=Path, metavar="DIR", help="where the videos are, if not beside the labels")
    flags.add_name(parser, "chain-1")
    flags.add_shared(parser, "--out", "--key", "--password-file", "--work", "--device")
    flags.add_settings(parser, Settings)

    add = command("score", _score, "Score descriptions by SODA_c, METEOR and CIDEr.").add_argument
    add("labels", type=Path, help=flags.LABELS_HELP)
    add("predictions", type=Path, help="what `momentd describe --json` printed, or a folder of VID.json")

    summary = "Train the event head on rendered scenes, and export a captioner bundle around it."
    parser = command("train-events", _train_events, summary)
    add = parser.add_argument
    add("base", type=Path, help="a folder that `train` wrote, for its codec")
    add("--scenes", type=flags.at_least(int, 1), default=24, help="how many scenes to render")
    add("--steps", type=flags.at_least(int, 1), default=2000, help="steps of SFT")
    add("--seed", type=flags.at_least(int, 0), default=0, help="seeds the scenes and the weights")
    flags.add_name(parser, "captioner-1")
    flags.add_shared(parser, "--out", "--work", "--device")

    summary = "Write the graphs and manifest of a captioner bundle that has no LoRA."
    parser = command("export-captioner", _export, summary)
    parser.add_argument("bundle", type=Path, help="the folder of the event head")
    flags.add_name(parser, "captioner-1")
