"""Settings that the command line offers as flags."""

from dataclasses import field
from typing import TypeVar

T = TypeVar("T")


def setting(default: T, help: str, least: float = 0) -> T:
    """A dataclass's field. `least` is the lowest value that its flag takes."""
    return field(default=default, metadata={"help": help, "least": least})
