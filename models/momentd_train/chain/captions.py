"""Trains the captioner's LoRA: SFT, then M-DPO of each caption given the true interval or key frame."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice, takewhile

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from momentd_train.arrays import Floats
from momentd_train.captioner import prompt
from momentd_train.captioner.lora import Answer, LoraCaptioner, Packed
from momentd_train.captioner.runtime import Captioner
from momentd_train.chain import data, metrics, preference
from momentd_train.chain.settings import Settings
from momentd_train.optimise import optimise

SFT_RATE = 2e-3
DPO_RATE = 2e-4
CAPTIONS = 8  # of one picture, in a step
TEMPERATURE = 0.8


@dataclass(frozen=True)
class CaptionExample:
    features: Floats
    captions: tuple[str, ...]


def examples(
    videos: list[data.DescribedVideo], captioner: Captioner, settings: Settings
) -> list[CaptionExample]:
    steps = data.caption_steps(videos, len(captioner.prompt.prompts), settings.pictures, settings.seed)
    seen = data.features(captioner, (frame for step in steps for frame in step.frames))
    return [
        CaptionExample(np.concatenate([seen[frame] for frame in step.frames]), step.captions)
        for step in steps
    ]


def untrained(settings: Settings, device: torch.device) -> LoraCaptioner:
    """True captions start with any word, and may hold commas."""
    torch.manual_seed(settings.seed)
    return LoraCaptioner(prompt.default(lead="", late_stops=()), settings.lora_layers, device)


def answer(caption: str, asked: prompt.Prompt) -> Answer:
    """The tokens of a caption's first sentence, and a stop."""
    text = " ".join(caption.split()).lstrip(". ")
    tokens = prompt.words(f" {text[:1].upper()}{text[1:]}")
    return [*islice(takewhile(lambda t: t not in asked.stops, tokens), asked.most_tokens - 1), asked.stops[0]]


def epochs(count: int, rng: np.random.Generator) -> Iterator[int]:
    while True:
        yield from rng.permutation(count).tolist()


def cross_entropy(captioner: LoraCaptioner, packed: Packed) -> Tensor:
    return -captioner.log_likelihoods(packed).sum() / sum(map(len, packed.answers))


def supervise(captioner: LoraCaptioner, examples: list[CaptionExample], settings: Settings) -> None:
    rng = np.random.default_rng(settings.seed)
    order = epochs(len(examples), rng)

    @cache
    def packed(index: int) -> Packed:
        return captioner.pack(
            examples[index].features, [answer(c, captioner.prompt) for c in examples[index].captions]
        )

    def loss() -> Tensor:
        whole = packed(next(order))
        return cross_entropy(
            captioner, whole.only(sorted(rng.permutation(len(whole.answers))[:CAPTIONS].tolist()))
        )

    optimise("SFT of captions", captioner.model, loss, settings.caption_steps, SFT_RATE)


def align(captioner: LoraCaptioner, examples: list[CaptionExample], settings: Settings) -> int:
    """Gives the number of pairs. With the true times, an event's share of SODA_c is its caption's METEOR."""
    torch.manual_seed(settings.seed)
    ranked: list[tuple[Packed, Tensor, Tensor]] = []
    for example in tqdm(examples[: settings.dpo_steps], "Samples", disable=None):
        answers = captioner.sample(example.features, preference.SAMPLES, TEMPERATURE)
        scores = [100 * metrics.meteor(captioner.prompt.caption(each), example.captions) for each in answers]
        if len(pairs := preference.pairs(scores, settings.gamma)):
            packed = captioner.pack(example.features, answers)
            with torch.no_grad():
                ranked.append((packed, captioner.log_likelihoods(packed), pairs))
    order = epochs(len(ranked), np.random.default_rng(settings.seed))

    def loss() -> Tensor:
        packed, reference, pairs = ranked[next(order)]
        return preference.losses(captioner.log_likelihoods(packed), reference, pairs).mean()

    if ranked:
        optimise("M-DPO of captions", captioner.model, loss, settings.dpo_steps, DPO_RATE)
    return sum(len(pairs) for *_, pairs in ranked)
