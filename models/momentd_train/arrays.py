"""Array types and helpers that the whole package shares."""

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.float32]
Flags = npt.NDArray[np.bool_]


def unit(vectors: npt.ArrayLike) -> Floats:
    """Scales the last axis to length one."""
    array = np.asarray(vectors, dtype=np.float32)
    return array / np.linalg.norm(array, axis=-1, keepdims=True)


def runs(flags: Flags) -> list[tuple[int, int]]:
    """The half-open index ranges over which `flags` is true."""
    padded = np.concatenate([[False], flags, [False]])
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    return [(int(start), int(end)) for start, end in edges.reshape(-1, 2)]


def evenly(length: int, count: int) -> npt.NDArray[np.int_]:
    """The index at the middle of each of `count` equal parts of `length`."""
    return (2 * np.arange(count) + 1) * length // (2 * count)


def typical(embeddings: Floats) -> int:
    """The row that is most like the rest."""
    return int((embeddings @ embeddings.mean(0)).argmax())
