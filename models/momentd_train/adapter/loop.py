"""The optimisation loop of a refresh: shared among ranks, and resumed from its last checkpoint.

A batch depends only on the seed and the step, so a restart or more ranks give the same result.
"""

import math
from pathlib import Path

import torch
from torch import nn
from tqdm import tqdm

from momentd_train import checkpoints
from momentd_train.adapter.policy import Reinforcement
from momentd_train.adapter.ranks import Ranks
from momentd_train.adapter.sft import Supervision

CHECKPOINT_EVERY = 25


def optimise(task: Supervision | Reinforcement, steps: int, rate: float, file: Path, ranks: Ranks) -> None:
    scorer = task.scorer
    parameters = list(scorer.parameters())
    optimiser = torch.optim.Adam(parameters, rate, betas=(0.9, 0.98))
    progress = [task.curriculum.solved, task.curriculum.waiting] if isinstance(task, Reinforcement) else []
    done = 0
    if state := ranks.lead(lambda: checkpoints.load(file) if file.exists() else None):
        done = state["steps"]
        scorer.load_state_dict(state["student"])
        optimiser.load_state_dict(state["optimiser"])
        for tensor, saved in zip(progress, state["progress"], strict=True):
            tensor.copy_(saved)

    for step in tqdm(
        range(done, steps), file.stem, mininterval=2, disable=ranks.rank > 0 or None, leave=False
    ):
        if not (items := task.batch(step)):
            break
        loss = scorer.penalty() / ranks.size
        if own := ranks.share(items):
            loss = loss + task.losses(step, own).sum() / len(items)
        if progress:  # no two ranks had the same window
            progress[0][items] = ranks.add_up(progress[0][items])
        for parameter, gradient in zip(parameters, torch.autograd.grad(loss, parameters), strict=True):
            parameter.grad = ranks.add_up(gradient.contiguous())
        if not nn.utils.clip_grad_norm_(parameters, 1.0).isfinite():
            raise FloatingPointError(f"{file.stem}: the gradient is not finite at step {step}")
        optimiser.param_groups[0]["lr"] = rate * (1 + math.cos(math.pi * step / steps)) / 2
        optimiser.step()
        if ranks.rank == 0 and ((step + 1) % CHECKPOINT_EVERY == 0 or step + 1 == steps):
            parts = {"student": scorer.state_dict(), "optimiser": optimiser.state_dict()}
            checkpoints.save(file, {"steps": step + 1, "progress": progress, **parts})
