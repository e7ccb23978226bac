"""The default head's recipe, from rendered scenes to trained weights."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from tqdm import tqdm

from momentd_train.data import composed, validation
from momentd_train.data.corpus import Corpus
from momentd_train.data.example import Example, context_of
from momentd_train.data.library import Library
from momentd_train.data.timelines import Composer
from momentd_train.stages import pretrain, sft
from momentd_train.timeple.codec import Codec
from momentd_train.timeple.head import MAX_FRAMES, Head


@dataclass(frozen=True)
class Recipe:
    seed: int = 0
    scenes: int = 62
    sigma: float = 0.005
    alpha: float = 0.09
    geometry_steps: int = 1000
    frozen_steps: int = 4400
    free_steps: int = 400
    # Most training windows hold their event, and most of a camera's day does not.
    caution: float = 0.5
    calibration_windows: int = 600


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


def _rendered(corpus: Corpus, seed: int, count: int) -> list[Example]:
    """Whole ranges from the held-out scenes, or from all if there are too few to hold any out."""
    held_out = corpus.split(held_out=True)
    composer = Composer(held_out if held_out.scenes else corpus, seed)
    examples = (composer.example(int(composer.rng.integers(30, MAX_FRAMES + 1))) for _ in range(count))
    return [replace(e, context=context_of(e.embeddings @ e.query)) for e in examples]


def calibration_sets(
    recipe: Recipe, corpus: Corpus, work: Path, footage: Path | None
) -> dict[str, list[Example]]:
    sets = {"rendered": _rendered(corpus, recipe.seed + 1, recipe.calibration_windows)}
    if footage:
        library = Library(work)
        sets["pedestrians"] = validation.pedestrians(work)
        for name in composed.SETS:
            questions = tqdm(composed.questions(footage, name, "fit"), f"Encoding {name}", mininterval=2)
            sets[name] = [library.example(footage, question) for question in questions]
    return sets


def validation_sets(recipe: Recipe, corpus: Corpus, work: Path) -> dict[str, list[Example]]:
    return {
        "rendered": _rendered(corpus, recipe.seed + 2, recipe.calibration_windows),
        "pedestrians": validation.pedestrians(work),
    }
