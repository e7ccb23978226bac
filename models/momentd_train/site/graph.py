"""The site head as an ONNX graph that branches, so that a window costs one head's time and not both's."""

import onnx
import torch
from onnx import compose, helper

from momentd_train.bundle import export
from momentd_train.site.adapter import Route, SiteHead
from momentd_train.timeple.head import Grounding, even_anchors

TRACED_FRAMES = 8


def _branch(content: bytes, prefix: str, renamed: dict[str, str]) -> onnx.GraphProto:
    """The graph without inputs: it reads the enclosing graph's values of those names, or of the `renamed`."""
    graph = onnx.load_from_string(content).graph
    outer = {prefix + each.name: renamed.get(each.name, each.name) for each in graph.input}
    graph = compose.add_prefix_graph(graph, prefix)
    for node in graph.node:
        node.input[:] = [outer.get(name, name) for name in node.input]
    del graph.input[:]
    return graph


def head(model: SiteHead) -> bytes:
    width = len(model.router.adapter.usual)
    embeddings, frames = torch.zeros(1, TRACED_FRAMES, width), {1: "frames"}
    asked = {"query": torch.zeros(1, width), "context": torch.zeros(1, 2), "learned": torch.tensor(1.0)}
    route = model.router(embeddings, **asked)
    read = {
        "signals": route.signals,
        "weights": route.weights,
        "directed": route.directed,
        "shared": route.shared,
        "anchors": even_anchors(TRACED_FRAMES),
    }
    varying = {"embeddings": frames, "signals": frames}
    router = export.graph(model.router, {"embeddings": embeddings, **asked}, [*Route._fields], varying)
    varying |= {"anchors": {0: "frames"}, "inside": frames}
    skilled = export.graph(model.skilled, {"embeddings": embeddings, **read}, [*Grounding._fields], varying)
    plain = export.head_graph(model.base)

    whole, outside = onnx.load_from_string(router), onnx.load_from_string(plain).graph
    taught, other = _branch(skilled, "skill/", {}), _branch(plain, "base/", {"context": "plain_context"})
    whole.graph.node.append(
        helper.make_node("If", ["applies"], Grounding._fields, then_branch=taught, else_branch=other)
    )
    del whole.graph.input[:], whole.graph.output[:]
    whole.graph.input.extend(outside.input)
    whole.graph.output.extend(outside.output)
    onnx.checker.check_model(whole)
    return whole.SerializeToString()
