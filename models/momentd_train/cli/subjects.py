"""`momentd-train train-subjects` and `momentd-train probes`"""

import argparse
import json
from pathlib import Path

from momentd_train import files
from momentd_train.cli.flags import AddCommand
from momentd_train.search import MIN_CONFIDENCE
from momentd_train.subjects import fit, probes, queries


def _train(arguments: argparse.Namespace) -> dict[str, dict[str, float]]:
    labelled = queries.read(arguments.labels, arguments.evidence)
    weights = fit.fit(labelled).named()
    if arguments.out:
        arguments.out.write_text(json.dumps(weights, indent=2) + "\n")
    if arguments.out_of_fold:
        arguments.out_of_fold.write_bytes(files.json_lines(fit.out_of_fold(labelled, MIN_CONFIDENCE)))
    return weights


def add_commands(command: AddCommand) -> None:
    add = command("train-subjects", _train, "Fit the subject head to labelled footage.").add_argument
    add("labels", type=Path, help="in the layout of QVHighlights, with a `group` for each camera")
    add("evidence", type=Path, help="what `momentd eval LABELS --evidence FILE` wrote")
    add("--out", type=Path, metavar="FILE", help="where the weights go")
    add("--out-of-fold", type=Path, metavar="FILE", help="gets each group's predictions, fitted without it")

    summary = "Encode the phrases that subjects are named by."
    encode = command("probes", lambda arguments: {"probes": probes.write(arguments.folder)}, summary)
    encode.add_argument("folder", type=Path, help="it holds probes.json")
