"""The default head's recipe, from rendered scenes to trained weights."""

from dataclasses import dataclass
from pathlib import Path

import torch

from momentd_train.data import validation
from momentd_train.data.corpus import Corpus
from momentd_train.data.example import Example
from momentd_train.data.timelines import Composer
from momentd_train.stages import pretrain, sft
from momentd_train.timeple.codec import Codec
from momentd_train.timeple.head import MAX_FRAMES, Head

VALIDATION_WINDOWS = 600


@dataclass(frozen=True)
class Recipe:
    seed: int = 0
    scenes: int = 62
    sigma: float = 0.005
    alpha: float = 0.09
    geometry_steps: int = 1000
    frozen_steps: int = 3200
    free_steps: int = 400
    # Most training windows hold their event, and most of a camera's day does not.
    caution: float = 0.5


def train_codec(recipe: Recipe, device: torch.device) -> Codec:
    torch.manual_seed(recipe.seed)
    codec = Codec(recipe.sigma, recipe.alpha).to(device)
    pretrain.train(codec, recipe.geometry_steps)
    return codec


def train_head(recipe: Recipe, codec: Codec, corpus: Corpus) -> Head:
    torch.manual_seed(recipe.seed)
    head = Head(codec).to(codec.factors.device)
    sft.train(
        head, Composer(corpus.split(held_out=False), recipe.seed), recipe.frozen_steps, recipe.free_steps
    )
    head.presence_shift.fill_(-recipe.caution)
    return head.eval()


def validation_sets(corpus: Corpus, work: Path, captioned: Path | None) -> dict[str, list[Example]]:
    composer = Composer(corpus.split(held_out=True), seed=1)
    lengths = composer.rng.integers(30, MAX_FRAMES + 1, VALIDATION_WINDOWS)
    sets = {
        "rendered": [composer.example(int(n)) for n in lengths],
        "pedestrians": validation.pedestrians(work),
    }
    if captioned:
        sets["captioned"] = validation.composed(work, captioned)
    return sets
