"""The flags of `momentd-train refresh`."""

import argparse
import dataclasses
import os
import re
import signal
import sys
from pathlib import Path

from momentd_train.cli import values
from momentd_train.site.settings import HELP, Settings
from momentd_train.workstation import bundles, labels, offline, sensitivity
from momentd_train.workstation.broker import Address
from momentd_train.workstation.bundles import Bundle
from momentd_train.workstation.sensitivity import Sorter
from momentd_train.workstation.service import Service
from momentd_train.workstation.signing import Signer
from momentd_train.workstation.work import Work

DEFAULT_BASE = bundles.SHIPPED / "default"
WAIT_S = 60
ONLY_WITH = {
    "devices": ("config", "broker", "serve", "wait", "ranks", "force"),
    "labels": ("videos", "features", "fps", "out"),
    "features": ("fps",),
    "key": ("password_file",),
    "llm_url": ("llm_key_file",),
    "llm": ("llm_url",),
}
NEEDS = {"devices": "key", "labels": "out", "features": "fps"}


def device_names(text: str) -> list[str]:
    names = list(dict.fromkeys(values.name(name.strip()) for name in text.split(",")))
    if "all" in names:
        raise argparse.ArgumentTypeError("`all` is not a device")
    return names


def _url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s@?#/]+[^\s?#]*", text) or "@" in text:
        raise argparse.ArgumentTypeError("use an http:// or https:// address, with no login or query")
    return text


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.HelpFormatter
    parser.allow_abbrev = False
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--devices", type=device_names, metavar="A,B", help="the devices of one site")
    add(
        "--labels",
        type=Path,
        metavar="FILE",
        help="QVHighlights, Charades-STA or ActivityNet Captions labels",
    )
    add = parser.add_argument
    add(
        "--base", type=Path, action="append", metavar="DIR", help="a base bundle; by default the built-in one"
    )
    add("--key", type=Path, metavar="FILE", help="the minisign secret key that signs the adapter")
    add("--password-file", type=Path, metavar="FILE", help="holds the key's password")
    add("--work", type=Path, default=Path("work"), metavar="DIR", help="keeps samples, adapters and reports")

    group = parser.add_argument_group("with --devices")
    add = group.add_mutually_exclusive_group().add_argument
    add("--serve", action="store_true", default=None, help="keep running, and answer requests as they come")
    add("--wait", type=values.at_least(float, 0), metavar="S", help=f"give up on a late sample ({WAIT_S})")
    add = group.add_argument
    add("--config", type=Path, metavar="FILE", help="momentd's settings, for their [mqtt] table")
    add("--broker", metavar="URL", help="in place of that table's url")
    add("--ranks", type=values.at_least(int, 1), metavar="N", help="train in N processes, under torchrun")
    add("--force", action="store_true", default=None, help="replace an adapter that the work folder lacks")

    group = parser.add_argument_group("with --labels")
    add = group.add_mutually_exclusive_group().add_argument
    add("--videos", type=Path, metavar="DIR", help="where the videos are; by default beside the labels")
    add("--features", type=Path, metavar="DIR", help="a .npy or .npz file of embeddings for each video")
    group.add_argument("--fps", type=values.at_least(float, 0.01), help="the features' rows a second")
    group.add_argument("--out", type=Path, metavar="DIR", help="where a promoted bundle goes")

    add = parser.add_argument_group("sorting queries into time-sensitive or not").add_argument
    add("--llm", metavar="NAME", help=f"a model's name or folder, or none ({sensitivity.DEFAULT_MODEL})")
    add("--llm-url", type=_url, metavar="URL", help="an OpenAI-compatible API that has the model")
    add("--llm-key-file", type=Path, metavar="FILE", help="holds the API's key")
    add("--time-sensitive", type=Path, metavar="FILE", help="a JSON object of true or false by query")

    add = parser.add_argument_group("training").add_argument
    for field in dataclasses.fields(Settings):
        text = f"{HELP[field.name]} (%(default)s)"
        add(_flag(field.name), type=type(field.default), default=field.default, help=text)


def check_pairs(arguments: argparse.Namespace, pairs: list[tuple[str, str]]) -> None:
    """Each pair is a flag, and one that it needs."""
    for name, needed in pairs:
        if getattr(arguments, name) is not None and getattr(arguments, needed) is None:
            raise ValueError(f"{_flag(name)} needs {_flag(needed)}")


def _check(arguments: argparse.Namespace) -> None:
    only = [(name, needed) for needed, names in ONLY_WITH.items() for name in names]
    check_pairs(arguments, [*NEEDS.items(), *only])
    if arguments.devices and int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise ValueError("with --devices, leave out torchrun and pass --ranks")
    if arguments.labels and len(arguments.base or []) > 1:
        raise ValueError("--labels takes one --base")


def read_bases(folders: list[Path] | None) -> list[Bundle]:
    return [bundles.read_base(folder) for folder in folders or [DEFAULT_BASE]]


def _serve(service: Service, arguments: argparse.Namespace) -> object:
    if arguments.serve:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: sys.exit(0))
    with service.work.locked():
        service.run(None if arguments.serve else WAIT_S if arguments.wait is None else arguments.wait)
    answers = {name: service.answer(name) for name in service.devices}
    unmet = [
        f"{name}: {answer.message}"
        for name, answer in answers.items()
        if answer.phase == "failed" or (answer.request and answer.phase == "collecting")
    ]
    if unmet:
        raise ValueError("; ".join(unmet))
    return {
        "devices": {name: answer.model_dump() for name, answer in answers.items()},
        "reports": service.reports,
    }


def run(arguments: argparse.Namespace) -> object:
    _check(arguments)
    settings = Settings(
        **{field.name: getattr(arguments, field.name) for field in dataclasses.fields(Settings)}
    )
    sorter = Sorter(
        model=arguments.llm or sensitivity.DEFAULT_MODEL,
        url=arguments.llm_url,
        key_file=arguments.llm_key_file,
        overrides=sensitivity.read_overrides(arguments.time_sensitive) if arguments.time_sensitive else {},
    )
    bases, work = read_bases(arguments.base), Work(arguments.work)
    signer = arguments.key and Signer(arguments.key, arguments.password_file)
    if arguments.labels:
        source = arguments.features or arguments.videos or arguments.labels.parent, arguments.fps
        return offline.run(
            labels.read(arguments.labels),
            source,
            base=bases[0],
            out=arguments.out,
            work=work,
            signer=signer,
            settings=settings,
            sorter=sorter,
        )
    service = Service(
        devices=arguments.devices,
        address=Address(arguments.config, arguments.broker),
        work=work,
        bases={base.named.id: base for base in bases},
        signer=signer,
        settings=settings,
        sorter=sorter,
        ranks=arguments.ranks or 1,
        force=bool(arguments.force),
    )
    return _serve(service, arguments)
