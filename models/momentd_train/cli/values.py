"""Checks the values of flags."""

import argparse
import math
import re
from collections.abc import Callable

# Adds a command, given its name, what runs it and its summary.
AddCommand = Callable[[str, Callable[[argparse.Namespace], object], str], argparse.ArgumentParser]


def at_least(kind: Callable[[str], float], least: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return value

    return number


def name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", text):
        raise argparse.ArgumentTypeError("use 1 to 64 letters, digits, _ or -")
    return text
