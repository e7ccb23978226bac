"""Makes an excerpt from a device's stored pictures."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np

from momentd_train.arrays import Floats, runs
from momentd_train.curation import segments
from momentd_train.curation.excerpt import Excerpt
from momentd_train.curation.remote import Refused, Remote, View
from momentd_train.data import video
from momentd_train.data.video import TICK_S, Frame
from momentd_train.encoder.runtime import Encoders
from momentd_train.intervals import Span, overlap

# In ticks. A minute of pictures stays well under the size that a device sends.
PIECE, LONGEST = 120, 2400
# A clip is this black where the device has no picture.
BLANK = 1e-3


@contextmanager
def fetched(
    remote: Remote, view: View, span: Span, core: Span, source: Encoders | Floats
) -> Iterator[tuple[Excerpt, float]]:
    """The unbroken pictures of `span` that hold `core`, and when they start. Times are in seconds.

    `source` has an embedding for each tick of `span`, or makes them. The pictures are deleted afterwards.
    """
    count = max(1, round((span[1] - span[0]) / TICK_S))
    if count > LONGEST:
        raise Refused(f"with its surroundings it lasts over {LONGEST * TICK_S / 60:g} minutes")
    with tempfile.TemporaryDirectory() as folder:
        frames = [(Path(folder, f"{tick // PIECE}.mp4"), tick % PIECE) for tick in range(count)]
        looks: dict[int, Floats] = {}
        for first in range(0, count, PIECE):
            end, path = min(count, first + PIECE), frames[first][0]
            path.write_bytes(remote.clip(view, (span[0] + first * TICK_S, span[0] + end * TICK_S)))
            try:
                looks |= zip(range(first, end), map(segments.look, video.sample(path)), strict=False)
            except (av.FFmpegError, IndexError):
                raise Refused("its clip cannot be decoded") from None
        shown = [
            tick in looks and np.linalg.norm(looks[tick][segments.PARTS[0]]) > BLANK for tick in range(count)
        ]
        start, stop = ((at - span[0]) / TICK_S for at in core)
        first, end = max(runs(np.array(shown)), key=lambda run: overlap(run, (start, stop)), default=(0, 0))
        if overlap((first, end), (start, stop)) <= max(0, stop - start - 2):
            raise Refused("the device lacks some of its pictures")
        seen, frames = np.stack([looks[tick] for tick in range(first, end)]), frames[first:end]
        embeddings = _encoded(seen, frames, source) if isinstance(source, Encoders) else source[first:end]
        yield Excerpt(embeddings, seen, frames), span[0] + first * TICK_S


def _encoded(looks: Floats, frames: list[Frame], encoders: Encoders) -> Floats:
    """As on a device, a picture that has hardly changed shares the last embedding."""
    owners = [0]
    for look in looks[1:]:
        changed = segments.distances(look[None], looks[owners[-1]]).max() > 1
        owners.append(len(owners) if changed else owners[-1])
    pictures = video.pictures(frames[owner] for owner in owners)
    rows = {frame: encoders.images([picture])[0] for frame, picture in pictures}
    return np.stack([rows[frames[owner]] for owner in owners])
