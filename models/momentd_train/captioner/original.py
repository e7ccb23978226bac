"""The captioner as transformers runs it, in float32. The graphs must agree with it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from momentd_train.captioner import checkpoint
from momentd_train.encoder.runtime import pixels


def load() -> Any:  # noqa: ANN401
    # Importing this takes seconds, which the other commands need not spend.
    from transformers import SmolVLMForConditionalGeneration

    model = SmolVLMForConditionalGeneration.from_pretrained(
        checkpoint.REPOSITORY, revision=checkpoint.REVISION, dtype=torch.float32
    )
    return model.eval().requires_grad_(False)


def greedy(
    model: Any,  # noqa: ANN401
    prompt: list[int],
    pictures: Sequence[Image.Image],
    stops: list[int],
    most_tokens: int,
) -> tuple[list[int], float]:
    """The tokens before the first stop, and the first step's highest logit."""
    tokens = torch.tensor([prompt], device=model.device)
    given = torch.from_numpy(np.concatenate([pixels(picture, checkpoint.IMAGE_SIZE) for picture in pictures]))
    made = model.generate(
        input_ids=tokens,
        attention_mask=torch.ones_like(tokens),
        pixel_values=given[None].to(model.device),
        do_sample=False,
        use_cache=True,
        max_new_tokens=most_tokens,
        eos_token_id=stops,
        output_logits=True,
        return_dict_in_generate=True,
    )
    answer = [token for token in made.sequences[0, len(prompt) :].tolist() if token not in stops]
    return answer, float(made.logits[0].max())
