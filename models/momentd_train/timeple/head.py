"""The compact TimePLE head: a small transformer over one window's evidence."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from momentd_core import BASELINE_LEVEL, BASELINE_PEAK
from momentd_train.timeple import evidence, geometry
from momentd_train.timeple.codec import FEATURES, Codec, zeroed

MAX_FRAMES = 200
WIDTH = 64
HEADS = 2
LAYERS = 3
# Per-frame scores are resampled at this many even steps, from which each cell picks its start and end.
STEPS = 8 * (geometry.GRID - 1)


class Grounding(NamedTuple):
    logits: Tensor  # (batch, cells)
    offsets: Tensor  # (batch, 2, cells): the refinement of an interval decoded near each cell
    inside: Tensor  # (batch, frames): logit that a frame is part of the event, if the event occurs
    presence: Tensor  # (batch,): logit that the event occurs in the window


def reader(features: int) -> nn.Module:
    return nn.Sequential(nn.Linear(features, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH))


class Layer(nn.Module):
    """A convolution over time, attention that can favour frames which look alike, and an MLP."""

    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.local = nn.Conv1d(WIDTH, WIDTH, 7, padding=3, groups=WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.likeness = nn.Parameter(torch.linspace(0, 3, HEADS).reshape(HEADS, 1, 1))
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH))

    def forward(self, x: Tensor, distance: Tensor) -> Tensor:
        span, frames = x[:, :1], x[:, 1:]
        x = torch.cat([span, frames + self.local(frames.transpose(1, 2)).transpose(1, 2)], 1)
        packed = self.qkv(self.norms[0](x)).reshape(x.shape[0], -1, 3, HEADS, WIDTH // HEADS)
        query, key, value = packed.permute(2, 0, 3, 1, 4).unbind(0)
        scores = (query * (WIDTH // HEADS) ** -0.5) @ key.transpose(2, 3) - self.likeness * distance
        x = x + self.out((scores.softmax(-1) @ value).transpose(1, 2).flatten(2))
        return x + self.mlp(self.norms[1](x))


class Head(nn.Module):
    """Everything learned is a correction to a prior that restates the threshold baseline on the square."""

    cell_start: Tensor
    cell_end: Tensor
    presence_shift: Tensor

    def __init__(self, codec: Codec) -> None:
        super().__init__()
        self.codec = codec
        self.read = reader(evidence.FRAME_FEATURES)
        self.anchor_in = zeroed(FEATURES, WIDTH)
        self.span_token = nn.Linear(evidence.SUMMARY_FEATURES, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm = nn.LayerNorm(WIDTH)
        self.per_frame = zeroed(WIDTH, 9)
        self.span_out = nn.Linear(WIDTH, FEATURES)
        self.presence = zeroed(WIDTH, 1)
        self.gains = nn.Parameter(torch.zeros(4))
        for name, steps in zip(("cell_start", "cell_end"), cell_steps(), strict=True):
            self.register_buffer(name, steps, persistent=False)
        self.register_buffer("presence_shift", torch.tensor(0.0))

    def forward(
        self, embeddings: Tensor, query: Tensor, context: Tensor, anchors: Tensor, learned: Tensor
    ) -> Grounding:
        """`anchors` (frames, 2) is shared by the batch. `learned` is 1, or 0 for the prior alone."""
        seen = evidence.gather(embeddings, query, context)
        frames = self.read(seen.frames) + self.anchor_in(self.codec.encode(anchors))
        x = torch.cat([self.span_token(seen.summary).unsqueeze(1), frames], 1)
        distance = functional.pad(seen.distance, (1, 0, 1, 0)).unsqueeze(1)
        for layer in self.layers:
            x = layer(x, distance)
        x = self.norm(x)
        span, scores = self.span_out(x[:, 0]), learned * self.per_frame(x[:, 1:]).transpose(1, 2)
        gains = learned * self.gains

        inside = 15 * (-3 * gains[0]).exp() * (seen.level - BASELINE_LEVEL) + 3 * scores[:, 0]
        beyond = torch.full_like(inside[:, :1], -20)
        opens = torch.minimum(inside, -torch.cat([beyond, inside[:, :-1]], 1)) + 3 * scores[:, 1]
        closes = torch.minimum(inside, -torch.cat([inside[:, 1:], beyond], 1)) + 3 * scores[:, 2]
        strength = 12 * (-3 * gains[1]).exp() * seen.level + 3 * scores[:, 3]

        times, sigma = torch.arange(STEPS + 1, device=self.gains.device) / STEPS, self.codec.sigma
        start, start_offset = boundary(opens, scores[:, 4:6], anchors[:, 0], anchors, times, sigma)
        end, end_offset = boundary(closes, scores[:, 6:8], anchors[:, 1], anchors, times, sigma)
        covered = ((times - anchors[:, :1]) / geometry.length(anchors)[:, None]).clamp(0, 1)
        # Frames that are not part of the event count against any interval that holds them.
        penalty = functional.logsigmoid(inside + 3 * scores[:, 8]) @ covered
        total = (strength * geometry.length(anchors)) @ covered
        # One row for each step, since ONNX Runtime gathers rows far faster than columns.
        at_start = torch.stack([start - penalty, -total, *start_offset.unbind(1)], 2)
        at_end = torch.stack([end + penalty, total, *end_offset.unbind(1)], 2)
        cell = at_start.index_select(1, self.cell_start) + at_end.index_select(1, self.cell_end)
        own, summed, offsets = cell.transpose(1, 2).split([1, 1, 2], 1)
        mean_strength = summed * (STEPS / (self.cell_end - self.cell_start).clamp(min=1))
        logits = (own + mean_strength).squeeze(1) + gains[2] * self.codec.decode(span)

        prior = 100 * (-3 * gains[3]).exp() * (seen.peak - BASELINE_PEAK)
        presence = (prior + learned * (3 * self.presence(x[:, 0]) + self.presence_shift)).squeeze(1)
        return Grounding(logits, offsets + learned * self.codec.refiner(span).unsqueeze(-1), inside, presence)


def boundary(
    logit: Tensor, offset: Tensor, at: Tensor, anchors: Tensor, times: Tensor, sigma: float
) -> tuple[Tensor, Tensor]:
    """The log density of a boundary at each step, and the refinement that nearby frames suggest."""
    width = (0.35 * geometry.length(anchors)).clamp(min=sigma)[:, None]
    kernel = (-(((times - at[:, None]) / width) ** 2).clamp(max=60) / 2).exp()
    density = logit.clamp(min=-30).sigmoid() @ kernel
    return (density + 1e-12).log(), offset @ (kernel / kernel.sum(0))


@cache
def cell_steps() -> tuple[Tensor, Tensor]:
    """The steps at which each cell's interval starts and ends."""
    steps = (geometry.cell_intervals(torch.zeros(0).double()) * STEPS).round().long()
    return steps[:, 0].clone(), steps[:, 1].clone()


def even_anchors(frames: int) -> Tensor:
    edges = torch.arange(frames + 1) / frames
    return torch.stack([edges[:-1], edges[1:]], -1)
