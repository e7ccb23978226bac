"""Finds the window that `momentd-train explain` is asked about, and has it diagnosed and drawn."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from momentd_train import files, parsing
from momentd_train.adapter.model import Model
from momentd_train.arrays import Floats, evenly
from momentd_train.bundles import Space
from momentd_train.curation import diagnostics, plot
from momentd_train.curation.excerpt import margin
from momentd_train.data.footage import Footage
from momentd_train.data.library import Library
from momentd_train.data.video import TICK_S
from momentd_train.intervals import Span, iou
from momentd_train.timeple.head import MAX_FRAMES
from momentd_train.workstation import messages
from momentd_train.workstation.collector import SAMPLE


class LabelledWindow(NamedTuple):
    text: str
    embeddings: Floats
    window: Span  # these two in seconds
    label: Span | None


def of_sample(path: Path, space: Space) -> LabelledWindow:
    path = path / SAMPLE if path.is_dir() else path
    try:
        sample = parsing.parse(messages.DeviceSample, files.read_text(path))
    except ValueError as error:
        raise ValueError(f"{path} is not a sample: {error}") from None
    if sample.space != space:
        raise ValueError(f"the embeddings of {path} are not from the base's encoder")
    window = 0, len(sample.frames) * sample.step_s
    return LabelledWindow(sample.text, sample.embeddings(), window, next(iter(sample.events), None))


def of_video(path: Path, text: str, label: Span, library: Library) -> LabelledWindow:
    """The label with its surroundings, thinned as a sample is."""
    if not path.is_file():
        raise ValueError(f"there is no video at {path}")
    embeddings = Footage(path.parent, None, library).compose([(path.name, None)]).embeddings
    # A tick is centred on its frame.
    start, end = (at / TICK_S + 0.5 for at in label)
    if start >= len(embeddings):
        raise ValueError(f"the span starts after the video's {len(embeddings) * TICK_S:g} s")
    first = max(0, int(start - margin(end - start)))
    count = min(len(embeddings), int(end + margin(end - start)) + 1) - first
    rows = first + evenly(count, min(count, MAX_FRAMES))
    return LabelledWindow(
        text, embeddings[rows], ((first - 0.5) * TICK_S, (first + count - 0.5) * TICK_S), label
    )


def run(model: Model, name: str, labelled: LabelledWindow, library: Library, out: Path) -> dict[str, object]:
    text, embeddings, window, label = labelled
    shares = label and np.interp(label, window, (0, 1)).tolist()
    target = (shares[0], shares[1]) if shares else None
    diagnosis = diagnostics.diagnose(model, embeddings, library.text(text), target)
    files.write(out, plot.draw(diagnosis, f'"{text}", read by {name}', window, out.suffix[1:].lower()))
    return {
        "plot": str(out),
        "label": label,
        "answer": np.interp(diagnosis.answer, (0, 1), window).clip(0).round(2).tolist(),
        "iou": round(iou(target, diagnosis.answer), 3) if target else None,
    }
