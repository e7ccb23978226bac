"""The PyTorch weights, kept in a bundle's folder for the trainer. The daemon never reads them."""

import dataclasses
from pathlib import Path

import torch

from momentd_train import checkpoints
from momentd_train.base.recipe import Recipe
from momentd_train.judge.blanks import Blanks
from momentd_train.judge.model import Judge
from momentd_train.timeple.codec import Codec
from momentd_train.timeple.head import Head

FILE = "checkpoint.pt"


def save(head: Head, judge: Judge, recipe: Recipe, folder: Path) -> None:
    parts = {"recipe": dataclasses.asdict(recipe), "weights": head.state_dict(), "judge": judge.state_dict()}
    checkpoints.save(folder / FILE, parts)


def load(folder: Path) -> tuple[Head, Judge, Recipe]:
    stored = checkpoints.load(folder / FILE)
    recipe = Recipe(**stored["recipe"])
    head = Head(Codec(recipe.sigma, recipe.alpha))
    head.load_state_dict(stored["weights"])
    state = stored["judge"]
    usual = torch.stack([state["usual_picture"], state["usual_caption"]])
    blanks = Blanks(state["blanks.pictures"], state["blanks.phrases"])
    judge = Judge(blanks, state["bank"], state["attributes"], state["groups"], usual)
    judge.load_state_dict(state)
    return head.eval(), judge, recipe
