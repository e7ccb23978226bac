"""Keeps the results of slow steps between runs."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def cached(stem: Path, make: Callable[[], T]) -> T:
    """Loads what an earlier run stored at `stem`, or makes and stores it. For private work folders only."""
    path = stem.with_name(f"{stem.name}.pickle")
    if path.exists():
        stored: T = pickle.loads(path.read_bytes())
        return stored
    value = make()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_bytes(pickle.dumps(value))
    partial.replace(path)
    return value
