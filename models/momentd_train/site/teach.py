"""From a lesson's training pieces to a skill."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from momentd_train.arrays import unit
from momentd_train.site import policy, probe, sft
from momentd_train.site.adapter import Skill, centred
from momentd_train.site.loop import optimise
from momentd_train.site.model import Model
from momentd_train.site.pieces import Piece
from momentd_train.site.ranks import Ranks
from momentd_train.site.settings import Settings
from momentd_train.site.student import SharedStudent, Student
from momentd_train.site.windows import Windows, stranger

# Opposites, and texts that differ in one colour, come almost this near.
WORD_RADIUS = 0.97
MOST_KEYS = 2048
ANYWHERE = -1.0
STRANGER_SHARE = 0.4


class Teacher:
    def __init__(self, base: Model, settings: Settings, ranks: Ranks) -> None:
        self.base, self.settings, self.ranks = base, settings, ranks

    def _train(self, student: Student, windows: Windows, epochs: int, folder: Path) -> None:
        settings, steps = self.settings, epochs * len(windows.pieces) // sft.BATCH
        student.to(self.ranks.device)
        supervision = sft.Supervision(student, windows, settings.seed, settings.reversed_share)
        optimise(supervision, max(steps, settings.sft_steps), sft.RATE, folder / "sft.pt", self.ranks)
        if settings.stage != "none":
            sigma = self.base.head.base.codec.sigma
            task = policy.Reinforcement(student, windows, settings.seed, settings.stage, sigma)
            steps = max(steps // 4, settings.policy_steps) if settings.policy_steps else 0
            optimise(task, steps, policy.RATE, folder / f"{settings.stage}.pt", self.ranks)
        student.cpu().requires_grad_(False)

    def _keys(self, pieces: list[Piece]) -> Tensor:
        """The texts, or as many as fit: each is then the farthest from those before it."""
        texts = torch.from_numpy(np.unique([piece.query for piece in pieces], axis=0))
        pointed = centred(texts, self.base.adapter.usual)
        chosen, nearest = [0], pointed @ pointed[0]
        while len(chosen) < MOST_KEYS and nearest.min() < 0.995:
            chosen.append(int(nearest.argmin()))
            nearest = torch.maximum(nearest, pointed @ pointed[chosen[-1]])
        return texts[chosen]

    def _skill(self, pieces: list[Piece], fitted: probe.Probe, student: Student) -> Skill:
        occurrences = sum(piece.occurs for piece in pieces)
        return Skill(
            self._keys(pieces),
            torch.tensor(WORD_RADIUS),
            *fitted,
            weights=student.weights.data,
            directed=torch.tensor(float(student.directed)),
            # Laplace's rule: no run of successes makes the next one certain.
            ceiling=torch.tensor((occurrences + 1) / (occurrences + 2)),
            familiar=torch.tensor(ANYWHERE),
            down=torch.zeros(0),
            up=torch.zeros(0),
        )

    def word(self, pieces: list[Piece], folder: Path) -> Skill:
        rng = np.random.default_rng(self.settings.seed)
        blank = unit(self.base.judge.base.usual_picture)
        fitted, unseen = self.ranks.lead(lambda: probe.fit(pieces, blank))
        pairs = list(zip(pieces, unseen, strict=True))
        shown = [pair for pair in pairs if pair[0].occurs]
        for index in range(round(STRANGER_SHARE * len(shown))):
            pairs.append((stranger(shown[index][0], rng), shown[index][1]))
        signals = [own.signals(torch.tensor(piece.embeddings)).numpy() for piece, own in pairs]
        student = Student(pieces[0].time_sensitive)
        self._train(student, Windows([piece for piece, _ in pairs], signals), 0, folder)
        return self._skill(pieces, fitted, student)

    def shared(self, pieces: list[Piece], folder: Path) -> Skill:
        centre = torch.from_numpy(np.mean([piece.embeddings.mean(0) for piece in pieces], 0))
        queries = torch.from_numpy(np.stack([piece.query for piece in pieces]))
        student = SharedStudent(queries, centre, any(piece.time_sensitive for piece in pieces))
        windows = Windows(pieces, [piece.embeddings[:, :0] for piece in pieces])
        self._train(student, windows, self.settings.shared_epochs, folder)
        blank = probe.Probe(torch.zeros(2, len(centre)), centre, torch.zeros(2, probe.EXEMPLARS, len(centre)))
        return self._skill(pieces, blank, student)._replace(down=student.down, up=student.up.data)
