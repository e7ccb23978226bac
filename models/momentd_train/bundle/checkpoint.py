"""The PyTorch weights, kept in a bundle's folder for the trainer. The daemon never reads them."""

import dataclasses
from pathlib import Path

import torch

from momentd_train.judge.blanks import Blanks
from momentd_train.judge.model import Judge
from momentd_train.recipe import Recipe
from momentd_train.timeple.codec import Codec
from momentd_train.timeple.head import Head

FORMAT = 1
FILE = "checkpoint.pt"


def save(head: Head, judge: Judge, recipe: Recipe, folder: Path) -> None:
    parts = {"recipe": dataclasses.asdict(recipe), "weights": head.state_dict(), "judge": judge.state_dict()}
    torch.save({"format": FORMAT, **parts}, folder / FILE)


def load(folder: Path) -> tuple[Head, Judge, Recipe]:
    stored = torch.load(folder / FILE, map_location="cpu", weights_only=True)
    if stored.get("format") != FORMAT:
        raise ValueError(
            f"{folder / FILE} has format {stored.get('format')}; this trainer reads format {FORMAT}"
        )
    recipe = Recipe(**stored["recipe"])
    head = Head(Codec(recipe.sigma, recipe.alpha))
    head.load_state_dict(stored["weights"])
    state = stored["judge"]
    usual = torch.stack([state["usual_picture"], state["usual_caption"]])
    blanks = Blanks(state["blanks.pictures"], state["blanks.phrases"])
    judge = Judge(blanks, state["bank"], state["attributes"], state["groups"], usual)
    judge.load_state_dict(state)
    return head.eval(), judge, recipe
