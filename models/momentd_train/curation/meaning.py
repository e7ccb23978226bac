"""How alike two texts are in meaning, by a small sentence encoder."""

from functools import cache, cached_property

import numpy as np
import onnxruntime as ort
import torch
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from momentd_train.arrays import Floats, unit

# An ONNX export of sentence-transformers/all-MiniLM-L6-v2.
REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
MOST_TOKENS = 256


class Meaning:
    def __init__(self) -> None:
        self.vector = cache(self._vector)

    @cached_property
    def _parts(self) -> tuple[Tokenizer, ort.InferenceSession]:
        words, graph = (
            hf_hub_download(REPOSITORY, name, revision=REVISION)
            for name in ("tokenizer.json", "onnx/model.onnx")
        )
        tokenizer, options = Tokenizer.from_file(words), ort.SessionOptions()
        tokenizer.no_padding()
        tokenizer.enable_truncation(MOST_TOKENS)
        options.intra_op_num_threads = torch.get_num_threads()
        return tokenizer, ort.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def _vector(self, text: str) -> Floats:
        tokenizer, session = self._parts
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return unit(session.run(None, inputs)[0][0].mean(0))

    def similarity(self, one: str, other: str) -> float:
        return float(self.vector(one) @ self.vector(other))
