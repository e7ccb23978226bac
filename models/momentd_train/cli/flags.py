"""The flags that several commands have, and the checks of flags' values."""

import argparse
import dataclasses
import math
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch

from momentd_train.parsing import NAME
from momentd_train.signing import Signer

T = TypeVar("T")
# Adds a command, given its name, what runs it and its summary.
AddCommand = Callable[[str, Callable[[Namespace], object], str], ArgumentParser]
LABELS_HELP = "QVHighlights, Charades-STA or ActivityNet Captions labels"
SHARED: dict[str, dict[str, Any]] = {
    "--out": dict(type=Path, required=True, metavar="DIR", help="where the bundle goes"),
    "--work": dict(type=Path, default=Path("work"), metavar="DIR", help="keeps caches, samples and reports"),
    "--device": dict(choices=["cpu", "cuda"], default="cpu", help="where to train"),
    "--key": dict(type=Path, metavar="FILE", help="the minisign secret key that signs the bundle"),
    "--password-file": dict(type=Path, metavar="FILE", help="holds the key's password"),
    "--config": dict(type=Path, metavar="FILE", help="momentd's settings, for their [mqtt] table"),
    "--broker": dict(metavar="URL", help="in place of that table's url"),
}


def add_shared(parser: argparse._ActionsContainer, *flags: str) -> None:
    for flag in flags:
        parser.add_argument(flag, **SHARED[flag])


def add_name(parser: ArgumentParser, default: str) -> None:
    parser.add_argument("--name", type=name, default=default, help="the model's name in answers")


def add_settings(parser: argparse._ActionsContainer, settings: type) -> None:
    """A flag for each field of a dataclass."""
    for field in dataclasses.fields(settings):
        kind: Any = str if field.type is str else at_least(type(field.default), field.metadata["least"])
        parser.add_argument(_flag(field.name), type=kind, default=field.default, help=field.metadata["help"])


def settings(arguments: Namespace, kind: type[T]) -> T:
    return kind(**{field: getattr(arguments, field) for field in kind.__annotations__})


def device(arguments: Namespace) -> torch.device:
    if arguments.device == "cuda" and not torch.cuda.is_available():
        raise ValueError("PyTorch sees no CUDA device")
    return torch.device(arguments.device)


def signer(arguments: Namespace) -> Signer | None:
    check_needs(arguments, [("password_file", "key")])
    return Signer(arguments.key, arguments.password_file) if arguments.key else None


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def check_needs(arguments: Namespace, pairs: list[tuple[str, str]]) -> None:
    """Each pair is a flag, and one that it needs."""
    for given, needed in pairs:
        if getattr(arguments, given) is not None and getattr(arguments, needed) is None:
            raise ValueError(f"{_flag(given)} needs {_flag(needed)}")


def at_least(kind: Callable[[Any], Any], least: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return value

    return number


def name(text: str) -> str:
    if not re.fullmatch(NAME, text):
        raise argparse.ArgumentTypeError("use 1 to 64 letters, digits, _ or -")
    return text


def names(text: str) -> list[str]:
    return list(dict.fromkeys(name(part.strip()) for part in text.split(",")))


def device_names(text: str) -> list[str]:
    if "all" in names(text):
        raise argparse.ArgumentTypeError("`all` is not a device")
    return names(text)
