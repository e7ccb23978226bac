"""The commands that train, export and score timelines."""

import argparse
from pathlib import Path

from momentd_train.captioner import export, original, prompt
from momentd_train.cli import values
from momentd_train.cli.values import AddCommand


def _export(arguments: argparse.Namespace) -> dict[str, str]:
    export.write(arguments.bundle, arguments.name, prompt.default(), original.load(), {})
    return {"bundle": str(arguments.bundle)}


def add_commands(command: AddCommand) -> None:
    add = command("export-captioner", _export, "Write a captioner bundle's graphs and manifest.").add_argument
    add("bundle", type=Path, help="the folder of the event head")
    add("--name", type=values.name, default="captioner-1", help="the model's name in answers")
