"""The captioner's language model with a LoRA on its top layers, for training."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from momentd_train.arrays import Floats
from momentd_train.captioner import checkpoint, graphs, original
from momentd_train.captioner.prompt import Prompt

RANK = 8
Answer = list[int]  # with its stop token, unless it ran out of room


@dataclass(frozen=True)
class Packed:
    """A prompt and several answers to it in one sequence, where no answer sees another."""

    hidden: Tensor  # (1, tokens, width), below the first layer with a LoRA: it never changes
    positions: Tensor  # (1, tokens)
    owners: Tensor  # (tokens,): whose each token is; -1 for the prompt's
    answers: list[Answer]

    def only(self, chosen: Sequence[int]) -> "Packed":
        """With these answers alone, given in rising order."""
        numbers = self.owners.new_tensor([-1, *chosen])
        kept = torch.isin(self.owners, numbers)
        owners = torch.searchsorted(numbers, self.owners[kept]) - 1
        return Packed(
            self.hidden[:, kept], self.positions[:, kept], owners, [self.answers[i] for i in chosen]
        )


class LoraCaptioner:
    def __init__(self, prompt: Prompt, layers: int, device: torch.device) -> None:
        from peft import LoraConfig, inject_adapter_in_model  # slow to import, like transformers' models

        self.prompt, self.device, self.frozen = prompt, device, checkpoint.LAYERS - layers
        top = "|".join(map(str, range(self.frozen, checkpoint.LAYERS)))
        config = LoraConfig(
            r=RANK, lora_alpha=RANK, target_modules=rf"{graphs.TEXT}\.layers\.({top})\..*_proj"
        )
        self.model = inject_adapter_in_model(config, original.load()).to(device).eval()
        self.text = self.model.model.text_model

    def lora(self) -> graphs.Lora:
        return {
            name: (
                layer.lora_A.default.weight.numpy(force=True).copy(),
                layer.lora_B.default.weight.numpy(force=True) * layer.scaling["default"],
            )
            for name, layer in self.model.named_modules()
            if hasattr(layer, "lora_A")
        }

    def _embed(self, features: Floats, more: Sequence[int] = ()) -> Tensor:
        asked = self.prompt.tokens(len(features) // checkpoint.IMAGE_TOKENS)
        embedded = self.text.embed_tokens(torch.tensor([*asked, *more], device=self.device))
        pictured = [place for place, token in enumerate(asked) if token == checkpoint.IMAGE_TOKEN]
        embedded[pictured] = torch.from_numpy(features).to(embedded)
        return embedded[None]

    def _through(self, layers: slice, packed: Packed) -> Tensor:
        hidden, owners = packed.hidden, packed.owners
        seen = ((owners == -1) | (owners == owners[:, None])).tril()[None, None]
        turns = self.text.rotary_emb(hidden, packed.positions)
        for layer in self.text.layers[layers]:
            hidden = layer(hidden, attention_mask=seen, position_embeddings=turns)
        return hidden

    @torch.no_grad()
    def pack(self, features: Floats, answers: list[Answer]) -> Packed:
        read = [(owner, *each) for owner, answer in enumerate(answers) for each in enumerate(answer[:-1])]
        embedded = self._embed(features, [token for _, _, token in read])
        asked = embedded.shape[1] - len(read)
        positions = torch.tensor([[*range(asked), *(asked + at for _, at, _ in read)]], device=self.device)
        owners = torch.tensor([-1] * asked + [owner for owner, _, _ in read], device=self.device)
        hidden = self._through(slice(self.frozen), Packed(embedded, positions, owners, answers))
        return Packed(hidden, positions, owners, answers)

    def log_likelihoods(self, packed: Packed) -> Tensor:
        """Of each answer, summed over its tokens."""
        hidden = self._through(slice(self.frozen, None), packed)[0]
        last = hidden[packed.owners == -1][-1:]
        rows = [part for i in range(len(packed.answers)) for part in (last, hidden[packed.owners == i])]
        logits = self.model.lm_head(self.text.norm(torch.cat(rows)))
        wanted = torch.tensor([token for answer in packed.answers for token in answer], device=self.device)
        each = -torch.nn.functional.cross_entropy(logits, wanted, reduction="none")
        return torch.stack([own.sum() for own in each.split([len(answer) for answer in packed.answers])])

    @torch.no_grad()
    def sample(self, features: Floats, count: int, temperature: float) -> list[Answer]:
        out = self.text(inputs_embeds=self._embed(features), use_cache=True)
        cache, hidden = out.past_key_values, out.last_hidden_state[:, -1]
        answers: list[Answer] = [[] for _ in range(count)]
        going, rows = answers, [0] * count  # the unfinished answers, and the row of the cache that each has
        while True:
            chances = (self.model.lm_head(hidden)[rows] / temperature).softmax(-1)
            for answer, token in zip(going, chances.multinomial(1)[:, 0].tolist(), strict=True):
                answer.append(token)
            left = [i for i, answer in enumerate(going) if answer[-1] not in self.prompt.stops]
            if not left or len(going[0]) == self.prompt.most_tokens:
                return answers
            cache.batch_select_indices(torch.tensor([rows[i] for i in left], device=self.device))
            going, rows = [going[i] for i in left], list(range(len(left)))
            tokens = torch.tensor([answer[-1:] for answer in going], device=self.device)
            hidden = self.text(tokens, past_key_values=cache, use_cache=True).last_hidden_state[:, -1]
