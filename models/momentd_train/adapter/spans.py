"""Scores every span of a window from its frames' signals, and lays the result on TimePLE's square.

A table is (batch, first frame, last frame). A score is the log odds of that span against no event there. It
is a product of experts, so one objection is enough, and no evidence counts for more than certainty.
"""

import torch
from torch import Tensor
from torch.nn import functional

from momentd_train.timeple import geometry
from momentd_train.timeple.evidence import after, before
from momentd_train.timeple.head import Grounding

LEVELS = 3
EDGE_FEATURES = 4 * LEVELS + 4 + 2 + 1
# Two experts on a span's start and two on its end; one on each frame; two on the whole; and constants.
SHAPES = ((4, EDGE_FEATURES), (2 * LEVELS + 1,), (2, LEVELS + 4), (7,))
SIZES = [torch.Size(shape).numel() for shape in SHAPES]
IMPOSSIBLE, CERTAIN = -60.0, 20.0
# Only the likeliest spans are laid on the square.
LAID = 192


def prior() -> Tensor:
    """Weights that take a span to be a run of frames whose look is high."""
    edges, frame, whole, constants = (torch.zeros(shape) for shape in SHAPES)
    edges[:, -1] = 2
    edges[0, [LEVELS, 2 * LEVELS]] = torch.tensor([-4.0, 2.0])
    edges[2, [LEVELS, 2 * LEVELS]] = torch.tensor([2.0, -4.0])
    edges[[0, 2], -1] = 0
    edges[1, 4 * LEVELS + 1] = 1
    frame[0], frame[-1] = 4, -1
    whole[0, 0], whole[0, -1], whole[1, -1] = 6, -3, 2
    constants[:3] = torch.tensor([4.0, -1.0, -1.0])
    return torch.cat([part.flatten() for part in (edges, frame, whole, constants)])


def steps(embeddings: Tensor) -> Tensor:
    """(batch, frames): how much each frame differs from the one before, from 0 to about 1 at a cut."""
    return ((1 - (embeddings * before(embeddings)).sum(-1)).clamp(min=0) / 0.02 + 1).log() / 2.5


def _log_sigmoid(x: Tensor) -> Tensor:
    # ONNX Runtime's sigmoid reaches 0 at about -17, and PyTorch exports its own as the log of that.
    return -functional.softplus(-x)


def _taps(x: Tensor) -> list[Tensor]:
    """At each of the frames + 1 edges: a little before it, just before, just after, and a little after."""
    padded = torch.cat([*[x[:, :1]] * 4, x, *[x[:, -1:]] * 4], 1)
    at = [padded[:, shift : shift - 7 or None] for shift in range(8)]
    return [(at[0] + at[1] + at[2]) / 3, at[3], at[4], (at[5] + at[6] + at[7]) / 3]


def sums(x: Tensor) -> Tensor:
    """The table of each span's sum of `x` (batch, frames)."""
    total = x.cumsum(1)
    return total.unsqueeze(1) - (total - x).unsqueeze(2)


def _one_way(signals: Tensor, step: Tensor, weights: Tensor) -> Tensor:
    on_edges, on_frame, on_whole, constants = (
        part.reshape(shape) for part, shape in zip(weights.split(SIZES), SHAPES, strict=True)
    )
    look, motion, likeness = signals.unbind(-1)
    levels = torch.stack([look, likeness, look - look.mean(1, keepdim=True)], -1).clamp(-1.5, 2)
    early, last, first, late = _taps(motion)
    moves = [first - last, late - early, late - first, last - early]
    cuts = _taps(step)
    others = [*(move.clamp(-2, 2) for move in moves), cuts[2], cuts[0] + cuts[3], torch.ones_like(last)]
    edges = _log_sigmoid(torch.cat([*_taps(levels), torch.stack(others, -1)], -1) @ on_edges.T)
    # Beyond the window's own edges there is nothing to read.
    unseen = _log_sigmoid(constants[1:3]) * torch.ones_like(look[:, :1])
    opens = torch.cat([unseen[:, :1], edges[:, 1:-1, :2].sum(-1)], 1)
    closes = torch.cat([edges[:, 1:-1, 2:].sum(-1), unseen[:, 1:]], 1)

    length = sums(torch.ones_like(look[:1]))
    ticks = length.clamp(min=1)
    around = torch.cat([levels, (before(levels) + after(levels)) / 2], -1)
    misfit = sums(_log_sigmoid(around @ on_frame[:-1] + on_frame[-1])) / ticks.sqrt()
    scores = opens.unsqueeze(2) + closes.unsqueeze(1) + (1 + constants[3]).abs() * misfit
    for expert in on_whole.unbind(0):
        # Motion is read against the span's own mean: at its first frame, at its last, and before it.
        at_first, at_last, ahead, bias = expert[LEVELS:].unbind()
        mean = sums(levels @ expert[:LEVELS] + (at_first + at_last + ahead) * motion) / ticks
        start = bias - at_first * motion - ahead * early[:, :-1]
        scores = scores + _log_sigmoid(mean + start.unsqueeze(2) - (at_last * motion).unsqueeze(1))
    size = ticks.clamp(max=40).log() - 2
    scores = (
        scores + 2 * constants[0] + constants[4] * size + constants[5] * size**2 + constants[6] * size.abs()
    )
    return torch.where(length > 0, scores.clamp(IMPOSSIBLE, CERTAIN), IMPOSSIBLE)


def _reaching(table: Tensor) -> Tensor:
    """[i, j]: the sum over the spans that start at or before i, and end at or after j."""
    return table.cumsum(1).flip(2).cumsum(2).flip(2)


def _overlapping(table: Tensor) -> Tensor:
    """Each span's sum of `table` over the spans that share a frame with it."""
    return _reaching(table).transpose(1, 2)


def score(
    signals: Tensor, step: Tensor, weights: Tensor, directed: Tensor | bool, shared: Tensor | bool
) -> Tensor:
    """Unless `directed`, it is the mean of both directions, so reversed footage gets the mirrored answer.

    A directed word must also beat its own reverse: getting up looks much like a poor fall, but more like a
    fall played backwards. The `shared` path cannot ask that, as only some of its texts are directed.
    """
    forwards = _one_way(signals, step, weights)
    if directed is True and shared is True:
        return forwards
    backwards = _one_way(signals.flip(1), step.flip(1).roll(1, 1), weights).flip(1, 2).transpose(1, 2)
    scores = forwards + (backwards - forwards) * (1 - directed) / 2
    if directed is False:
        return scores
    return (scores - directed * (1 - shared) * _overlapping(backwards.exp()).log1p()).clamp(min=IMPOSSIBLE)


def ground(scores: Tensor, anchors: Tensor, sigma: float) -> Grounding:
    """A span competes only with those that it overlaps, so each occurrence keeps its own probability."""
    odds = scores.exp()
    chance = odds / (1 + _overlapping(odds))
    total = odds.sum((1, 2))
    same = (anchors[:, :1] == anchors[:, 0]).to(odds.dtype)
    inside = ((_reaching(chance) * same).sum(2) * (1 + 1 / total).unsqueeze(1)).clamp(1e-6, 1 - 1e-6)

    shares = chance.flatten(1) / chance.sum((1, 2)).unsqueeze(1)
    top, index = functional.pad(shares, (0, LAID)).topk(LAID)
    starts, ends = (x.flatten() for x in torch.broadcast_tensors(anchors[:, :1], anchors[:, 1]))
    intervals = functional.pad(torch.stack([starts, torch.maximum(starts, ends)], 1), (0, 0, 0, LAID))[index]
    phi_u, phi_v = geometry.marginals(geometry.to_square(intervals), sigma)
    logits = (((phi_u * top.unsqueeze(2)).transpose(1, 2) @ phi_v).flatten(1) + 1e-14).log()
    offsets = torch.zeros_like(torch.stack([logits, logits], 1))
    return Grounding(logits, offsets, (inside / (1 - inside)).log(), total.log())
