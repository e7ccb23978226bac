"""What a refresh may be told."""

from dataclasses import dataclass

from momentd_train.settings import setting

STAGES = ("none", "grpo", "arrowgev", "csdo", "trspd")
DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class Settings:
    seed: int = setting(0, "seeds the training windows and the rollouts")
    sft_steps: int = setting(150, "supervised steps for each taught text")
    reversed_share: float = setting(0.25, "the share of supervised windows that are played backwards")
    stage: str = setting("arrowgev", f"the policy stage after SFT: {', '.join(STAGES)}")
    policy_steps: int = setting(40, "the most steps of the policy stage for each taught text")
    shared_epochs: int = setting(8, "supervised passes over a large set of distinct texts")
    device: str = setting("auto", "auto (CUDA if present), cpu or cuda")

    def __post_init__(self) -> None:
        for name, allowed in (("stage", STAGES), ("device", DEVICES)):
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} is {getattr(self, name)!r}; it must be one of {', '.join(allowed)}")
        if not 0 <= self.reversed_share < 1:
            raise ValueError("reversed_share must be at least 0 and under 1")
