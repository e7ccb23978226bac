"""What a refresh may be told."""

from dataclasses import dataclass

STAGES = ("none", "grpo", "arrowgev", "csdo", "trspd")
DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    sft_steps: int = 150
    reversed_share: float = 0.25
    stage: str = "arrowgev"
    policy_steps: int = 40
    shared_epochs: int = 8
    device: str = "auto"

    def __post_init__(self) -> None:
        for name, allowed in (("stage", STAGES), ("device", DEVICES)):
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} is {getattr(self, name)!r}; it must be one of {', '.join(allowed)}")
        for name in ("seed", "sft_steps", "policy_steps", "shared_epochs"):
            if getattr(self, name) < 0:
                raise ValueError(f"{name} must not be negative")
        if not 0 <= self.reversed_share < 1:
            raise ValueError("reversed_share must be at least 0 and under 1")


HELP = {
    "seed": "seeds the training windows and the rollouts",
    "sft_steps": "supervised steps for each taught text",
    "reversed_share": "the share of supervised windows that are played backwards",
    "stage": f"the policy stage after SFT: {', '.join(STAGES)}",
    "policy_steps": "the most steps of the policy stage for each taught text",
    "shared_epochs": "supervised passes over a large set of distinct texts",
    "device": "auto (CUDA if present), cpu or cuda",
}
