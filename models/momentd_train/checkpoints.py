"""PyTorch checkpoints, each with the version of its format."""

import io
from pathlib import Path
from typing import Any

import torch

from momentd_train import files

FORMAT = 1


def save(path: Path, parts: dict[str, Any]) -> None:
    file = io.BytesIO()
    torch.save({"format": FORMAT, **parts}, file)
    files.write(path, file.getvalue())


def load(path: Path) -> dict[str, Any]:
    parts: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    if parts.get("format") != FORMAT:
        raise ValueError(f"{path} has format {parts.get('format')}; this trainer reads format {FORMAT}")
    return parts
