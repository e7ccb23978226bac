"""Cuts footage where its pixels change. No model takes part."""

from itertools import pairwise

import numpy as np
from PIL import Image

from momentd_train.arrays import Floats

SIDE, LEVELS = 16, 6
# A look is a tiny picture, then the roots of its colours' shares. Noise and compression move each by less
# than this, in squared distance.
PARTS = (slice(0, 3 * SIDE**2), slice(3 * SIDE**2, None))
NOISE = (1e-4, 5e-3)
# What one more segment must save, in ticks times the log of their variance.
PENALTY = 18.0
SHORTEST, LONGEST = 3, 240


def look(picture: Image.Image) -> Floats:
    """A cut between two busy shots shows in the colours, and a small visitor in the tiny picture."""
    small = picture.convert("RGB").resize((3 * SIDE, 3 * SIDE), Image.Resampling.BOX)
    tiny = np.asarray(small.reduce(3)).ravel() / (255 * 3**0.5 * SIDE)
    # Each value is shared between its two nearest levels, so that a flat wall does not flicker between them.
    values = np.asarray(small).reshape(-1, 3, 1) * ((LEVELS - 1) / 255)
    red, green, blue = (1 - abs(values - np.arange(LEVELS))).clip(0).transpose(1, 0, 2)
    shares = (red[:, :, None] * green[:, None]).reshape(len(red), -1).T @ blue / len(red)
    return np.concatenate([tiny, shares.ravel() ** 0.5]).astype(np.float32)


def distances(looks: Floats, other: Floats) -> Floats:
    """(looks, parts): squared, in units of the noise."""
    squares = (looks - other) ** 2
    return np.stack([squares[:, part].sum(1) / noise for part, noise in zip(PARTS, NOISE, strict=True)], 1)


def split(looks: Floats) -> list[tuple[int, int]]:
    """The likeliest partition of the ticks, if each segment has a look and a variance of its own."""
    count = len(looks)
    costs, starts = np.zeros(count + 1), np.zeros(count + 1, int)
    # For each recent start, the sum of the distances between all pairs of ticks since.
    pairs = np.zeros((0, len(PARTS)))
    for end in range(1, count + 1):
        first = max(0, end - LONGEST)
        to_newest = distances(looks[first:end], looks[end - 1])
        pairs = np.pad(pairs, ((0, 1), (0, 0)))[first - end :] + to_newest[::-1].cumsum(0)[::-1]
        lengths = np.arange(end - first, 0, -1)
        variances = pairs / (lengths * (lengths - 1).clip(1))[:, None]
        options = costs[first:end] + lengths * np.log1p(variances).sum(1) + PENALTY
        options[lengths < SHORTEST] = np.inf
        starts[end], costs[end] = first + options.argmin(), options.min()
    edges = [count]
    while edges[-1]:
        edges.append(int(starts[edges[-1]]))
    return list(pairwise(reversed(edges)))


def typical(looks: Floats) -> int:
    """The tick that is nearest to the mean of them all."""
    return int(distances(looks, looks.mean(0)).sum(1).argmin())
