"""Reads users' files, and writes ours so that a crash leaves the old content or the new."""

import json
import os
from pathlib import Path


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text") from None


def read_secret(path: Path) -> str:
    return read_text(path).rstrip("\n")


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _create(folder: Path) -> None:
    if not folder.is_dir():
        _create(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def write(path: Path, content: bytes) -> None:
    _create(path.parent)
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
    _sync(path.parent)


def write_json(path: Path, value: object) -> None:
    write(path, json.dumps(value, indent=2).encode() + b"\n")
