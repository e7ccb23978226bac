"""The second teacher: it cuts footage by its pixels, captions each segment, and searches the captions."""

from collections import deque
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime as ort
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer

from momentd_train.arrays import Floats, runs, unit
from momentd_train.captioner.runtime import Captioner
from momentd_train.curation import segments
from momentd_train.curation.excerpt import Excerpt, Moment
from momentd_train.intervals import Span, overlap

# An ONNX export of sentence-transformers/all-MiniLM-L6-v2.
REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
MOST_TOKENS = 256
# In units of the noise: looks this near are one picture, and a step in the colours this long is a cut.
SAME, CUT = 3.0, 30.0
# How many segments, on either side, are searched for the same picture.
REACH = 20
# How many captions are kept for other excerpts, as a camera's empty view is in all of them.
REMEMBERED = 64
# A run of segments is an answer if it peaks this high in the range of similarities, and ends where they fall.
LEAST_PEAK, LEVELS = 0.6, (0.3, 0.5, 0.7)


class SentenceEncoder:
    """Says how alike two texts are in meaning."""

    def __init__(self) -> None:
        self.vector = cache(self._vector)

    @cached_property
    def _parts(self) -> tuple[Tokenizer, ort.InferenceSession]:
        words, graph = (
            hf_hub_download(REPOSITORY, name, revision=REVISION)
            for name in ("tokenizer.json", "onnx/model.onnx")
        )
        tokenizer, options = Tokenizer.from_file(words), ort.SessionOptions()
        tokenizer.no_padding()
        tokenizer.enable_truncation(MOST_TOKENS)
        options.intra_op_num_threads = torch.get_num_threads()
        return tokenizer, ort.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def _vector(self, text: str) -> Floats:
        tokenizer, session = self._parts
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return unit(session.run(None, inputs)[0][0].mean(0))

    def similarity(self, one: str, other: str) -> float:
        return float(self.vector(one) @ self.vector(other))


class CaptionTeacher:
    def __init__(self, bundle: Path, work: Path) -> None:
        self.captioner, self.sentences = Captioner(bundle, work), SentenceEncoder()
        self.name = f"captions {self.captioner.bundle.named.name}"
        self._recent: deque[tuple[Floats, str]] = deque(maxlen=REMEMBERED)

    def caption(self, picture: Image.Image, look: Floats) -> str:
        """A picture that differs from a recent one only by noise gets that one's."""
        for known, caption in self._recent:
            if segments.distances(look[None], known).max() <= 1:
                return caption
        self._recent.appendleft((look.copy(), caption := self.captioner.caption([picture])))
        return caption


class Captioned:
    """What the teacher makes of one excerpt. A caption is slow, so a segment gets one only when needed."""

    def __init__(self, teacher: CaptionTeacher, excerpt: Excerpt) -> None:
        self.teacher, self.excerpt = teacher, excerpt
        self.segments = segments.split(excerpt.looks)
        self._keys = [start + segments.typical(excerpt.looks[start:end]) for start, end in self.segments]
        self._alike = [self._showing(index) for index in range(len(self.segments))]
        for index, alike in enumerate(self._alike):
            self._keys[index] = self._keys[alike[0]]
        self._captions: dict[int, str] = {}

    def _showing(self, index: int) -> list[int]:
        """The nearby segments with the same picture, itself included."""
        first, looks = max(0, index - REACH), self.excerpt.looks
        apart = segments.distances(looks[self._keys[first : index + REACH + 1]], looks[self._keys[index]])
        return (first + np.flatnonzero(apart.max(1) <= SAME)).tolist()

    def _touching(self, span: Span) -> list[int]:
        return [index for index, segment in enumerate(self.segments) if overlap(segment, span)]

    def _read(self, indices: list[int]) -> list[str]:
        missing = sorted({self._keys[index] for index in indices} - self._captions.keys())
        for tick, picture in self.excerpt.pictures(missing):
            self._captions[tick] = self.teacher.caption(picture, self.excerpt.looks[tick])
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
        fits = np.array([self.teacher.sentences.similarity(text, caption) for caption in self._read(indices)])
        levels = 1 - (fits.max() - fits) / max(np.ptp(fits), 1e-6)
        found = {run for level in LEVELS for run in runs(levels >= level)}
        moments = []
        for first, end in sorted(found):
            if levels[first:end].max() >= LEAST_PEAK:
                start = max(within.start, self.segments[indices[first]][0])
                stop = min(within.stop, self.segments[indices[end - 1]][1])
                moments.append(Moment((start, stop), float(fits[first:end].max())))
        return moments

    def events(self) -> list[Span]:
        """Each segment but those of the empty view, which keeps coming back; and each uncut run of them."""
        counts = np.pad([len(alike) for alike in self._alike], 1)
        empty = (counts[1:-1] > 1) & (counts[1:-1] >= np.maximum(counts[:-2], counts[2:]))
        found: list[Span] = []
        for first, end in runs(~empty):
            own, looks = self.segments[first:end], self.excerpt.looks
            cuts = [at for at, _ in own[1:] if segments.distances(looks[at, None], looks[at - 1])[0, 1] > CUT]
            found += [*own, *pairwise([own[0][0], *cuts, own[-1][1]])]
        return sorted(set(found))
