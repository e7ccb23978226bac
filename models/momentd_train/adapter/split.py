"""Decides what is taught, and which pieces are held out to test it."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass

from momentd_train.adapter.pieces import Piece

HELD_OUT_SHARE = 1 / 3
LEAST_HELD_OUT, LEAST_TRAINED = 2, 3
MOST_WORDS = 48
# The shared path has about 50,000 weights. Fewer occurrences than this would only be memorised.
LEAST_SHARED = 200
SHARED = "*"
# The shared path's split goes by stretches of this length, so that all texts about one video go together.
BLOCK_S = 600

# The word, the stream, and the start and end on its clock.
Mark = tuple[str, str, float, float]


@dataclass(frozen=True)
class Split:
    name: str  # a word, or SHARED
    train: list[Piece]
    held_out: list[Piece]

    @property
    def model_judged(self) -> bool:
        return self.held_out[0].model_labelled

    def suffices(self, least_trained: int) -> bool:
        return _occurrences(self.train) >= least_trained and _occurrences(self.held_out) >= LEAST_HELD_OUT


def mark(piece: Piece) -> Mark:
    return (piece.word, piece.stream, *piece.core_s)


class _Marks:
    def __init__(self, marks: list[Mark], by_word: bool) -> None:
        self.by_word = by_word
        self.times: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
        for word, stream, start, end in marks:
            self.times[word * by_word, stream].append((start, end))

    def touch(self, piece: Piece) -> bool:
        first, last = piece.core_s
        times = self.times[piece.word * self.by_word, piece.stream]
        return any(start < last and first < end for start, end in times)


def _lot(*identity: object) -> float:
    return int.from_bytes(hashlib.sha256(repr(identity).encode()).digest()[:6]) / 2**48


def _judges(pieces: list[Piece]) -> list[Piece]:
    """What may be held out: people's pieces, if there are any."""
    return [piece for piece in pieces if not piece.model_labelled] or pieces


def _balanced(pieces: list[Piece]) -> list[Piece]:
    """Where people have labelled anything, with no more of the models' pieces than of theirs."""
    modelled = sorted((p for p in pieces if p.model_labelled), key=lambda p: _lot(p.stream, p.core_s[0]))
    spare = set(map(id, modelled[len(_judges(pieces)) :]))
    return [piece for piece in pieces if id(piece) not in spare]


def _word(pieces: list[Piece], seen: _Marks) -> Split:
    pieces = _balanced(pieces)
    held_out: list[Piece] = []
    for occurs, least in ((True, LEAST_HELD_OUT), (False, 0)):
        kind = [piece for piece in _judges(pieces) if piece.occurs == occurs]
        fresh = sorted((p for p in kind if not seen.touch(p)), key=lambda p: _lot(p.stream, p.core_s[0]))
        held_out += fresh[: max(least, round(HELD_OUT_SHARE * len(kind)))]
    taken = set(map(id, held_out))
    return Split(pieces[0].word, [piece for piece in pieces if id(piece) not in taken], held_out)


def _shared(pieces: list[Piece], seen: _Marks) -> Split:
    pieces = _balanced(pieces)
    drawn = [p for p in _judges(pieces) if _lot(p.stream, int(p.core_s[0] // BLOCK_S)) < HELD_OUT_SHARE / 2]
    held_out = [piece for piece in drawn if not seen.touch(piece)]
    kept_out = _Marks([mark(piece) for piece in held_out], by_word=False)
    return Split(SHARED, [piece for piece in pieces if not kept_out.touch(piece)], held_out)


def _occurrences(pieces: list[Piece]) -> int:
    return sum(piece.occurs for piece in pieces)


def by_word(pieces: list[Piece], trained: list[Mark]) -> list[Split]:
    """Nothing that the active model was `trained` on is held out, however the samples have changed since."""
    words: dict[str, list[Piece]] = defaultdict(list)
    for piece in pieces:
        words[piece.word].append(piece)
    seen = _Marks(trained, by_word=True)
    splits = [_word(own, seen) for own in sorted(words.values(), key=lambda own: -_occurrences(own))]
    found = [own for own in splits if own.suffices(LEAST_TRAINED)]
    found = sorted(found, key=lambda own: own.model_judged)[:MOST_WORDS]
    taught = {own.name for own in found}
    shared = _shared([piece for piece in pieces if piece.word not in taught], seen)
    if shared.suffices(LEAST_SHARED):
        found.append(shared)
    return found
