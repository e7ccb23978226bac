"""Real footage for choosing settings. Nothing here trains the head."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from momentd_train.arrays import Floats, runs
from momentd_train.data import sources, video
from momentd_train.data.cache import cached
from momentd_train.data.example import Example, whole
from momentd_train.encoder.runtime import Encoders

# Parts of OpenCV's vtest.avi that pedestrians cross now and then: left, top, right, bottom.
CROPS = (
    (0, 150, 170, 290),
    (180, 140, 340, 270),
    (350, 110, 490, 220),
    (600, 240, 768, 390),
    (440, 250, 600, 380),
)
PEDESTRIAN = ("a person", "a person walking", "someone crosses the road", "a pedestrian in dark clothes")
NOT_IN_CROPS = ("a horse", "a person on a motorbike", "a police car", "a person with an umbrella")
CAPTIONED_CLIPS, CLIP_TICKS, CAPTIONS = 64, 16, 3


@dataclass(frozen=True)
class Clip:
    embeddings: Floats
    captions: Floats


def _occupied(frames: list[Image.Image]) -> list[tuple[int, int]]:
    """The ticks at which a sizeable part of the crop differs from its median picture."""
    stack = np.stack([np.asarray(frame, np.float32) for frame in frames])
    moving = np.abs(stack - np.median(stack, axis=0)).max(-1) > 40
    return runs(moving.mean((1, 2)) > 0.015)


def pedestrians(work: Path) -> list[Example]:
    """Crops of a real fixed camera, labelled by background subtraction."""

    def make() -> list[Example]:
        encoders = Encoders()
        frames = list(video.sample(sources.unpack(work / "sources") / sources.OPENCV_DATA / "vtest.avi"))
        present, absent = encoders.texts(PEDESTRIAN), encoders.texts(NOT_IN_CROPS)
        examples = []
        for box in tqdm(CROPS, "Encoding pedestrians"):
            crops = [frame.crop(box) for frame in frames]
            embeddings = encoders.images(crops)
            for part in (slice(None), slice(80), slice(80, None)):
                spans = _occupied(crops[part])
                examples += [whole(embeddings[part], query, spans) for query in present]
                examples += [whole(embeddings[part], query, []) for query in absent]
        return examples

    return cached(work / "pedestrians", make)


def composed(work: Path, captioned: Path) -> list[Example]:
    """Timelines cut together from captioned clips. Half of the queries describe a clip that is left out."""

    def make() -> list[Clip]:
        encoders, clips = Encoders(), []
        lines = (captioned / "captions.jsonl").read_text(encoding="utf-8-sig").splitlines()
        for line in tqdm([line for line in lines if line.strip()][:CAPTIONED_CLIPS], "Encoding clips"):
            entry = json.loads(line)
            frames = list(video.sample(captioned / f"{entry['vid']}.mp4"))[:CLIP_TICKS]
            clips.append(Clip(encoders.images(frames), encoders.texts(entry["captions"][:CAPTIONS])))
        return clips

    clips = cached(work / "captioned", make)
    rng, examples = np.random.default_rng(0), []
    for _ in range(200):
        missing, *chosen = (clips[i] for i in rng.permutation(len(clips))[: rng.integers(5, 13)])
        parts = [clip.embeddings[: rng.integers(6, CLIP_TICKS + 1)] for clip in chosen]
        edges = np.cumsum([0, *map(len, parts)])
        target, caption = rng.integers(len(chosen)), rng.integers(CAPTIONS)
        timeline = np.concatenate(parts)
        examples.append(
            whole(timeline, chosen[target].captions[caption], [(edges[target], edges[target + 1])])
        )
        examples.append(whole(timeline, missing.captions[caption], []))
    return examples
