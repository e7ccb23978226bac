"""The publisher's checkpoint: its identity, and where each tensor lies in it."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download

REPOSITORY = "google/siglip2-base-patch16-224"
REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.json"
TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"

WIDTH = 768
HEADS = 12
LAYERS = 12
IMAGE_SIZE = 224
PATCH_SIZE = 16
TEXT_TOKENS = 64


@dataclass(frozen=True)
class Tensor:
    """A float32 tensor's place in the weights file."""

    shape: tuple[int, ...]
    offset: int
    length: int


def fetch(name: str) -> Path:
    """The real path of one of the checkpoint's files, downloaded if need be."""
    return Path(hf_hub_download(REPOSITORY, name, revision=REVISION)).resolve()


def tensors(weights: Path) -> dict[str, Tensor]:
    """The table of contents of a safetensors file, with offsets from the start of the file."""
    with weights.open("rb") as file:
        (size,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(size))
    header.pop("__metadata__", None)
    table = {}
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        table[name] = Tensor(tuple(entry["shape"]), 8 + size + begin, end - begin)
    return table
