"""Writes a bundle for the `captioner` slot."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from momentd_train.bundle.export import FORMAT
from momentd_train.captioner import checkpoint, graphs, original
from momentd_train.captioner.prompt import Prompt
from momentd_train.encoder.checkpoint import tensors
from momentd_train.events import files as event_files
from momentd_train.timeple.geometry import GRID
from momentd_train.timeple.head import MAX_FRAMES
from momentd_train.workstation import bundles, files

EVENT_FILES = ("events.onnx", "events.json")
REFERENCE_TOKENS = 4
REFERENCE_SQUARES = 4  # along each side


def _download(name: str) -> dict[str, str | int]:
    path = checkpoint.fetch(name)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"name": name, "bytes": path.stat().st_size, "sha256": digest}


def reference_picture(colours: list[list[int]]) -> Image.Image:
    squares = Image.fromarray(np.array(colours, np.uint8).reshape(REFERENCE_SQUARES, REFERENCE_SQUARES, 3))
    return squares.resize((checkpoint.IMAGE_SIZE,) * 2, Image.Resampling.NEAREST)


def _reference(model: Any, prompt: Prompt) -> bytes:  # noqa: ANN401
    colours = np.random.default_rng(0).integers(256, size=(REFERENCE_SQUARES**2, 3)).tolist()
    pictures = [reference_picture(colours)]
    tokens, logit = original.greedy(model, prompt.tokens(1), pictures, prompt.stops, REFERENCE_TOKENS)
    reference = {"pictures": [{"colours": colours}], "tokens": tokens, "logit": round(logit, 4)}
    return json.dumps(reference).encode() + b"\n"


def write(folder: Path, name: str, prompt: Prompt, model: Any, lora: graphs.Lora) -> None:  # noqa: ANN401
    """`model` is transformers' own, with `lora` in effect. The event head's files are already in `folder`."""
    codec = event_files.load(folder).codec
    table = tensors(checkpoint.fetch(checkpoint.WEIGHTS))
    made = {
        "vision.onnx": graphs.vision_graph(table).SerializeToString(),
        "decoder.onnx": graphs.decoder_graph(table, lora).SerializeToString(),
        "reference.json": _reference(model, prompt),
    }
    listed = made | {file: (folder / file).read_bytes() for file in EVENT_FILES}
    manifest = {
        "format": FORMAT,
        "name": name,
        "slot": "captioner",
        "captioner": {
            "repository": checkpoint.REPOSITORY,
            "revision": checkpoint.REVISION,
            "weights": _download(checkpoint.WEIGHTS),
            "tokenizer": _download(checkpoint.TOKENIZER),
            "image": {"size": checkpoint.IMAGE_SIZE, "resize": "squash-bilinear", "mean": 0.5, "std": 0.5},
            "cache": checkpoint.CACHE,
            **prompt.model_dump(),
        },
        "codec": {"grid": GRID, "sigma": codec.sigma, "alpha": codec.alpha, "max_frames": MAX_FRAMES},
        "files": {file: hashlib.sha256(content).hexdigest() for file, content in sorted(listed.items())},
    }
    for file, content in made.items():
        files.write(folder / file, content)
    (folder / bundles.SIGNATURE).unlink(missing_ok=True)
    # The manifest goes last: until then its hashes mark the folder as incomplete.
    files.write_json(folder / bundles.MANIFEST, manifest)
