"""Draws a diagnosis."""

import io
import textwrap
import warnings

import matplotlib
import numpy as np
import torch
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from momentd_train.curation.diagnostics import Diagnosis
from momentd_train.intervals import Span
from momentd_train.timeple import geometry

FAINTEST = 1e-4


def _over_time(
    figure: Figure, diagnosis: Diagnosis, window: Span, marks: dict[str, tuple[Span, str]]
) -> None:
    axes = figure.add_subplot(1, 5, (1, 3), title="Gradient \N{MULTIPLICATION SIGN} input", xlim=window)
    edges = np.linspace(*window, diagnosis.attribution.shape[1] + 1)
    for row, name, colour in zip(diagnosis.attribution, ("position", "duration"), ("C0", "C4"), strict=True):
        axes.stairs(row, edges, label=f"for the {name}", color=colour, linewidth=1.5)
    for place, (name, (span, colour)) in enumerate(marks.items()):
        start, end = np.interp(span, (0, 1), window)
        label = f"{name}: {start:.1f} to {end:.1f} s"
        axes.axvspan(
            start, end, place / len(marks), (place + 1) / len(marks), color=colour, alpha=0.2, label=label
        )
    axes.set(xlabel="Time (s)", ylabel="Attribution of each frame")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=4, frameon=False, fontsize="small")


def _landscape(
    figure: Figure, diagnosis: Diagnosis, seconds: float, marks: dict[str, tuple[Span, str]]
) -> None:
    axes = figure.add_subplot(1, 5, (4, 5), title="Interval landscape")
    cells, scale = diagnosis.landscape.T.clip(FAINTEST), LogNorm(FAINTEST, 1)
    image = axes.imshow(cells, "Greys", scale, origin="lower", extent=(0, 1, 0, seconds), aspect="auto")
    for (span, colour), marker in zip(marks.values(), "xo", strict=False):
        u, v = geometry.to_square(torch.tensor(span)).tolist()
        axes.plot(u, v * seconds, marker, color=colour, markersize=11, mew=2, fillstyle="none", clip_on=False)
    axes.set(xlabel="Position: start \N{DIVISION SIGN} the time left over", ylabel="Duration (s)")
    figure.colorbar(image, label="Probability")


def draw(diagnosis: Diagnosis, title: str, window: Span, kind: str) -> bytes:
    """`window` is in seconds, and `kind` is png or svg."""
    marks = {"answer": (diagnosis.answer, "C1")}
    if diagnosis.target != diagnosis.answer:
        marks["label"] = diagnosis.target, "C2"
    figure, file = Figure((12, 4.6), layout="constrained"), io.BytesIO()
    plain = "".join(character if character.isprintable() else " " for character in title)
    figure.suptitle(textwrap.fill(plain, 120), parse_math=False)
    _over_time(figure, diagnosis, window, marks)
    _landscape(figure, diagnosis, window[1] - window[0], marks)
    # An SVG leaves its text to the viewer's fonts, which have more scripts than matplotlib's.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format=kind, dpi=110)
    return file.getvalue()
