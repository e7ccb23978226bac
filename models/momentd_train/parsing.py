"""Checks JSON that comes from outside against its expected shape."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

NAME = r"[A-Za-z0-9_-]{1,64}"
MAX_PAYLOAD = 4 << 20
Name = Annotated[str, Field(pattern=f"^{NAME}$")]
M = TypeVar("M", bound=BaseModel)


class Message(BaseModel):
    """Unknown fields are ignored, as later versions may add some."""

    model_config = ConfigDict(allow_inf_nan=False, frozen=True)


def cause(error: ValidationError) -> str:
    """The first fault, without the input that pydantic would quote."""
    first = error.errors()[0]
    return ": ".join(
        filter(None, [".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")])
    )


def parse(kind: type[M], payload: bytes | str) -> M:
    if len(payload) > MAX_PAYLOAD:
        raise ValueError(f"it has {len(payload)} bytes; the limit is {MAX_PAYLOAD}")
    try:
        return kind.model_validate_json(payload, strict=True)
    except ValidationError as error:
        raise ValueError(cause(error)) from None
