"""The event head's files in a captioner bundle's folder."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from momentd_train import checkpoints, files, tracing
from momentd_train.encoder.checkpoint import WIDTH
from momentd_train.events import decode
from momentd_train.events.head import SCENE_SAMPLES, EventHead
from momentd_train.timeple.codec import Codec
from momentd_train.timeple.head import even_anchors

CHECKPOINT = "events.pt"
# The reference window, as runs of (ticks, visitor). Visitor 0 is the empty scene.
VISITS = ((9, 0), (14, 1), (11, 0), (6, 2), (8, 0))


class _Graph(nn.Module):
    def __init__(self, head: EventHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, embeddings: Tensor, scene: Tensor, anchors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.head(embeddings, scene, anchors)[:4])


def _reference(head: EventHead) -> dict[str, object]:
    """A window as signed bytes, and its events. The head reads only distances, so any width will do."""
    rng, rows = np.random.default_rng(0), []
    for ticks, visitor in VISITS:
        look = np.eye(16)[0] + 0.6 * np.eye(16)[visitor]
        rows += list(look + rng.normal(0, 0.03 if visitor else 0.005, (ticks, 16)))
    codes = np.round(127 * np.array(rows) / np.abs(rows).max(1, keepdims=True))
    events = decode.describe(head, (codes / np.linalg.norm(codes, axis=1, keepdims=True)).astype(np.float32))
    return {"codes": codes.astype(int).tolist(), "events": events}


def write(head: EventHead, folder: Path) -> None:
    """Writes events.onnx and events.json, which the manifest must list, and the trainer's checkpoint."""
    head = head.cpu().eval()
    inputs = {
        "embeddings": torch.zeros(1, 8, WIDTH),
        "scene": torch.zeros(1, SCENE_SAMPLES, WIDTH),
        "anchors": even_anchors(8),
    }
    varying = {"embeddings": {1: "frames", 2: "width"}, "scene": {1: "samples", 2: "width"}}
    varying |= {"anchors": {0: "frames"}, "inside": {1: "frames"}}
    graph = tracing.graph(_Graph(head).eval(), inputs, ["logits", "offsets", "inside", "count"], varying)
    files.write(folder / "events.onnx", graph)
    files.write(folder / "events.json", files.compact_json(_reference(head)))
    codec = [head.codec.sigma, head.codec.alpha]
    checkpoints.save(folder / CHECKPOINT, {"codec": codec, "weights": head.state_dict()})


def load(folder: Path) -> EventHead:
    stored = checkpoints.load(folder / CHECKPOINT)
    head = EventHead(Codec(*stored["codec"]).requires_grad_(False))
    head.load_state_dict(stored["weights"])
    return head.eval()
