"""Writes a bundle for the `captioner` slot."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from momentd_train import bundles
from momentd_train.base.export import codec_entry
from momentd_train.captioner import checkpoint, graphs, original
from momentd_train.captioner.prompt import Prompt
from momentd_train.encoder.checkpoint import tensors
from momentd_train.events import files as event_files

EVENT_FILES = ("events.onnx", "events.json")
REFERENCE_TOKENS = 4
REFERENCE_SQUARES = 4  # along each side


def _reference_picture(colours: list[list[int]]) -> Image.Image:
    squares = Image.fromarray(np.array(colours, np.uint8).reshape(REFERENCE_SQUARES, REFERENCE_SQUARES, 3))
    return squares.resize((checkpoint.IMAGE_SIZE,) * 2, Image.Resampling.NEAREST)


def _reference(model: Any, prompt: Prompt) -> bytes:  # noqa: ANN401
    colours = np.random.default_rng(0).integers(256, size=(REFERENCE_SQUARES**2, 3)).tolist()
    pictures = [_reference_picture(colours)]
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
    captioner = {
        "repository": checkpoint.REPOSITORY,
        "revision": checkpoint.REVISION,
        "weights": bundles.file_entry(checkpoint.WEIGHTS, checkpoint.fetch(checkpoint.WEIGHTS)),
        "tokenizer": bundles.file_entry(checkpoint.TOKENIZER, checkpoint.fetch(checkpoint.TOKENIZER)),
        "image": {"size": checkpoint.IMAGE_SIZE, "resize": "squash-bilinear", "mean": 0.5, "std": 0.5},
        "cache": checkpoint.CACHE,
        **prompt.model_dump(),
    }
    fields = {"captioner": captioner, "codec": codec_entry(codec)}
    (folder / bundles.SIGNATURE).unlink(missing_ok=True)
    bundles.write(folder, name, "captioner", fields, made, EVENT_FILES)
