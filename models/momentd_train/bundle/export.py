"""Exports a head and its judge, with the encoders' graphs and a manifest, as a bundle folder."""

import hashlib
import io
import json
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor

from momentd_train.bundle import reference
from momentd_train.encoder import checkpoint, graphs
from momentd_train.encoder.runtime import Encoders
from momentd_train.judge.model import Case, Judge
from momentd_train.search import MIN_CONFIDENCE
from momentd_train.timeple.geometry import GRID
from momentd_train.timeple.head import MAX_FRAMES, Grounding, Head, even_anchors

FORMAT = 1
REFERENCE_COSINE = 0.985


def graph(
    model: torch.nn.Module, inputs: dict[str, Tensor], outputs: list[str], varying: dict[str, dict[int, str]]
) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but it writes opset 17 directly, as the encoders' graphs are.
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", "Constant folding")
        torch.onnx.export(
            model,
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=varying,
            opset_version=graphs.OPSET,
            # ONNX Runtime folds at load time. Folding here would store the judge's bank twice, in float32.
            do_constant_folding=False,
            dynamo=False,
        )
    onnx.checker.check_model(file.getvalue())
    return file.getvalue()


def head_graph(head: torch.nn.Module) -> bytes:
    frames = 8
    inputs = {
        "embeddings": torch.zeros(1, frames, checkpoint.WIDTH),
        "query": torch.zeros(1, checkpoint.WIDTH),
        "context": torch.zeros(1, 2),
        "anchors": even_anchors(frames),
        "learned": torch.tensor(1.0),
    }
    varying = {"embeddings": {1: "frames"}, "anchors": {0: "frames"}, "inside": {1: "frames"}}
    return graph(head, inputs, list(Grounding._fields), varying)


def judge_graph(judge: torch.nn.Module) -> bytes:
    width = checkpoint.WIDTH
    case = Case(*(torch.ones(shape) for shape in [(width,), (4, 2, width), (4, 5), (6, width), (3,)]))
    varying = {name: {0: "candidates"} for name in ("looks", "facts", "confidence")}
    return graph(judge, case._asdict(), ["confidence"], {**varying, "scene": {0: "samples"}})


def file_entry(name: str, path: Path) -> dict[str, str | int]:
    """How a manifest names an encoder's weights or tokenizer."""
    with path.open("rb") as file:
        return {
            "name": name,
            "bytes": path.stat().st_size,
            "sha256": hashlib.file_digest(file, "sha256").hexdigest(),
        }


def write(head: Head, judge: Judge, name: str, folder: Path) -> None:
    """A base with SigLIP2 as its encoder."""
    head = head.cpu().eval()
    weights = checkpoint.fetch(checkpoint.WEIGHTS)
    table = checkpoint.tensors(weights)
    files = {"head.onnx": head_graph(head), "judge.onnx": judge_graph(judge)}
    for model, build in (("vision", graphs.vision_graph), ("text", graphs.text_graph)):
        for suffix, int8 in (("", False), ("-int8", True)):
            files[f"{model}{suffix}.onnx"] = build(table, checkpoint.WEIGHTS, int8).SerializeToString()
    folder.mkdir(parents=True, exist_ok=True)
    for file, content in files.items():
        (folder / file).write_bytes(content)
    encoder = {
        "repository": checkpoint.REPOSITORY,
        "revision": checkpoint.REVISION,
        "weights": file_entry(checkpoint.WEIGHTS, weights),
        "tokenizer": file_entry(checkpoint.TOKENIZER, checkpoint.fetch(checkpoint.TOKENIZER)),
        "dimensions": checkpoint.WIDTH,
        "image": {"size": checkpoint.IMAGE_SIZE, "resize": "squash-bilinear", "mean": 0.5, "std": 0.5},
        "text": {"tokens": checkpoint.TEXT_TOKENS, "table_offset": table[checkpoint.TOKEN_TABLE].offset},
    }
    seal(head, judge, name, folder, encoder, list(files))


def seal(
    head: Head, judge: Judge, name: str, folder: Path, encoder: dict[str, Any], files: list[str]
) -> None:
    """Adds the reference outputs and the manifest to the `files` that are in `folder`."""
    references = reference.files(head, judge, Encoders(False, folder, encoder))
    for file, content in references.items():
        (folder / file).write_bytes(content)
    manifest = {
        "format": FORMAT,
        "name": name,
        "slot": "base",
        "encoder": encoder,
        "codec": {
            "grid": GRID,
            "sigma": head.codec.sigma,
            "alpha": head.codec.alpha,
            "max_frames": MAX_FRAMES,
        },
        "thresholds": {
            "min_confidence": MIN_CONFIDENCE,
            "reference_cosine": REFERENCE_COSINE,
        },
        "files": {
            file: hashlib.sha256((folder / file).read_bytes()).hexdigest()
            for file in sorted([*files, *references])
        },
    }
    # The manifest goes last: until then its hashes mark the folder as incomplete.
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")
