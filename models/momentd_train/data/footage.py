"""Turns labels into samples, from videos or from ready-made features."""

import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import av
import numpy as np

from momentd_train.arrays import Floats, unit
from momentd_train.data.labels import Clip, Label
from momentd_train.data.library import Library
from momentd_train.data.sample import Sample
from momentd_train.data.video import TICK_S, Frame
from momentd_train.encoder.checkpoint import WIDTH
from momentd_train.intervals import Span

VIDEOS = ("mp4", "m4v", "mkv", "mov", "avi", "webm", "ts", "mpg", "mpeg", "flv")
FEATURES = ("npy", "npz")
MARGIN_TICKS = 60


class Unusable(ValueError):
    """A label that is left out, while the others are used."""


@dataclass(frozen=True)
class ComposedVideo:
    """Clips that are played in turn."""

    embeddings: Floats  # one a tick
    edges: list[int]  # the tick at which each clip starts, or the last ends
    edges_s: list[float]  # and the time, on the labels' clock
    frames: list[Frame]  # what each tick shows

    def ticks(self, windows: list[Span]) -> Floats:
        return np.interp(np.reshape(windows, (-1, 2)), self.edges_s, self.edges).astype(np.float32)

    def seconds(self, spans: list[Span]) -> list[Span]:
        times = np.interp(np.reshape(spans, (-1, 2)), self.edges, self.edges_s).clip(0).round(2)
        return [(start, end) for start, end in times.tolist()]

    def events(self, label: Label) -> Floats:
        """In ticks, the label's windows that cover any."""
        windows = self.ticks(label.windows)
        windows = windows[windows[:, 1] > windows[:, 0]]
        if label.windows and not len(windows):
            raise Unusable(
                f"its windows cover none of the {self.edges_s[-1] - self.edges_s[0]:g} s of footage"
            )
        return windows


class Footage:
    """A folder of videos or, given their rate, of features."""

    def __init__(self, folder: Path, fps: float | None, library: Library) -> None:
        self.folder, self.fps, self.library = folder, fps, library
        self._listing = cache(self._list)
        self._ticks = cache(self._read)

    def _list(self, folder: Path) -> dict[str, Path]:
        kinds = FEATURES if self.fps else VIDEOS
        paths = [path for path in sorted(folder.glob("*"), reverse=True) if path.suffix[1:].lower() in kinds]
        return {name: path for path in paths for name in (path.stem, path.name)}

    def names(self) -> list[str]:
        """A vid for each file at the top of the folder."""
        listing = self._listing(self.folder)
        paths = sorted(set(listing.values()))
        return [path.stem if listing[path.stem] == path else path.name for path in paths]

    def find(self, vid: str) -> Path:
        if not vid or Path(vid).is_absolute() or ".." in Path(vid).parts:
            raise ValueError(f"vid {vid!r} is not a name inside {self.folder}")
        named = self.folder / vid
        listing = self._listing(named.parent)
        # ActivityNet's files may lack its "v_".
        for name in (named.name, named.name.removeprefix("v_")):
            if name in listing:
                return listing[name]
        if named.suffix[1:].lower() in VIDEOS and self.fps and named.stem in listing:
            return listing[named.stem]
        if not self.fps and named.is_file():
            return named
        raise ValueError(
            f"there is no {'.npy or .npz file' if self.fps else 'video'} named {vid!r} in {self.folder}"
        )

    def require(self, labels: Iterable[Label]) -> None:
        """Fails now for a video that is missing, and not after hours of encoding."""
        for label in labels:
            for vid, _ in label.clips:
                self.find(vid)

    def _read(self, path: Path) -> Floats:
        """One embedding for each half second."""
        try:
            return _features(path, self.fps) if self.fps else self.library.video(path)
        except (av.FFmpegError, EOFError, IndexError, ValueError, zipfile.BadZipFile) as error:
            raise ValueError(f"cannot read {path}: {error}") from None

    def compose(self, named: Sequence[Clip]) -> ComposedVideo:
        """Takes a label's clips."""
        paths = [self.find(vid) for vid, _ in named]
        clips = [self._ticks(path) for path in paths]
        cuts = [seconds or len(clip) * TICK_S for (_, seconds), clip in zip(named, clips, strict=True)]
        counts = [max(1, round(seconds / TICK_S)) for seconds in cuts]
        rows = [np.arange(n).clip(max=len(clip) - 1) for clip, n in zip(clips, counts, strict=True)]
        if counts != [len(clip) for clip in clips]:
            clips = [clip[own] for clip, own in zip(clips, rows, strict=True)]
        # A video's tick is centred on its frame, and a feature's starts with it.
        edges_s = np.cumsum([0, *cuts]) - (0 if self.fps or named[0][1] else TICK_S / 2)
        embeddings = clips[0] if len(clips) == 1 else np.concatenate(clips)
        frames = [(path, row) for path, own in zip(paths, rows, strict=True) for row in own.tolist()]
        return ComposedVideo(embeddings, np.cumsum([0, *counts]).tolist(), edges_s.tolist(), frames)

    def query(self, label: Label) -> Floats:
        if not label.query.strip():
            raise Unusable("its query is empty")
        try:
            return self.library.text(label.query)
        except ValueError as error:
            raise Unusable(str(error)) from None

    def samples(self, label: Label) -> Iterator[Sample]:
        """One sample or, where clips are joined, one for each clip that shows the event.

        Such a clip is the sample's stream, so the split knows it again in other composed videos.
        """
        query, composed = self.query(label), self.compose(label.clips)
        embeddings, edges, windows = composed.embeddings, composed.edges, composed.events(label)

        def sample(stream: str, origin: int, first: int, last: int, events: Floats) -> Sample:
            return Sample(
                id=f"{label.qid}/{origin}",
                text=label.query,
                query=query,
                embeddings=embeddings if last - first == len(embeddings) else embeddings[first:last].copy(),
                step_s=TICK_S,
                events=(events - first) * np.float32(TICK_S),
                unsure=(composed.ticks(label.unsure) - first) * np.float32(TICK_S),
                stream=stream,
                start_s=(first - origin) * TICK_S,
                model_labelled=label.model_labelled,
            )

        if len(label.clips) == 1 or not len(windows):
            yield sample("+".join(vid for vid, _ in label.clips), 0, 0, edges[-1], windows)
            return
        parts = [windows.clip(start, end) for start, end in pairwise(edges)]
        shown = {index: events for index, part in enumerate(parts) if len(events := _filling_a_tick(part))}
        for index, events in shown.items():
            before = [edges[other + 1] for other in shown if other < index]
            after = [edges[other] for other in shown if other > index]
            first = max(0, edges[index] - MARGIN_TICKS, *before)
            last = min(edges[-1], edges[index + 1] + MARGIN_TICKS, *after)
            yield sample(label.clips[index][0], edges[index], first, last, events)


def _filling_a_tick(windows: Floats) -> Floats:
    """A window that ends with a clip may, once rounded, reach a little into the next."""
    return windows[windows[:, 1] - windows[:, 0] >= 0.5]


def _features(path: Path, fps: float) -> Floats:
    stored = np.load(path, allow_pickle=False)
    if not isinstance(stored, np.ndarray):
        with stored as archive:
            if "features" not in archive and len(archive) != 1:
                raise ValueError("it must hold one array, or one named `features`")
            stored = archive["features" if "features" in archive else archive.files[0]]
    if stored.ndim != 2 or stored.shape[1] != WIDTH or not len(stored) or stored.dtype.kind not in "fi":
        raise ValueError(
            f"it holds {stored.dtype} of shape {stored.shape}, and the base needs (frames, {WIDTH})"
        )
    with np.errstate(all="ignore"):
        features = unit(stored)
    if not np.isfinite(features).all():
        raise ValueError("a row is zero, or not finite")
    middles = (np.arange(max(1, round(len(features) / fps / TICK_S))) + 0.5) * TICK_S
    return features[(middles * fps).astype(int).clip(max=len(features) - 1)]
