"""A TimePLE head with no query. It answers in a chain: first the count, then the times given that count."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from momentd_core import MOST_MODES
from momentd_train.events import evidence
from momentd_train.timeple import geometry
from momentd_train.timeple.codec import FEATURES, Codec, zeroed
from momentd_train.timeple.head import STEPS, WIDTH, Layer, boundary, cell_steps, reader

LAYERS = 4
SCENE_SAMPLES = 64


class Events(NamedTuple):
    logits: Tensor  # (batch, cells): the grid, with a mode for each event
    offsets: Tensor  # (batch, 2, cells): the refinement of an interval decoded near each cell
    inside: Tensor  # (batch, frames): logit that a frame is part of an event
    counts: Tensor  # (batch, MOST_MODES + 1): logits of the number of events
    early: Tensor  # (batch, 3, frames): earlier logits of inside, inside again, and that an event opens


class EventHead(nn.Module):
    def __init__(self, codec: Codec) -> None:
        super().__init__()
        self.codec = codec
        self.read, self.read_empty = reader(evidence.FRAME_FEATURES), reader(evidence.EMPTY_FEATURES)
        self.anchor_in = zeroed(FEATURES, WIDTH)
        self.span_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm = nn.LayerNorm(WIDTH)
        self.first_guess, self.second_guess = zeroed(WIDTH, 1), zeroed(WIDTH, 2)
        self.counter, self.count_in = zeroed(WIDTH, 3), zeroed(2, WIDTH)
        self.per_frame = zeroed(WIDTH, 8)
        self.span_out = nn.Linear(WIDTH, FEATURES)
        self.grid_gain = nn.Parameter(torch.zeros(()))

    def forward(
        self, embeddings: Tensor, scene: Tensor, anchors: Tensor, count: Tensor | None = None
    ) -> Events:
        """`scene` samples the minutes around the window. `anchors` (frames, 2) is shared by the batch.

        The times follow from `count` (batch,) if it is given, and else from the likeliest count.
        """
        distance = evidence.distances(embeddings, embeddings)
        frames = self.read(evidence.gather(embeddings, scene, distance))
        frames = frames + self.anchor_in(self.codec.encode(anchors))
        bias = functional.pad(evidence.log(distance), (1, 0, 1, 0)).unsqueeze(1)
        x = self.layers[0](torch.cat([self.span_token + frames.mean(1, keepdim=True), frames], 1), bias)
        guess = 3 * self.first_guess(self.norm(x[:, 1:])).transpose(1, 2)
        seen = self.read_empty(evidence.from_empty(distance, (-guess[:, 0]).sigmoid()))
        x = x + functional.pad(seen, (0, 0, 1, 0))
        for layer in self.layers[1:-1]:
            x = layer(x, bias)

        early = 3 * self.second_guess(self.norm(x[:, 1:])).transpose(1, 2) - x.new_tensor([[0], [3]])
        tally = early[:, 1].sigmoid().sum(1, keepdim=True)
        shift, sharpness, none = self.counter(self.norm(x[:, 0])).split(1, 1)
        numbers = torch.arange(MOST_MODES + 1, device=x.device)
        miss = (numbers - tally - shift).abs()
        counts = 3 * none * (numbers == 0) - sharpness.exp() * miss * (1 + miss / 4)
        given = (counts.argmax(1) if count is None else count).unsqueeze(1).to(x)
        told = self.count_in(torch.cat([given.log1p(), (given - tally.detach()).tanh()], 1))

        x = self.norm(self.layers[-1](x + told.unsqueeze(1), bias))
        scores = self.per_frame(x[:, 1:]).transpose(1, 2)
        inside = early[:, 0] + 3 * scores[:, 0]
        logits, offsets = self._grid(inside, early[:, 1], scores, anchors)
        span = self.span_out(x[:, 0])
        logits = logits + self.grid_gain * self.codec.decode(span)
        offsets = offsets + self.codec.refiner(span).unsqueeze(-1)
        return Events(logits, offsets, inside, counts, torch.cat([guess, early], 1))

    def _grid(
        self, inside: Tensor, opening: Tensor, scores: Tensor, anchors: Tensor
    ) -> tuple[Tensor, Tensor]:
        """An interval is likely if it opens and closes well, and holds no empty frame or other opening."""
        times, sigma = torch.arange(STEPS + 1, device=inside.device) / STEPS, self.codec.sigma
        beyond = torch.full_like(inside[:, :1], 20)
        ends = torch.cat([torch.maximum(-inside, opening)[:, 1:], beyond], 1)
        opens, closes = opening + 3 * scores[:, 1], torch.minimum(inside, ends) + 3 * scores[:, 2]
        start, start_offset = boundary(opens, scores[:, 4:6], anchors[:, 0], anchors, times, sigma)
        end, end_offset = boundary(closes, scores[:, 6:8], anchors[:, 1], anchors, times, sigma)
        widths = geometry.length(anchors)[:, None]
        penalty = functional.logsigmoid(inside) @ ((times - anchors[:, :1]) / widths).clamp(0, 1)
        # A cell's own ends are no nearer than this to a frame's edge.
        margin = (0.6 * widths).clamp(min=1 / (geometry.GRID - 1))
        cuts = functional.logsigmoid(-opening - 3 * scores[:, 3])
        passed = [cuts @ (times + slack > anchors[:, :1]).to(cuts) for slack in (margin, -margin)]
        at_start = torch.stack([start - penalty, -passed[0], *start_offset.unbind(1)], 2)
        at_end = torch.stack([end + penalty, passed[1], *end_offset.unbind(1)], 2)
        first, last = (steps.to(inside.device) for steps in cell_steps())
        cell = at_start.index_select(1, first) + at_end.index_select(1, last)
        own, crossed, offsets = cell.transpose(1, 2).split([1, 1, 2], 1)
        return (own + crossed.clamp(max=0)).squeeze(1), offsets
