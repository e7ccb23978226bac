"""The commands that train, export and score timelines."""

import argparse
import dataclasses
import os
from pathlib import Path
from statistics import fmean

import torch

from momentd_train.captioner import checkpoint, export, graphs, original, prompt
from momentd_train.captioner.runtime import DEFAULT
from momentd_train.chain import job, metrics, timelines
from momentd_train.chain.data import Stories
from momentd_train.chain.settings import HELP, Settings
from momentd_train.cli import values
from momentd_train.cli.values import AddCommand
from momentd_train.data.library import Library
from momentd_train.workstation import bundles, labels
from momentd_train.workstation.signing import Signer

LABELS_HELP = "ActivityNet Captions, QVHighlights or Charades-STA labels"


def _check(arguments: argparse.Namespace) -> None:
    if arguments.device == "cuda" and not torch.cuda.is_available():
        raise ValueError("PyTorch sees no CUDA device")
    if arguments.password_file and not arguments.key:
        raise ValueError("--password-file needs --key")
    if arguments.lora_layers > checkpoint.LAYERS:
        raise ValueError(f"--lora-layers: the captioner has {checkpoint.LAYERS} layers")
    if arguments.out.resolve() == DEFAULT.resolve():
        raise ValueError(f"{arguments.out} is the bundle that training starts from; name another --out")
    if (arguments.out / bundles.MANIFEST).exists():
        bundles.read(arguments.out, "captioner")
    if arguments.dpo_steps:
        metrics.need_java()


def _chain(arguments: argparse.Namespace) -> dict[str, object]:
    _check(arguments)
    settings = Settings(**{key: getattr(arguments, key) for key in HELP})
    signer = Signer(arguments.key, arguments.password_file) if arguments.key else None
    labelled, out = timelines.gather(labels.read(arguments.labels)), arguments.out
    out.mkdir(parents=True, exist_ok=True)  # fails now, not after the training
    # Unlike the heads, the captioner gains from threads.
    torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1))
    videos, work = arguments.videos or arguments.labels.parent, arguments.work
    stories, device = Stories(videos, None, Library(work)).read(labelled), torch.device(arguments.device)
    return job.run(stories, settings, out=out, name=arguments.name, signer=signer, work=work, device=device)


def _score(arguments: argparse.Namespace) -> dict[str, float]:
    true = timelines.gather(labels.read(arguments.labels))
    if not any(timeline.events for timeline in true):
        raise ValueError(f"{arguments.labels} has no event")
    predicted = timelines.predictions(arguments.predictions, true)
    rows = metrics.score(predicted, [timeline.events for timeline in true])
    return {"timelines": len(rows), **{key: round(fmean(row[key] for row in rows), 2) for key in rows[0]}}


def _export(arguments: argparse.Namespace) -> dict[str, str]:
    decoder = arguments.bundle / "decoder.onnx"
    if decoder.exists() and graphs.has_lora(decoder.read_bytes()):
        raise ValueError(f"{decoder} has a LoRA, which this would discard")
    export.write(arguments.bundle, arguments.name, prompt.default(), original.load(), {})
    return {"bundle": str(arguments.bundle)}


def add_commands(command: AddCommand) -> None:
    add = command("chain", _chain, "Train a captioner bundle on timelines: SFT, then M-DPO.").add_argument
    add("--labels", type=Path, required=True, metavar="FILE", help=LABELS_HELP)
    add("--videos", type=Path, metavar="DIR", help="where the videos are, if not beside the labels")
    add("--out", type=Path, required=True, metavar="DIR", help="where the bundle goes")
    add("--name", type=values.name, default="chain-1", help="the model's name in answers")
    add("--key", type=Path, metavar="FILE", help="the minisign secret key that signs the bundle")
    add("--password-file", type=Path, metavar="FILE", help="holds the key's password")
    add("--work", type=Path, default=Path("work"), metavar="DIR", help="caches slow steps")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where to train")
    for field in dataclasses.fields(Settings):
        least = int(field.name in ("caption_steps", "pictures", "lora_layers"))
        kind = values.at_least(int if isinstance(field.default, int) else float, least)
        add(f"--{field.name.replace('_', '-')}", type=kind, default=field.default, help=HELP[field.name])

    add = command("score", _score, "Score timelines by SODA_c, METEOR and CIDEr.").add_argument
    add("labels", type=Path, help=LABELS_HELP)
    add(
        "predictions", type=Path, help="what `momentd describe --json` printed, or a folder of VID.json files"
    )

    summary = "Write the graphs and manifest of a captioner bundle that has no LoRA."
    add = command("export-captioner", _export, summary).add_argument
    add("bundle", type=Path, help="the folder of the event head")
    add("--name", type=values.name, default="captioner-1", help="the model's name in answers")
