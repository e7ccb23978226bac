"""A base with a site's skills, searched as the daemon searches."""

from dataclasses import replace

import torch

from momentd_train.arrays import Floats
from momentd_train.data.example import Example, smoothed, whole
from momentd_train.judge import candidates
from momentd_train.judge.model import Judge
from momentd_train.site.adapter import Adapter, SiteHead, SiteJudge, Skill
from momentd_train.site.probe import change
from momentd_train.timeple import modes
from momentd_train.timeple.head import Head, even_anchors
from momentd_train.timeple.modes import Mode

# The daemon grounds at least this many windows.
WINDOWS = 6


class Model:
    def __init__(self, head: Head, judge: Judge, skills: dict[str, Skill]) -> None:
        self.skills, self.bank = skills, judge.bank.float()
        self.adapter = Adapter(self.bank.mean(0), list(skills.values()))
        self.head, self.judge = SiteHead(head, self.adapter).eval(), SiteJudge(judge, self.adapter).eval()

    def knowing(self, skills: dict[str, Skill]) -> "Model":
        """The same base with other skills."""
        return Model(self.head.base, self.judge.base, skills)

    def scan(self, embeddings: Floats, query: Floats) -> tuple[Floats, Floats]:
        """The query's look, and the curve by which windows are shortlisted."""
        look, motion = (vector.numpy() for vector in self.adapter(torch.tensor(query)))
        return look, smoothed(embeddings @ look) + change(smoothed(embeddings @ motion))

    @torch.no_grad()
    def answer(self, embeddings: Floats, query: Floats) -> list[Mode]:
        """Moments in frames, with the judge's confidence, the best first."""
        text = torch.tensor(query)

        def read(window: Example) -> list[Mode]:
            anchors = even_anchors(len(window.embeddings))
            inputs = torch.tensor(window.embeddings)[None], text[None], torch.tensor(window.context)[None]
            out = self.head(*inputs, anchors, torch.tensor(1.0))
            return modes.decode(out, anchors, self.head.base.codec.alpha)

        look, promise = self.scan(embeddings, query)
        example = whole(embeddings, look, [])
        found = candidates.find(read, example, promise, WINDOWS)
        judged = self.judge(*candidates.case(example, found)._replace(query=text)).tolist()
        moments = [replace(mode, confidence=p) for mode, p in zip(found, judged, strict=True)]
        return sorted(moments, key=lambda mode: -mode.confidence)
