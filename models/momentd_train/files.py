"""Reads users' files, and writes ours so that a crash leaves the old content or the new."""

import hashlib
import json
import os
import pickle
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text") from None


def read_json_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in read_text(path).splitlines() if line.strip()]


def read_secret(path: Path) -> str:
    return read_text(path).rstrip("\n")


def sha256(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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


def compact_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def json_lines(rows: Iterable[object]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def cached(stem: Path, make: Callable[[], T]) -> T:
    """Loads what an earlier run stored at `stem`, or makes and stores it. For private work folders only."""
    path = stem.with_name(f"{stem.name}.pickle")
    if not path.exists():
        write(path, pickle.dumps(make()))
    return pickle.loads(path.read_bytes())
