"""The judge: turns the head's readings of one range into probabilities.

A moment is right if the range holds the event at all, and this moment is it. Each of the two is a logistic
regression, with one pair for a fixed view and one for footage that cuts between scenes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from momentd_train.judge.blanks import Blanks

FEATURES = (
    *("presence", "inside", "rank", "length", "wholeness", "unrest", "shortfall", "searched"),
    *("novelty", "affinity", "rivals", "attributes", "centred", "centred_rivals", "centred_usual"),
)
# For a fixed view and for varied footage: what says that the event occurs, and that a moment is it.
EXPERTS = (
    (
        ("presence", "inside", "unrest", "shortfall", "searched", "rivals", "attributes"),
        (
            *("inside", "rank", "length", "wholeness", "unrest", "shortfall", "searched"),
            *("novelty", "affinity", "attributes"),
        ),
    ),
    (
        ("centred", "centred_rivals", "centred_usual", "searched"),
        ("centred", "centred_rivals", "centred_usual", "searched", "length", "inside"),
    ),
)
# How many of the bank's phrases, the nearest to the query, compete with it.
RIVALS = 50
# The share of the usual picture and of the usual caption that centring takes off.
CENTRING = 0.6
# The length of a range's mean embedding is 0.9 or more for a fixed view, and about 0.76 for edited footage.
FIXED_VIEW = 0.82
# In ticks. A longer moment is no more likely to be whole, and a shorter search no safer.
LONGEST_MOMENT, SHORTEST_SEARCH = 40, 40


class JudgeInput(NamedTuple):
    """One query's candidates in one range. The search makes it, in `judge_input.rs`."""

    query: Tensor  # (width,)
    looks: Tensor  # (candidates, 2, width): the mean embedding, and that around the peak
    facts: Tensor  # (candidates, 5): presence logit, inside, the head's confidence, ticks, drop to the flanks
    scene: Tensor  # (samples, width): embeddings from all over the range
    context: Tensor  # (3,): the lowest and highest smoothed similarity, and the number of distinct frames


def _unit(x: Tensor) -> Tensor:
    return functional.normalize(x, dim=-1)


class Judge(nn.Module):
    bank: Tensor
    attributes: Tensor
    groups: Tensor
    usual_picture: Tensor
    usual_caption: Tensor
    limits: Tensor
    weights: Tensor

    def __init__(
        self, blanks: Blanks, bank: Tensor, attributes: Tensor, groups: Tensor, usual: Tensor
    ) -> None:
        """`attributes` are how one word moves a phrase's embedding, and `groups` says which compete."""
        super().__init__()
        self.blanks = blanks
        self.register_buffer("bank", bank.half())
        self.register_buffer("attributes", attributes)
        self.register_buffer("groups", groups)
        self.register_buffer("usual_picture", usual[0].clone())
        self.register_buffer("usual_caption", usual[1].clone())
        self.register_buffer("limits", torch.zeros(2, len(EXPERTS), 1, len(FEATURES)))
        self.register_buffer("weights", torch.zeros(len(EXPERTS), 2, len(FEATURES) + 1))

    def _attribute_loss(self, query: Tensor, looks: Tensor) -> Tensor:
        """How much better each look would fit with the query's colour, gender, number or posture changed.

        The query's embedding says which it names, so this needs no word list and works in any language.
        """
        apart = -9.0 * (self.groups[:, None] != self.groups).float()
        named = ((self.attributes @ query / self.attributes.square().sum(1) - 0.35) / 0.35).clamp(0, 1)
        named = named * (named >= (named + apart).amax(1))
        fits = looks @ self.attributes.T
        return (fits - (fits.unsqueeze(1) + apart).amax(2)) @ named

    def features(self, case: JudgeInput) -> tuple[Tensor, Tensor, Tensor]:
        """Each candidate's features, which candidate speaks for the range, and how varied the footage is."""
        query, bank = case.query, self.bank.float()
        mean, (low, high, distinct) = case.looks[:, 0], case.context.unbind()
        presence, inside, confidence, ticks, drop = case.facts.unbind(1)
        look = _unit(_unit(case.looks).sum(1))
        pointed = query - bank.mean(0)
        rivals = bank[(pointed[None] @ _unit(bank - bank.mean(0)).T)[0].topk(RIVALS).indices]

        def centred(pictures: Tensor, texts: Tensor) -> Tensor:
            texts = _unit(texts - CENTRING * self.usual_caption)
            return _unit(pictures - CENTRING * self.usual_picture) @ texts.T

        each = torch.ones_like(ticks)
        columns = {
            "presence": presence.clamp(-6, 6),
            "inside": ((inside + 1e-6) / (1.001 - inside)).log(),
            "rank": (confidence / (confidence.amax() + 1e-12) + 0.02).log(),
            "length": ticks.clamp(1, LONGEST_MOMENT).log(),
            "wholeness": (drop / (high - low + 0.01)).clamp(-1, 1),
            "unrest": (1.005 - mean.norm(dim=1)).clamp(min=0.005).log(),
            "shortfall": mean @ query - high,
            "searched": each * distinct.clamp(min=SHORTEST_SEARCH).log(),
            "novelty": (1.005 - _unit(mean) @ _unit(case.scene.mean(0))).clamp(min=0.005).log(),
            "affinity": look @ self.usual_caption,
            "rivals": (look @ rivals.T).amax(1),
            "attributes": self._attribute_loss(pointed, look),
            "centred": centred(look, query[None])[:, 0],
            "centred_rivals": centred(look, rivals).amax(1),
            "centred_usual": each * 0.05 * (centred(case.scene, query[None]) / 0.05).exp().mean().log(),
        }
        speaker = (columns["centred"] + 0.02 * columns["inside"]).argmax()
        varied = (50 * (FIXED_VIEW - case.scene.mean(0).norm())).sigmoid()
        return torch.stack([columns[name] for name in FEATURES], 1), speaker, varied

    def forward(self, query: Tensor, looks: Tensor, facts: Tensor, scene: Tensor, context: Tensor) -> Tensor:
        features, speaker, varied = self.features(JudgeInput(query, looks, facts, scene, context))
        # An expert does not extrapolate beyond what it was fitted on.
        known = torch.minimum(torch.maximum(features, self.limits[0]), self.limits[1])
        odds = (self.weights[..., :-1] @ known.transpose(1, 2) + self.weights[..., -1:]).sigmoid()
        right = odds[:, 0].index_select(1, speaker[None]) * odds[:, 1]
        blank = self.blanks(query, looks[:, 1], self.bank.float().mean(0))
        return (1 - blank) * ((1 - varied) * right[0] + varied * right[1])
