"""What devices publish. Nothing from the broker is used before it has passed through here."""

import base64
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AwareDatetime, Field, model_validator

from momentd_train.arrays import Floats, unit
from momentd_train.bundles import Named, Space
from momentd_train.parsing import Message, Name

MAX_SAMPLES, MAX_FRAMES = 2000, 200

Ids = Annotated[list[Name], Field(max_length=MAX_SAMPLES)]
LabelledBy = Literal["operator", "model"]
Stretches = Annotated[list[tuple[float, float]], Field(max_length=1000)]


class Request(Message):
    format: Literal[1]
    id: Name | None
    base: Named | None = None
    samples: Ids = Field(default_factory=list)
    kept: Ids

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.id and not self.base:
            raise ValueError("it names no base")
        return self


class Slot(Message):
    active: Named | None = None
    generation: Annotated[int, Field(ge=0, lt=1 << 62)] = 0
    phase: str = "active"
    error: str | None = None
    refused: dict[str, object] | None = None


class ModelState(Message):
    format: Literal[1]
    base: Slot
    site: Slot


class DeviceSample(Message):
    format: Literal[1]
    id: Name
    text: Annotated[str, Field(max_length=512, pattern=r"\S")]
    camera: Name
    zone: Name | None = None
    space: Space
    start: AwareDatetime
    step_s: Annotated[float, Field(ge=0.01, le=1e6)]
    frames: Annotated[list[int], Field(min_length=1, max_length=MAX_FRAMES)]
    codes: str
    scales: Annotated[list[Annotated[float, Field(ge=1e-9, le=1e9)]], Field(max_length=MAX_FRAMES)]
    events: Stretches
    unsure: Stretches
    labelled_by: LabelledBy = "operator"

    def _rows(self) -> Floats:
        codes = np.frombuffer(base64.b64decode(self.codes, validate=True), np.int8)
        if len(codes) != len(self.scales) * self.space.dimensions:
            raise ValueError(
                f"codes has {len(codes)} bytes for {len(self.scales)} rows of {self.space.dimensions}"
            )
        return codes.reshape(-1, self.space.dimensions).astype(np.float32)

    def embeddings(self) -> Floats:
        # A row's scale drops out of its unit vector.
        return unit(self._rows())[self.frames]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self._rows().any(axis=1).all():
            raise ValueError("a row of codes is all zeros")
        if not all(0 <= row < len(self.scales) for row in self.frames):
            raise ValueError("frames names a row that is not there")
        length = len(self.frames) * self.step_s
        for start, end in self.events:
            if not max(start, 0) < min(end, length):
                raise ValueError(f"the event [{start}, {end}] covers none of the sample's {length} s")
        if any(start > end for start, end in self.unsure):
            raise ValueError("a stretch of unsure ends before it starts")
        return self
