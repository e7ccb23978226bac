"""How a chain is trained."""

from dataclasses import dataclass

from momentd_train.settings import setting


@dataclass(frozen=True)
class Settings:
    seed: int = setting(0, "seeds the windows, the samples and the LoRA")
    head_steps: int = setting(600, "steps of SFT for the count and the times")
    caption_steps: int = setting(200, "steps of SFT for the captions", least=1)
    dpo_steps: int = setting(100, "steps of M-DPO for the times, and again for the captions")
    pictures: int = setting(100, "the most pictures that captions are trained on", least=1)
    lora_layers: int = setting(4, "how many of the captioner's top layers get a LoRA", least=1)
    gamma: float = setting(10.0, "the least gap in score, out of 100, that makes a preference")
