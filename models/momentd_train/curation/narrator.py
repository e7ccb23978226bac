"""The second teacher: it cuts footage by its pixels, captions each segment, and searches the captions."""

from collections import deque
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from momentd_train.arrays import Floats, runs
from momentd_train.captioner.runtime import Captioner
from momentd_train.curation import segments
from momentd_train.curation.meaning import Meaning
from momentd_train.curation.reel import Moment, Reel, Span, overlap

# In units of the noise: looks this near are one picture, and a step in the colours this long is a cut.
SAME, CUT = 3.0, 30.0
# How many segments, on either side, are searched for the same picture.
REACH = 20
# How many captions are kept for other reels, as a camera's empty view is in all of them.
REMEMBERED = 64
# A run of segments is an answer if it peaks this high in the range of similarities, and ends where they fall.
LEAST_PEAK, LEVELS = 0.6, (0.3, 0.5, 0.7)


class Narrator:
    def __init__(self, bundle: Path, work: Path) -> None:
        self.captioner, self.meaning = Captioner(bundle, work), Meaning()
        self.name = f"captions {self.captioner.bundle.named.name}"
        self._recent: deque[tuple[Floats, str]] = deque(maxlen=REMEMBERED)

    def caption(self, picture: Image.Image, look: Floats) -> str:
        """A picture that differs from a recent one only by noise gets that one's."""
        for known, caption in self._recent:
            if segments.distances(look[None], known).max() <= 1:
                return caption
        self._recent.appendleft((look.copy(), caption := self.captioner.caption([picture])))
        return caption


class Story:
    """What the narrator makes of one reel. A caption is slow, so a segment gets one only when needed."""

    def __init__(self, narrator: Narrator, reel: Reel) -> None:
        self.narrator, self.reel = narrator, reel
        self.segments = segments.split(reel.looks)
        self._keys = [start + segments.typical(reel.looks[start:end]) for start, end in self.segments]
        self._alike = [self._showing(index) for index in range(len(self.segments))]
        for index, alike in enumerate(self._alike):
            self._keys[index] = self._keys[alike[0]]
        self._captions: dict[int, str] = {}

    def _showing(self, index: int) -> list[int]:
        """The nearby segments with the same picture, itself included."""
        first, looks = max(0, index - REACH), self.reel.looks
        apart = segments.distances(looks[self._keys[first : index + REACH + 1]], looks[self._keys[index]])
        return (first + np.flatnonzero(apart.max(1) <= SAME)).tolist()

    def _touching(self, span: Span) -> list[int]:
        return [index for index, segment in enumerate(self.segments) if overlap(segment, span)]

    def _read(self, indices: list[int]) -> list[str]:
        missing = sorted({self._keys[index] for index in indices} - self._captions.keys())
        for tick, picture in self.reel.pictures(missing):
            self._captions[tick] = self.narrator.caption(picture, self.reel.looks[tick])
        return [self._captions[self._keys[index]] for index in indices]

    def prepare(self, ranges: list[range]) -> None:
        """Captions them all in one pass over the video."""
        self._read([index for ticks in ranges for index in self._touching((ticks.start, ticks.stop))])

    def _fullest(self, span: Span) -> int:
        return max(self._touching(span), key=lambda index: overlap(self.segments[index], span))

    def captions(self, spans: list[Span]) -> list[str]:
        """For each, that of the segment which fills most of it."""
        return self._read([self._fullest(span) for span in spans])

    def ground(self, text: str, within: range) -> list[Moment]:
        """Each with its best caption's similarity. Where a run's edge is in doubt, each reading is given."""
        indices = self._touching((within.start, within.stop))
        fits = np.array([self.narrator.meaning.similarity(text, caption) for caption in self._read(indices)])
        levels = 1 - (fits.max() - fits) / max(np.ptp(fits), 1e-6)
        found = {run for level in LEVELS for run in runs(levels >= level)}
        return [
            Moment(
                (
                    max(within.start, self.segments[indices[first]][0]),
                    min(within.stop, self.segments[indices[end - 1]][1]),
                ),
                float(fits[first:end].max()),
            )
            for first, end in sorted(found)
            if levels[first:end].max() >= LEAST_PEAK
        ]

    def events(self) -> list[Span]:
        """Each segment but those of the empty view, which keeps coming back; and each uncut run of them."""
        counts = np.pad([len(alike) for alike in self._alike], 1)
        empty = (counts[1:-1] > 1) & (counts[1:-1] >= np.maximum(counts[:-2], counts[2:]))
        found: list[Span] = []
        for first, end in runs(~empty):
            own, looks = self.segments[first:end], self.reel.looks
            cuts = [at for at, _ in own[1:] if segments.distances(looks[at, None], looks[at - 1])[0, 1] > CUT]
            found += [*own, *pairwise([own[0][0], *cuts, own[-1][1]])]
        return sorted(set(found))
