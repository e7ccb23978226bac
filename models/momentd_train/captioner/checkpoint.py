"""The publisher's checkpoint: its identity and its shape."""

from pathlib import Path

from huggingface_hub import hf_hub_download

REPOSITORY = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
REVISION = "9cda5c165b28c68a52e9bb542d2b89f0f6963709"
WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.json"

IMAGE_SIZE = 512
PATCHES = 32  # along each side
SHUFFLE = 4  # the connector joins this many patches along each side into one token
IMAGE_TOKENS = (PATCHES // SHUFFLE) ** 2
IMAGE_TOKEN = 49190

WIDTH = 576
LAYERS = 30
HEADS = 9
KEY_HEADS = 3
HEAD_WIDTH = 64
VOCABULARY = 49280
ROPE_BASE = 100_000
EPSILON = 1e-5
# What one position leaves for later ones: each layer's keys, then its values.
CACHE = (2 * LAYERS, KEY_HEADS, HEAD_WIDTH)


def fetch(name: str) -> Path:
    """The real path of one of the checkpoint's files, downloaded if need be."""
    return Path(hf_hub_download(REPOSITORY, name, revision=REVISION)).resolve()
