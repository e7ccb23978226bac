"""Embeddings of clips and texts, each made once and kept in the work folder."""

import hashlib
from pathlib import Path

import numpy as np

from momentd_train.arrays import Floats
from momentd_train.data import video
from momentd_train.data.cache import cached
from momentd_train.data.composed import Question
from momentd_train.data.example import Example, whole
from momentd_train.encoder.runtime import Encoders


class Library:
    def __init__(self, work: Path) -> None:
        self.folder = work / "library"
        self.encoders = Encoders()
        self.clips: dict[Path, Floats] = {}

    def _stem(self, content: bytes) -> Path:
        return self.folder / hashlib.sha256(content).hexdigest()[:32]

    def _text(self, text: str) -> Floats:
        return cached(self._stem(text.encode()), lambda: self.encoders.texts([text])[0])

    def texts(self, texts: list[str]) -> Floats:
        return np.stack([self._text(text) for text in texts])

    def _clip(self, path: Path) -> Floats:
        if path not in self.clips:
            stem = self._stem(path.read_bytes())
            self.clips[path] = cached(stem, lambda: self.encoders.images(video.sample(path)))
        return self.clips[path]

    def example(self, footage: Path, question: Question) -> Example:
        clips = [self._clip(footage / f"{part.vid}.mp4") for part in question.parts]
        starts = np.cumsum([0, *(part.seconds for part in question.parts)])
        # A tick is centred on its frame.
        ticks = [(np.arange(len(clip)) - 0.5).clip(0) * video.TICK_S for clip in clips]
        edges = np.concatenate([*map(np.add, starts, ticks), starts[-1:]])
        spans = np.interp(np.reshape(question.windows, (-1, 2)), edges, np.arange(len(edges)))
        return whole(np.concatenate(clips), self._text(question.query), spans.tolist())
