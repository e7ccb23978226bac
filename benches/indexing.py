"""What indexing is measured against: a plain script for speed, and fp32 with no gate for accuracy."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoImageProcessor, SiglipVisionModel

from momentd_train.data.video import sample
from momentd_train.encoder.checkpoint import REPOSITORY, REVISION

BATCH_SIZES = (1, 8)


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def plain_script(videos: list[Path]) -> float:
    """Seconds to encode every 2 FPS frame in fp32 at the better batch size, once the model is loaded."""
    processor = AutoImageProcessor.from_pretrained(REPOSITORY, revision=REVISION, use_fast=False)
    model = SiglipVisionModel.from_pretrained(REPOSITORY, revision=REVISION).eval()

    @torch.inference_mode()
    def encode(images: list[Image.Image]) -> int:
        return len(model(**processor(images=images, return_tensors="pt")).pooler_output)

    first = list(islice(sample(videos[0]), max(BATCH_SIZES)))
    encode(first)
    batch = min(BATCH_SIZES, key=lambda size: timed(partial(encode, first[:size])) / size)
    started = time.perf_counter()
    for video in videos:
        images = sample(video)
        while chunk := list(islice(images, batch)):
            encode(chunk)
    return time.perf_counter() - started


def accuracy(momentd: Path, labels: Path) -> dict[str, float]:
    def miou(*flags: str, **variables: str) -> float:
        command: list[str | Path] = [momentd, "eval", labels, "--json", "--method=head", *flags]
        return json.loads(subprocess.check_output(command, env={**os.environ, **variables}))["miou"]

    default, exact = miou(), miou("--no-gate", MOMENTD_INFERENCE_PRECISION="fp32")
    return {"miou": default, "miou_fp32_no_gate": exact, "miou_lost": exact - default}
