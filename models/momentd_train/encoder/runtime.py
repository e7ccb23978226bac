"""Runs the encoder graphs, with the same preprocessing as the daemon."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import onnx
import onnxruntime as ort
from PIL import Image
from tokenizers import Tokenizer

from momentd_train.arrays import Floats
from momentd_train.encoder import checkpoint, graphs


def pixels(image: Image.Image) -> Floats:
    """The vision graph's input: the whole picture squashed to a square, in [-1, 1]."""
    square = image.convert("RGB").resize((checkpoint.IMAGE_SIZE,) * 2, Image.Resampling.BILINEAR)
    return (np.asarray(square, dtype=np.float32) / np.float32(127.5) - 1).transpose(2, 0, 1)[None].copy()


class Encoders:
    """Turns pictures and text into unit vectors. Each part loads on first use."""

    def __init__(self, int8: bool = True) -> None:
        self.int8 = int8
        self.weights = checkpoint.fetch(checkpoint.WEIGHTS)
        self.table = checkpoint.tensors(self.weights)

    def _session(self, model: onnx.ModelProto) -> ort.InferenceSession:
        options = ort.SessionOptions()
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(self.weights.parent)
        )
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])

    @cached_property
    def _vision(self) -> ort.InferenceSession:
        return self._session(graphs.vision_graph(self.table, self.weights.name, self.int8))

    @cached_property
    def _text(self) -> ort.InferenceSession:
        return self._session(graphs.text_graph(self.table, self.weights.name, self.int8))

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_file(str(checkpoint.fetch(checkpoint.TOKENIZER)))
        tokenizer.encode_special_tokens = True  # "<eos>" in a query is text, not a control token
        return tokenizer

    def tokens(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(" ".join(text.lower().split())).ids
        if len(ids) > checkpoint.TEXT_TOKENS:
            raise ValueError(f"the text has {len(ids)} tokens; the limit is {checkpoint.TEXT_TOKENS}")
        return ids

    def images(self, images: Iterable[Image.Image]) -> Floats:
        return np.concatenate([self._vision.run(None, {"pixels": pixels(image)})[0] for image in images])

    def texts(self, texts: Iterable[str]) -> Floats:
        entry = self.table[checkpoint.TOKEN_TABLE]
        table = np.memmap(self.weights, np.float32, "r", entry.offset, entry.shape)
        rows = (np.array(table[self.tokens(text)])[None] for text in texts)
        return np.concatenate([self._text.run(None, {"tokens": row})[0] for row in rows])
