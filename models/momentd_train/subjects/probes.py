"""The embeddings of the phrases that subjects are named by."""

import json
from pathlib import Path

from momentd_train.encoder.runtime import Encoders


def write(folder: Path) -> int:
    """Encodes the phrases of `probes.json` into `probes.f32`, and gives their number."""
    texts = [probe["text"] for probe in json.loads((folder / "probes.json").read_bytes())["probes"]]
    Encoders(int8=False).texts(texts).astype("<f4").tofile(folder / "probes.f32")
    return len(texts)
