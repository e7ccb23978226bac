"""The head's PyTorch weights, kept in a bundle's folder for the trainer. The daemon never reads them."""

import dataclasses
from pathlib import Path

import torch

from momentd_train.recipe import Recipe
from momentd_train.timeple.codec import Codec
from momentd_train.timeple.head import Head

FORMAT = 1
FILE = "checkpoint.pt"


def save(head: Head, recipe: Recipe, folder: Path) -> None:
    torch.save(
        {"format": FORMAT, "recipe": dataclasses.asdict(recipe), "weights": head.state_dict()}, folder / FILE
    )


def load(folder: Path) -> tuple[Head, Recipe]:
    stored = torch.load(folder / FILE, map_location="cpu", weights_only=True)
    if stored.get("format") != FORMAT:
        raise ValueError(
            f"{folder / FILE} has format {stored.get('format')}; this trainer reads format {FORMAT}"
        )
    recipe = Recipe(**stored["recipe"])
    head = Head(Codec(recipe.sigma, recipe.alpha))
    head.load_state_dict(stored["weights"])
    return head.eval(), recipe
