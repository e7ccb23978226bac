"""What the head reads: similarity to the query, similarity between frames, and change.

None of it depends on vocabulary, so a head trained on some things can answer queries about others.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from momentd_core import BASELINE_PEAK

FRAME_FEATURES = 26
SUMMARY_FEATURES = 6
# Similarities of about this size matter, so features count in it.
UNIT = 0.03


@dataclass(frozen=True)
class Evidence:
    frames: Tensor  # (batch, frames, FRAME_FEATURES)
    summary: Tensor  # (batch, SUMMARY_FEATURES)
    distance: Tensor  # (batch, frames, frames): log cosine distance between frames
    level: Tensor  # (batch, frames): smoothed similarity, from 0 at its lowest to 1 at its peak
    peak: Tensor  # (batch, 1)


def before(x: Tensor) -> Tensor:
    """Each frame's predecessor; the first frame stands in for its own."""
    return torch.cat([x[:, :1], x[:, :-1]], 1)


def after(x: Tensor) -> Tensor:
    return torch.cat([x[:, 1:], x[:, -1:]], 1)


def log_distance(distance: Tensor, floor: float = 0.005) -> Tensor:
    # The floor hides rounding in stored embeddings, and the difference between repeated and like frames.
    return ((distance.clamp(min=0) + floor).log() + 3) / 1.5


def stretch(x: Tensor, floor: float = 0.005) -> Tensor:
    """Brings each row to the range from -1 to 1, unless it varies by little more than `floor`."""
    low, high = x.amin(1, keepdim=True), x.amax(1, keepdim=True)
    return (x - low) / (high - low + floor) * 2 - 1


def gather(embeddings: Tensor, query: Tensor, context: Tensor) -> Evidence:
    raw = (embeddings @ query.unsqueeze(-1)).squeeze(-1)
    smooth = (before(raw) + raw + after(raw)) / 3
    low, peak = smooth.amin(1, keepdim=True), smooth.amax(1, keepdim=True)
    spread = (peak - low).clamp(min=0.002)
    level = 1 - (peak - smooth) / spread
    raw_level = (1 - (peak - raw) / spread).clamp(-1, 2)
    floor, ceiling = context[:, :1], context[:, 1:]
    mean = smooth.mean(1, keepdim=True)

    distance = 1 - embeddings @ embeddings.transpose(1, 2)
    to_peak, to_low = ((distance @ (k * level).softmax(1).unsqueeze(-1)).squeeze(-1) for k in (10, -10))
    to_all = distance.mean(2)
    # The level among frames that look alike is steadier than one frame's own.
    kernels = [(-distance.clamp(0, 30 * width) / width).exp() for width in (0.015, 0.05)]
    alike = [(k @ raw_level.unsqueeze(-1)).squeeze(-1) / k.sum(2) for k in kernels]
    step = 1 - (embeddings * before(embeddings)).sum(-1)
    leap = 1 - (before(embeddings) * after(embeddings)).sum(-1)

    frames = [
        *(x * 2 - 1 for x in (level, raw_level, *alike)),
        *((x - BASELINE_PEAK) / UNIT for x in (raw, smooth)),
        *((raw - x) / UNIT for x in (low, peak, mean, floor, ceiling, before(raw))),
        *(log_distance(x) for x in (to_peak, to_low, to_all, step, after(step), leap)),
        *(stretch(x) for x in (to_peak, to_low, to_all, step, after(step))),
        (to_low - to_peak) / (to_low + to_peak + 0.01),
        *(k.mean(2).log() / 2 + 1 for k in kernels),
    ]
    summary = [peak - BASELINE_PEAK, raw.amax(1, keepdim=True) - BASELINE_PEAK]
    summary += [peak - x for x in (low, mean, floor, ceiling)]
    return Evidence(
        torch.stack(frames, -1), torch.cat(summary, 1) / UNIT, log_distance(distance), level, peak
    )
