"""Runs a captioner bundle's graphs, as the daemon does."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime as ort
import torch
from PIL import Image

from momentd_train import bundles, files
from momentd_train.arrays import Floats
from momentd_train.captioner import checkpoint
from momentd_train.captioner.prompt import Prompt
from momentd_train.encoder.runtime import pixels, session
from momentd_train.files import cached

DEFAULT = (bundles.SHIPPED / "captioner").resolve()


class Captioner:
    """Captions pictures. Each graph loads on first use, and every result is kept in the work folder."""

    def __init__(self, bundle: Path, work: Path) -> None:
        self.bundle = bundles.read(bundle, "captioner")
        described = self.bundle.manifest.get("captioner", {})
        identity = described.get("repository"), described.get("revision")
        if identity != (checkpoint.REPOSITORY, checkpoint.REVISION):
            raise ValueError(f"{bundle} has another captioner than this trainer's, {checkpoint.REPOSITORY}")
        self.prompt = Prompt.model_validate(described)
        self.folder = work / "captioner"

    def _session(self, name: str) -> ort.InferenceSession:
        weights = checkpoint.fetch(checkpoint.WEIGHTS)
        return session(self.bundle.folder / name, weights, torch.get_num_threads())

    @cached_property
    def _vision(self) -> ort.InferenceSession:
        return self._session("vision.onnx")

    @cached_property
    def _decoder(self) -> ort.InferenceSession:
        return self._session("decoder.onnx")

    def _stem(self, graph: str, content: bytes) -> Path:
        named = self.bundle.manifest["files"][graph].encode()
        return self.folder / files.sha256(named + content)[:32]

    def features(self, picture: Image.Image) -> Floats:
        """The rows that stand for a picture in the prompt."""
        given = pixels(picture, checkpoint.IMAGE_SIZE)
        stem = self._stem("vision.onnx", given.tobytes())
        return cached(stem, lambda: self._vision.run(None, {"pixels": given})[0])

    def answer(self, features: Floats) -> list[int]:
        """The greedy tokens before the first stop."""
        tokens = self.prompt.tokens(len(features) // checkpoint.IMAGE_TOKENS)
        past = np.zeros((0, *checkpoint.CACHE), np.float32)
        answer: list[int] = []
        while len(answer) < self.prompt.most_tokens:
            inputs = {"tokens": np.array(tokens, np.int64), "features": features, "past": past}
            logits, fresh = self._decoder.run(None, inputs)
            if self.prompt.ends(token := int(logits.argmax()), answer):
                break
            answer.append(token)
            tokens, past = [token], np.concatenate([past, fresh])
        return answer

    def caption(self, pictures: Sequence[Image.Image]) -> str:
        """One sentence for an event's pictures, of which a bundle takes at most `len(prompt.prompts)`."""
        self.prompt.tokens(len(pictures))  # fails now, not after encoding them
        features = np.concatenate([self.features(picture) for picture in pictures])
        stem = self._stem("decoder.onnx", self.prompt.model_dump_json().encode() + features.tobytes())
        return self.prompt.caption(cached(stem, lambda: self.answer(features)))
