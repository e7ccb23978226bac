"""Builds the captioner's ONNX graphs. Like the encoders', they point into the publisher's weights file."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import TensorProto, helper

from momentd_train.arrays import Floats
from momentd_train.captioner import checkpoint
from momentd_train.captioner.checkpoint import HEAD_WIDTH, HEADS, KEY_HEADS, PATCHES, SHUFFLE, WIDTH
from momentd_train.encoder.checkpoint import WIDTH as VISION_WIDTH
from momentd_train.encoder.checkpoint import Tensor
from momentd_train.encoder.graphs import Builder, floats

# By a linear layer's name, the matrices (rank, inputs) and (outputs, rank) whose product is added to it.
Lora = Mapping[str, tuple[Floats, Floats]]
TEXT = "model.text_model"


def vision_graph(table: dict[str, Tensor]) -> onnx.ModelProto:
    """`pixels` (1, 3, 512, 512) in [-1, 1] to the `features` (64, 576) that stand for a picture."""
    b, name, size = Builder(table, checkpoint.WEIGHTS, False), "model.vision_model", checkpoint.IMAGE_SIZE
    kernel = b.parameters(f"{name}.embeddings.patch_embedding")
    patches = b.op("Conv", "pixels", *kernel, strides=[size // PATCHES] * 2)
    x = b.op("Transpose", b.reshape(patches, VISION_WIDTH, -1))
    # transformers 4.57 rounds each patch's coordinate into the bucket before its own. We match it.
    buckets = [0, *range(PATCHES - 1)]
    positions = [row * PATCHES + column for row in buckets for column in buckets]
    x = b.norm(b.tower(x, name, PATCHES**2, positions), f"{name}.post_layernorm")
    blocks = b.reshape(x, PATCHES // SHUFFLE, SHUFFLE, PATCHES // SHUFFLE, SHUFFLE * VISION_WIDTH)
    x = b.reshape(b.op("Transpose", blocks, perm=[0, 2, 1, 3]), checkpoint.IMAGE_TOKENS, -1)
    projection = b.weight("model.connector.modality_projection.proj.weight")
    b.nodes.append(helper.make_node("Gemm", [x, projection], ["features"], transB=1))
    features = floats("features", checkpoint.IMAGE_TOKENS, WIDTH)
    return b.model("vision", [floats("pixels", 1, 3, size, size)], [features])


class _Decoder(Builder):
    def __init__(self, table: dict[str, Tensor], lora: Lora) -> None:
        super().__init__(table, checkpoint.WEIGHTS, False)
        self.lora = lora
        self.fresh: list[str] = []
        before, count = (self.op("Gather", self.op("Shape", x), self.whole(0)) for x in ("past", "tokens"))
        end = self.op("Add", before, count)
        new = self.unsqueeze(self.op("Range", before, end, self.whole(1)), 1)
        later = self.op("Greater", self.op("Range", self.whole(0), end, self.whole(1)), new)
        self.mask = self.op("Where", later, self.constant(-np.inf), self.constant(0))
        exponents = np.arange(0, HEAD_WIDTH, 2, dtype=np.float32) / HEAD_WIDTH
        rates = np.tile(1 / np.float32(checkpoint.ROPE_BASE) ** exponents, 2)
        places = self.unsqueeze(self.op("Cast", new, to=TensorProto.FLOAT), 1)
        angles = self.op("Mul", places, self.constant(rates))
        self.cos = self.op("Cos", angles)
        self.sin = self.op("Mul", self.op("Sin", angles), self.constant(np.repeat([-1, 1], HEAD_WIDTH // 2)))

    def whole(self, value: int | list[int]) -> str:
        return self.constant(value, np.int64)

    def unsqueeze(self, x: str, axis: int) -> str:
        return self.op("Unsqueeze", x, self.whole([axis]))

    def embed(self) -> str:
        pictured = self.op("Equal", "tokens", self.whole(checkpoint.IMAGE_TOKEN))
        seen = self.op("CumSum", self.op("Cast", pictured, to=TensorProto.INT64), self.whole(0))
        # Before the first image token the row is -1, the last: it exists, and is not chosen.
        pictures = self.op("Gather", "features", self.op("Sub", seen, self.whole(1)))
        words = self.op("Gather", self.weight(f"{TEXT}.embed_tokens.weight"), "tokens")
        return self.op("Where", self.unsqueeze(pictured, 1), pictures, words)

    def rms(self, x: str, name: str) -> str:
        power = self.op("ReduceMean", self.op("Mul", x, x), axes=[1])
        size = self.op("Sqrt", self.op("Add", power, self.constant(checkpoint.EPSILON)))
        return self.op("Mul", self.op("Div", x, size), self.weight(f"{name}.weight"))

    def linear(self, x: str, name: str) -> str:
        y = self.op("Gemm", x, self.weight(f"{name}.weight"), transB=1)
        if name not in self.lora:
            return y
        down, up = map(self.constant, self.lora[name])
        return self.op("Gemm", self.op("Gemm", x, down, transB=1), up, y, transB=1)

    def turn(self, x: str) -> str:
        """Rotary positions, for (tokens, heads, width)."""
        first, second = (
            self.op("Slice", x, self.whole([start]), self.whole([start + HEAD_WIDTH // 2]), self.whole([2]))
            for start in (0, HEAD_WIDTH // 2)
        )
        swapped = self.op("Concat", second, first, axis=2)
        return self.op("Add", self.op("Mul", x, self.cos), self.op("Mul", swapped, self.sin))

    def remember(self, x: str, order: list[int]) -> str:
        """Gives out new keys or values, and returns them after the past ones, with an axis for groups."""
        past = self.op("Gather", "past", self.whole(len(self.fresh)), axis=1)
        self.fresh.append(self.unsqueeze(x, 1))
        return self.unsqueeze(self.op("Transpose", self.op("Concat", past, x, axis=0), perm=order), 1)

    def attention(self, x: str, name: str) -> str:
        query, key, value = (
            self.reshape(self.linear(x, f"{name}.{part}_proj"), 0, -1, HEAD_WIDTH) for part in "qkv"
        )
        grouped = self.reshape(self.turn(query), 0, KEY_HEADS, HEADS // KEY_HEADS, HEAD_WIDTH)
        keys, values = self.remember(self.turn(key), [1, 2, 0]), self.remember(value, [1, 0, 2])
        scores = self.op("MatMul", self.op("Transpose", grouped, perm=[1, 2, 0, 3]), keys)
        scores = self.op("Add", self.op("Mul", scores, self.constant(HEAD_WIDTH**-0.5)), self.mask)
        mixed = self.op("MatMul", self.op("Softmax", scores, axis=-1), values)
        joined = self.reshape(self.op("Transpose", mixed, perm=[2, 0, 1, 3]), -1, WIDTH)
        return self.linear(joined, f"{name}.o_proj")

    def block(self, x: str, name: str) -> str:
        x = self.op("Add", x, self.attention(self.rms(x, f"{name}.input_layernorm"), f"{name}.self_attn"))
        normed = self.rms(x, f"{name}.post_attention_layernorm")
        gate, up = (self.linear(normed, f"{name}.mlp.{part}_proj") for part in ("gate", "up"))
        hidden = self.op("Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), up)
        return self.op("Add", x, self.linear(hidden, f"{name}.mlp.down_proj"))


def decoder_graph(table: dict[str, Tensor], lora: Lora) -> onnx.ModelProto:
    """New `tokens` and the `past` cache, to the last token's `logits` and the cache's `fresh` rows.

    The rows of `features` replace the image tokens in order. There must be one row even with no such token.
    """
    b = _Decoder(table, lora)
    x = b.embed()
    for index in range(checkpoint.LAYERS):
        x = b.block(x, f"{TEXT}.layers.{index}")
    logits = b.linear(b.rms(b.op("Gather", x, b.whole([-1])), f"{TEXT}.norm"), "lm_head")
    b.nodes.append(helper.make_node("Reshape", [logits, b.whole([-1])], ["logits"]))
    b.nodes.append(helper.make_node("Concat", b.fresh, ["fresh"], axis=1))
    inputs = [
        helper.make_tensor_value_info("tokens", TensorProto.INT64, ["new"]),
        floats("features", "rows", WIDTH),
        floats("past", "before", *checkpoint.CACHE),
    ]
    outputs = [floats("logits", checkpoint.VOCABULARY), floats("fresh", "new", *checkpoint.CACHE)]
    return b.model("decoder", inputs, outputs)


def has_lora(decoder: bytes) -> bool:
    """Only a LoRA adds a third term to one of the decoder's products."""
    nodes = onnx.load_from_string(decoder).graph.node
    return any(node.op_type == "Gemm" and len(node.input) == 3 for node in nodes)
