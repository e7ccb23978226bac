"""Files that are either whole or not there."""

import io
import os
from pathlib import Path
from typing import Any

import torch

FORMAT = 1


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def save(path: Path, parts: dict[str, Any]) -> None:
    file = io.BytesIO()
    torch.save({"format": FORMAT, **parts}, file)
    write(path, file.getvalue())


def load(path: Path) -> dict[str, Any]:
    parts: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    if parts.get("format") != FORMAT:
        raise ValueError(f"{path} has format {parts.get('format')}; this trainer reads format {FORMAT}")
    return parts
