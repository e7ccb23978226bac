"""Embeddings of videos and texts, each made once and kept in the work folder."""

from collections.abc import Iterable
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np

from momentd_train import files
from momentd_train.arrays import Floats
from momentd_train.data import video
from momentd_train.data.composed import Question
from momentd_train.data.example import Example, whole
from momentd_train.encoder.runtime import DEFAULT_BASE, Encoders
from momentd_train.files import cached


class Library:
    def __init__(self, work: Path, base: Path = DEFAULT_BASE) -> None:
        self.encoders, self.folder = Encoders(base=base), work / "library"
        # Another encoder's embeddings mean something else.
        if self.encoders.spec != Encoders().spec:
            self.folder /= files.sha256(repr(self.encoders.spec).encode())[:16]
        self.video = cache(self._video)

    def text(self, text: str) -> Floats:
        return cached(self.folder / files.sha256(text.encode())[:32], lambda: self.encoders.texts([text])[0])

    def texts(self, texts: Iterable[str]) -> Floats:
        return np.stack([self.text(text) for text in texts])

    def _video(self, path: Path) -> Floats:
        """One embedding for each tick. A picture that is repeated is encoded once."""

        def encode() -> Floats:
            rows: list[Floats] = []
            for picture, same in groupby(video.sample(path)):
                rows += [self.encoders.images([picture])] * sum(1 for _ in same)
            if not rows:
                raise ValueError("it has no frames")
            return np.concatenate(rows)

        return cached(self.folder / files.sha256(path)[:32], encode)

    def example(self, footage: Path, question: Question) -> Example:
        clips = [self.video(footage / f"{part.vid}.mp4") for part in question.parts]
        starts = np.cumsum([0, *(part.seconds for part in question.parts)])
        # A tick is centred on its frame.
        ticks = [(np.arange(len(clip)) - 0.5).clip(0) * video.TICK_S for clip in clips]
        edges = np.concatenate([*map(np.add, starts, ticks), starts[-1:]])
        spans = np.interp(np.reshape(question.windows, (-1, 2)), edges, np.arange(len(edges)))
        return whole(np.concatenate(clips), self.text(question.query), spans.tolist())
