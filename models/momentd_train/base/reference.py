"""A bundle's reference inputs, and what they must give. The daemon checks every provider against them."""

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter

from momentd_train.arrays import Floats, unit
from momentd_train.base import sft, validate
from momentd_train.data.example import whole
from momentd_train.encoder.runtime import Encoders
from momentd_train.files import compact_json
from momentd_train.judge.model import Judge
from momentd_train.search import decode
from momentd_train.timeple.head import Head

TEXTS = ("a red ball on the grass", "Ein  FAHRRAD, 自転車 <eos> 🚲")
# The pictures are drawn at this size, and then scaled to the encoder's.
SIDE = 224
# The ticks of the reference window at which the ball is there.
WINDOW_TICKS, BALL_TICKS = 24, (*range(4, 9), *range(15, 21))


def _picture(ball: bool, size: int) -> Image.Image:
    """A house in a field, with or without a red ball."""
    image = Image.new("RGB", (SIDE, SIDE), (150, 190, 230))
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 120, SIDE, SIDE), (70, 130, 60))
    draw.rectangle((130, 70, 200, 130), (220, 210, 190))
    draw.polygon([(120, 70), (165, 35), (210, 70)], (90, 70, 60))
    draw.rectangle((155, 95, 175, 130), (60, 50, 50))
    if ball:
        for ring in range(50):
            draw.circle(
                (80 - ring * 0.3, 150 - ring * 0.3), 55 - ring, (150 + 2 * ring, 15 + ring, 15 + ring)
            )
    return image.filter(ImageFilter.GaussianBlur(0.7)).resize((size, size), Image.Resampling.BILINEAR)


def _rounded(values: Floats) -> list[float]:
    return [round(float(value), 6) for value in values]


def files(head: Head, judge: Judge, encoders: Encoders) -> dict[str, bytes]:
    pictures = [_picture(ball, encoders.spec["image"]["size"]) for ball in (False, True)]
    seen, said = encoders.images(pictures), encoders.texts(TEXTS)

    ball = np.isin(np.arange(WINDOW_TICKS), BALL_TICKS).astype(int)
    window = unit(seen[ball] + np.random.default_rng(0).normal(0, 0.003, (WINDOW_TICKS, seen.shape[1])))
    example = whole(window, said[0], [])
    with torch.no_grad():
        modes = decode(*sft.run(head, [example]), head.codec.alpha)[:2]
    moments = validate.judged(head, judge)(example)[:2]
    reference = {
        "pictures": [_rounded(embedding) for embedding in seen],
        "texts": [
            {"text": text, "tokens": encoders.tokens(text), "embedding": _rounded(embedding)}
            for text, embedding in zip(TEXTS, said, strict=True)
        ],
        "window": {
            "query": example.query.tolist(),
            "modes": [[mode.start, mode.end, mode.confidence] for mode in modes],
            "moments": [[m.start / WINDOW_TICKS, m.end / WINDOW_TICKS, m.confidence] for m in moments],
        },
    }
    return {
        "reference.json": compact_json(reference),
        "reference-pictures.rgb": b"".join(picture.tobytes() for picture in pictures),
        "reference-window.f32": window.astype("<f4").tobytes(),
    }
