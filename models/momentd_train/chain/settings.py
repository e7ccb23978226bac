"""How a chain is trained."""

from dataclasses import dataclass

HELP = {
    "seed": "seeds the windows, the samples and the LoRA",
    "head_steps": "steps of SFT for the count and the times",
    "caption_steps": "steps of SFT for the captions",
    "dpo_steps": "steps of M-DPO for the times, and again for the captions",
    "pictures": "the most pictures that captions are trained on",
    "lora_layers": "how many of the captioner's top layers get a LoRA",
    "gamma": "the least gap in score, out of 100, that makes a preference",
}


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    head_steps: int = 600
    caption_steps: int = 200
    dpo_steps: int = 100
    pictures: int = 100
    lora_layers: int = 4
    gamma: float = 10.0
