"""The optimisation loop of every training but an adapter's, and how PyTorch is set up."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from tqdm import tqdm

WARM_UP = 0.03


def use_one_thread() -> None:
    """The heads are too small to gain from threads, and one thread always sums in the same order."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


def optimise(title: str, model: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float) -> None:
    """Trains the unfrozen parameters of `model` with AdamW, a warm-up and cosine decay."""
    parameters = [p for p in model.parameters() if p.requires_grad]
    optimiser = torch.optim.AdamW(parameters, rate, betas=(0.9, 0.98), weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser,
        lambda step: min(
            (step + 1) / (WARM_UP * steps + 1), (1 + math.cos(math.pi * step / max(steps, 1))) / 2
        ),
    )
    average = None
    with tqdm(range(steps), title, mininterval=2) as progress:
        for step in progress:
            value = loss()
            if not value.isfinite():
                raise FloatingPointError(f"{title}: the loss is {value.item()} at step {step}")
            optimiser.zero_grad()
            value.backward()
            nn.utils.clip_grad_norm_(parameters, 1.0)
            optimiser.step()
            schedule.step()
            average = value.item() if average is None else 0.98 * average + 0.02 * value.item()
            progress.set_postfix(loss=f"{average:.3f}", refresh=False)
