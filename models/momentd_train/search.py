"""The daemon's search, with a head and a judge in PyTorch."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

import momentd_core
from momentd_core import Mode, Query, Window
from momentd_train.arrays import Floats
from momentd_train.judge.model import JudgeInput
from momentd_train.timeple.head import MAX_FRAMES, Grounding

# With calibrated confidence, F1 peaks at a threshold of half itself. It is about 0.6 on the fitted sets.
MIN_CONFIDENCE = 0.3
# As many moments as a request to the daemon gets by default.
LIMIT = 20


@dataclass(frozen=True)
class Found:
    moments: list[Mode]  # in ticks, the best first
    case: JudgeInput  # what a judge reads about them, in the same order


def _arrays(out: Grounding) -> list[Floats]:
    return [part.detach().cpu().numpy() for part in out]


def _tensors(case: momentd_core.Case) -> JudgeInput:
    return JudgeInput(*(torch.from_numpy(getattr(case, name)) for name in JudgeInput._fields))


def decode(out: Grounding, anchors: Tensor, alpha: float) -> list[Mode]:
    """The modes of a batch of one, as shares of the window, the best first."""
    return momentd_core.decode(_arrays(out), anchors.cpu().numpy(), alpha)


def find(
    embeddings: Floats,
    query: Query,
    head: nn.Module,
    judge: nn.Module | None = None,
    *,
    alpha: float,
    learned: float = 1.0,
    min_confidence: float = MIN_CONFIDENCE,
) -> Found:
    """It reads further windows for as long as they add moments with `min_confidence`."""
    device = next(head.parameters()).device

    # Gradients are switched off thread by thread, and the search has threads of its own.
    @torch.no_grad()
    def read(window: Window) -> list[Floats]:
        inputs = window.embeddings[None], window.query[None], window.context[None], window.anchors, learned
        return _arrays(head(*(torch.as_tensor(x, dtype=torch.float32, device=device) for x in inputs)))

    with torch.no_grad():
        found = momentd_core.search(
            embeddings,
            query,
            read,
            None if judge is None else lambda case: judge(*_tensors(case)).numpy(),
            alpha=alpha,
            max_frames=MAX_FRAMES,
            limit=LIMIT,
            min_confidence=min_confidence,
        )
    return Found(found.moments, _tensors(found.case))
