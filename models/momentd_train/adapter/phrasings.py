"""Other ways to type a taught text. They get keys of their own, because the gate is too narrow for them."""

from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from momentd_train.encoder.runtime import Encoders

SOMEONE = ("person", "someone", "somebody")


def phrasings(word: str) -> list[str]:
    first, _, rest = word.partition(" ")
    if first in SOMEONE:
        return [f"{who} {rest}".strip() for who in ("a person", "the person", *SOMEONE)]
    return [word, f"{'an' if word[:1] in 'aeiou' else 'a'} {word}", f"the {word}"]


@cache
def _encoders(base: Path) -> Encoders:
    return Encoders(int8=False, base=base)  # it loads faster, and these are few texts


def keys(word: str, base: Path) -> Tensor:
    try:
        return torch.from_numpy(_encoders(base).texts(phrasings(word)))
    except ValueError:  # with an article, it is too long to be asked
        return torch.zeros(0)
