"""Times indexing a folder of videos: momentd against a plain PyAV + transformers script.

The script encodes every 2 FPS frame in fp32, at whichever batch size suits this machine. Its imports and
model load are not timed. momentd is timed as a user runs it, from process start to exit with an empty cache,
so its time includes loading and checking its models and answering one query for each video.
"""

import argparse
import json
import os
import subprocess
import tempfile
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


def plain_script(videos: list[Path]) -> tuple[float, int]:
    """Its time, and the number of frames."""
    processor = AutoImageProcessor.from_pretrained(REPOSITORY, revision=REVISION, use_fast=False)
    model = SiglipVisionModel.from_pretrained(REPOSITORY, revision=REVISION).eval()

    @torch.inference_mode()
    def encode(images: list[Image.Image]) -> int:
        return len(model(**processor(images=images, return_tensors="pt")).pooler_output)

    first = list(islice(sample(videos[0]), max(BATCH_SIZES)))
    encode(first)
    batch = min(BATCH_SIZES, key=lambda size: timed(partial(encode, first[:size])) / size)
    started, frames = time.perf_counter(), 0
    for video in videos:
        images = sample(video)
        while chunk := list(islice(images, batch)):
            frames += encode(chunk)
    return time.perf_counter() - started, frames


def momentd(binary: Path, videos: list[Path]) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        labels = Path(scratch, "labels.jsonl")
        rows = ({"qid": v.name, "query": "a person", "vid": v.name, "relevant_windows": []} for v in videos)
        labels.write_text("".join(json.dumps(row) + "\n" for row in rows))
        command: list[str | Path] = [binary, "eval", labels, "--videos", videos[0].parent, "--method", "head"]
        environment = {**os.environ, "MOMENTD_CACHE_DIR": scratch}
        return timed(lambda: subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder of .mp4 files")
    parser.add_argument("--momentd", type=Path, default=Path("target/release/momentd"))
    parser.add_argument("--target", type=float, default=2.5, help="fail under this speed-up")
    arguments = parser.parse_args()
    videos = sorted(arguments.folder.glob("*.mp4"))
    if not videos:
        parser.error(f"there is no .mp4 file in {arguments.folder}")

    ours = momentd(arguments.momentd, videos)
    theirs, frames = plain_script(videos)
    print(f"{len(videos)} videos, {frames} frames at 2 FPS, {os.cpu_count()} cores")
    for name, seconds in (("PyAV + transformers", theirs), ("momentd", ours)):
        print(f"{name:20} {seconds:6.1f} s  {1000 * seconds / frames:4.0f} ms a frame")
    print(f"momentd is {theirs / ours:.2f} times as fast (target {arguments.target})")
    return int(theirs / ours < arguments.target)


if __name__ == "__main__":
    raise SystemExit(main())
