"""Real footage of pedestrians, for calibrating and choosing settings. Nothing here trains the head."""

from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from momentd_train.arrays import runs
from momentd_train.data import sources, video
from momentd_train.data.example import Example, whole
from momentd_train.encoder.runtime import Encoders
from momentd_train.files import cached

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
