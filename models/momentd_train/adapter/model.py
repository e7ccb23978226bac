"""The site adapter: a memory of skills, and the head and judge that choose between a skill and the base.

A query that is near none of the keys gets exactly the base's answer. With no skills, that is every query.
"""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from momentd_core import Mode, Query
from momentd_train import search
from momentd_train.adapter import spans
from momentd_train.adapter.probe import EXEMPLARS, REACH, Probe
from momentd_train.adapter.scorer import RANK, TEXT_GAIN, shared_vectors
from momentd_train.arrays import Floats
from momentd_train.base import checkpoint
from momentd_train.judge.model import Judge
from momentd_train.timeple.evidence import after, before
from momentd_train.timeple.head import MAX_FRAMES, Grounding, Head

# No cosine reaches this.
NEVER = 2.0


class Skill(NamedTuple):
    """What was learned for one word, or for the shared path."""

    keys: Tensor  # (texts, width): the queries that it answers
    radius: Tensor  # the least cosine to a key, once the usual text is taken off both
    vectors: Tensor  # these three are its probe
    centre: Tensor
    exemplars: Tensor
    weights: Tensor  # of `spans.score`
    directed: Tensor  # 1 if it is time-sensitive; the scan then looks for its motion too
    ceiling: Tensor  # its highest confidence
    familiar: Tensor  # footage with no frame this near to an exemplar is left to the base
    down: Tensor  # the shared path's map; empty for a word
    up: Tensor

    @property
    def shared(self) -> Tensor:
        return torch.tensor(float(len(self.down) > 0))


class Choice(NamedTuple):
    taught: Tensor
    probe: Probe
    weights: Tensor
    directed: Tensor
    shared: Tensor
    ceiling: Tensor
    familiar: Tensor

    def applies(self, frames: Tensor) -> Tensor:
        return self.taught & ((frames @ self.probe.exemplars.flatten(0, 1).T).max() >= self.familiar)


def centred(texts: Tensor, usual: Tensor) -> Tensor:
    return functional.normalize(texts - usual, dim=-1)


def _unskilled(usual: Tensor) -> Skill:
    width, zero = len(usual), torch.tensor(0.0)
    probe = torch.ones(2, width), torch.zeros(width), torch.zeros(2, EXEMPLARS, width)
    return Skill(-usual[None], zero + NEVER, *probe, spans.prior(), zero, zero, zero, *torch.zeros(2, 0))


class Adapter(nn.Module):
    usual: Tensor
    keys: Tensor
    owners: Tensor
    shared: Tensor
    down: Tensor
    up: Tensor

    def __init__(self, usual: Tensor, skills: list[Skill]) -> None:
        """`usual` is the mean embedding of everyday texts."""
        super().__init__()
        skills = skills or [_unskilled(usual)]
        maps = [(skill.down, skill.up) for skill in skills if skill.shared]
        down, up = maps[0] if maps else (torch.zeros(len(usual), RANK), torch.zeros(RANK, 2 * len(usual)))
        buffers = {
            "usual": usual,
            "keys": centred(torch.cat([skill.keys for skill in skills]), usual).half(),
            "owners": torch.cat([torch.full((len(skill.keys),), i) for i, skill in enumerate(skills)]),
            "down": down,
            "up": up,
        }
        for name in ("radius", *Probe._fields, *Choice._fields[2:]):
            buffers[name] = torch.stack([getattr(skill, name) for skill in skills])
        buffers["exemplars"] = buffers["exemplars"].half()
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)

    def choose(self, query: Tensor) -> Choice:
        nearness = self.keys.float() @ centred(query, self.usual)
        within = nearness >= self.get_buffer("radius")[self.owners]
        # A word of its own comes before the shared path.
        best = (nearness + 8 * within.float() - 4 * self.shared[self.owners]).argmax()[None]
        owner = self.owners.index_select(0, best)

        def own(name: str) -> Tensor:
            return self.get_buffer(name).index_select(0, owner)[0].float()

        vectors = own("vectors") + own("shared") * shared_vectors(query, self.down, self.up)
        probe = Probe(vectors, own("centre"), own("exemplars"))
        return Choice(within.index_select(0, best)[0], probe, *map(own, Choice._fields[2:]))

    def forward(self, query: Tensor) -> tuple[Tensor, Tensor]:
        """The scan's look and motion."""
        choice = self.choose(query)
        look, motion = choice.probe.vectors.unbind(0)
        # Where the base may have to answer, its own evidence must reach the shortlist too.
        look = look + (choice.familiar > 0) * TEXT_GAIN * query
        look, motion = look / (look.norm() + 1e-9), motion / (look.norm() + 1e-9)
        motion = torch.where(choice.taught, choice.directed * motion, torch.zeros_like(motion))
        return torch.where(choice.taught, look, query), motion


def _extremes(similarity: Tensor) -> Tensor:
    return torch.stack([similarity.amin(-1), similarity.amax(-1)], -1)


class Route(NamedTuple):
    applies: Tensor  # whether a skill reads the window
    signals: Tensor  # these four are for the skill
    weights: Tensor
    directed: Tensor
    shared: Tensor
    plain_context: Tensor  # and this for the base


class Router(nn.Module):
    def __init__(self, adapter: Adapter) -> None:
        super().__init__()
        self.adapter = adapter

    def forward(self, embeddings: Tensor, query: Tensor, context: Tensor, learned: Tensor) -> Route:
        choice = self.adapter.choose(query[0])
        applies = choice.applies(embeddings[0]) & (learned > 0)
        # A taught query's context is that of its look, which means nothing to the base.
        raw = embeddings @ query[0]
        context = torch.where(choice.taught, _extremes((before(raw) + raw + after(raw)) / 3), context)
        signals = choice.probe.signals(embeddings)
        return Route(applies, signals, choice.weights, choice.directed, choice.shared, context)


class SkilledHead(nn.Module):
    def __init__(self, sigma: float) -> None:
        super().__init__()
        self.sigma = sigma

    def forward(
        self,
        embeddings: Tensor,
        signals: Tensor,
        weights: Tensor,
        directed: Tensor,
        shared: Tensor,
        anchors: Tensor,
    ) -> Grounding:
        scores = spans.score(signals, spans.steps(embeddings), weights, directed, shared)
        return spans.ground(scores, anchors, self.sigma)


class SiteHead(nn.Module):
    """Takes a batch of one. `export.head_graph` joins the three parts in the same way."""

    def __init__(self, base: Head, adapter: Adapter) -> None:
        super().__init__()
        self.base, self.router, self.skilled = base, Router(adapter), SkilledHead(base.codec.sigma)

    def forward(
        self, embeddings: Tensor, query: Tensor, context: Tensor, anchors: Tensor, learned: Tensor
    ) -> Grounding:
        route = self.router(embeddings, query, context, learned)
        if route.applies:
            return self.skilled(
                embeddings, route.signals, route.weights, route.directed, route.shared, anchors
            )
        return self.base(embeddings, query, route.plain_context, anchors, learned)


class SiteJudge(nn.Module):
    def __init__(self, base: Judge, adapter: Adapter) -> None:
        super().__init__()
        self.base, self.adapter = base, adapter

    def forward(self, query: Tensor, looks: Tensor, facts: Tensor, scene: Tensor, context: Tensor) -> Tensor:
        choice = self.adapter.choose(query)
        frames = torch.cat([scene, looks[:, 1]])
        # A skill's own confidence is a probability, but in windows that were picked for their events.
        # A longer search turns up more near misses.
        chance = facts[:, 2].clamp(0, 0.999)
        doubt = (context[2] / MAX_FRAMES).clamp(min=1).sqrt()
        skilled = choice.ceiling * chance / (chance + (1 - chance) * doubt)

        # For the base, what was measured along the look is put back on the scale of the plain similarity.
        extremes = _extremes(frames @ query)
        scale = (extremes[1] - extremes[0] + 0.01) / (context[1] - context[0] + 0.01)
        facts = torch.where(choice.taught, torch.cat([facts[:, :4], scale * facts[:, 4:]], 1), facts)
        context = torch.where(choice.taught, torch.cat([extremes, context[2:]]), context)
        return torch.where(choice.applies(frames), skilled, self.base(query, looks, facts, scene, context))


class Model:
    """A base with a site's skills, searched as the daemon searches."""

    def __init__(self, head: Head, judge: Judge, skills: dict[str, Skill]) -> None:
        self.skills, self.bank = skills, judge.bank.float()
        self.adapter = Adapter(self.bank.mean(0), list(skills.values()))
        self.head, self.judge = SiteHead(head, self.adapter).eval(), SiteJudge(judge, self.adapter).eval()

    @classmethod
    def load(cls, base: Path) -> "Model":
        """With no skills."""
        head, judge, _ = checkpoint.load(base)
        return cls(head, judge, {})

    def knowing(self, skills: dict[str, Skill]) -> "Model":
        """The same base with other skills."""
        return Model(self.head.base, self.judge.base, skills)

    def look(self, text: Floats) -> Floats:
        """What the scan compares frames with."""
        return self.adapter(torch.tensor(text))[0].numpy()

    def adapt(self, text: Floats) -> Query:
        look, motion = (vector.numpy() for vector in self.adapter(torch.tensor(text)))
        return Query(text, look, (motion, REACH) if motion.any() else None)

    def find(self, embeddings: Floats, query: Floats) -> search.Found:
        alpha = self.head.base.codec.alpha
        return search.find(embeddings, self.adapt(query), self.head, self.judge, alpha=alpha)

    def answer(self, embeddings: Floats, query: Floats) -> list[Mode]:
        """Moments in frames, with the judge's confidence, the best first."""
        return self.find(embeddings, query).moments
