"""A base with a site's skills, searched as the daemon searches."""

import torch

from momentd_core import Mode, Query
from momentd_train import search
from momentd_train.arrays import Floats
from momentd_train.judge.model import Judge
from momentd_train.site.adapter import Adapter, SiteHead, SiteJudge, Skill
from momentd_train.site.probe import REACH
from momentd_train.timeple.head import Head


class Model:
    def __init__(self, head: Head, judge: Judge, skills: dict[str, Skill]) -> None:
        self.skills, self.bank = skills, judge.bank.float()
        self.adapter = Adapter(self.bank.mean(0), list(skills.values()))
        self.head, self.judge = SiteHead(head, self.adapter).eval(), SiteJudge(judge, self.adapter).eval()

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
