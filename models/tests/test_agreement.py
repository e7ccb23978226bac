"""The daemon and the trainer on the same video. Tokens are compared each time the daemon loads a bundle."""

import json

import numpy as np
import pytest
from conftest import DEFAULT, sample_frames, write_video

from momentd_train.arrays import unit
from momentd_train.base import checkpoint, validate
from momentd_train.data import video
from momentd_train.data.example import whole
from momentd_train.encoder.runtime import Encoders

QUERY = "A Hand"


def stored_embeddings(path):
    """Reads a segment as docs/reference/storage.md describes it."""
    data = path.read_bytes()
    header = json.loads(data[12:2044])
    record = np.dtype(
        {
            "names": ["row", "scale", "kind"],
            "formats": ["<u4", "<f4", "u1"],
            "offsets": [16, 20, 40],
            "itemsize": 64,
        }
    )
    ticks = np.frombuffer(data, record, header["capacity"], 4096)
    ticks = ticks[ticks["kind"] > 0]
    rows = np.frombuffer(data, np.int8, offset=4096 + 64 * header["capacity"]).reshape(
        -1, header["dimensions"]
    )
    return rows[ticks["row"]] * ticks["scale"][:, None]


@pytest.mark.slow
def test_embeddings_and_intervals_agree(ground, tmp_path):
    clip = write_video(tmp_path / "clip.mov", sample_frames()[-14:])
    answer = ground("--no-gate", clip, QUERY, MOMENTD_INFERENCE_PRECISION="fp32")
    encoders = Encoders(int8=False)
    embeddings = encoders.images(video.sample(clip))
    (segment,) = tmp_path.glob("videos/*/*.index")
    assert np.sum(unit(stored_embeddings(segment)) * embeddings, axis=1).min() >= 0.998

    head, judge, _ = checkpoint.load(DEFAULT)
    best = validate.judged(head, judge)(whole(embeddings, encoders.texts([QUERY])[0], []))[0]
    moment = answer["moments"][0]
    # A tick is centred on its frame, so the window starts a quarter of a second before the first one.
    assert moment["start_s"] == pytest.approx(best.start / 2 - 0.25, abs=0.05)
    assert moment["end_s"] == pytest.approx(best.end / 2, abs=0.3)
    assert moment["confidence"] == pytest.approx(best.confidence, abs=0.02)
