"""The default head's recipe, from rendered scenes to trained weights."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from tqdm import tqdm

from momentd_train.base import pretrain, sft
from momentd_train.data import composed, validation
from momentd_train.data.composer import Composer
from momentd_train.data.corpus import Corpus
from momentd_train.data.example import Example, context_of
from momentd_train.data.library import Library
from momentd_train.settings import setting
from momentd_train.timeple.codec import Codec
from momentd_train.timeple.head import MAX_FRAMES, Head


@dataclass(frozen=True)
class Recipe:
    seed: int = setting(0, "seeds the scenes, the composed videos and the weights")
    scenes: int = setting(62, "how many scenes to render", least=1)
    sigma: float = setting(0.005, "the width of the soft target", least=0.001)
    alpha: float = setting(0.09, "the reach of refinement")
    geometry_steps: int = setting(1000, "steps of geometry pretraining")
    frozen_steps: int = setting(4400, "steps of SFT with the codec frozen")
    free_steps: int = setting(400, "steps of SFT with the codec free")
    # Most training windows hold their event, and most of a camera's day does not.
    caution: float = setting(0.5, "taken off the presence logit after training")
    calibration_windows: int = setting(600, "how many rendered windows calibrate the confidence", least=20)


def train_codec(recipe: Recipe, device: torch.device) -> Codec:
    torch.manual_seed(recipe.seed)
    codec = Codec(recipe.sigma, recipe.alpha).to(device)
    pretrain.train(codec, recipe.geometry_steps)
    return codec


def train_head(recipe: Recipe, codec: Codec, corpus: Corpus) -> Head:
    torch.manual_seed(recipe.seed)
    head = Head(codec).to(codec.factors.device)
    sft.train(head, Composer(corpus.training, recipe.seed), recipe.frozen_steps, recipe.free_steps)
    head.presence_shift.fill_(-recipe.caution)
    return head.eval()


def _rendered(corpus: Corpus, seed: int, count: int) -> list[Example]:
    """Whole ranges."""
    composer = Composer(corpus.held_out, seed)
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
