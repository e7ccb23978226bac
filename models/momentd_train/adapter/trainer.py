"""From a split's training pieces to a skill."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from momentd_train.adapter import phrasings, policy, probe, promotion, sft
from momentd_train.adapter.loop import optimise
from momentd_train.adapter.model import Model, Skill, centred
from momentd_train.adapter.pieces import Piece
from momentd_train.adapter.ranks import Ranks
from momentd_train.adapter.scorer import Scorer, SharedScorer
from momentd_train.adapter.settings import Settings
from momentd_train.adapter.split import SHARED, Split
from momentd_train.adapter.windows import Windows, stranger
from momentd_train.arrays import unit

# Opposites, and texts that differ in one colour, come almost this near.
WORD_RADIUS = 0.97
MOST_KEYS = 2048
ANYWHERE = -1.0
STRANGER_SHARE = 0.4
# The shared path takes the widest of these that leaves general queries alone.
SHARED_RADII = (0.6, 0.7, 0.8, 0.85, 0.9, WORD_RADIUS)
# Frames of one view are nearer than this, and frames of different views are not.
FAMILIAR = 0.8


class Trainer:
    def __init__(self, base: Path, settings: Settings, ranks: Ranks) -> None:
        self.folder, self.settings, self.ranks = base, settings, ranks
        self.base = Model.load(base)

    def _train(self, scorer: Scorer, windows: Windows, epochs: int, folder: Path) -> None:
        settings, steps = self.settings, epochs * len(windows.pieces) // sft.BATCH
        scorer.to(self.ranks.device)
        supervision = sft.Supervision(scorer, windows, settings.seed, settings.reversed_share)
        optimise(supervision, max(steps, settings.sft_steps), sft.RATE, folder / "sft.pt", self.ranks)
        if settings.stage != "none":
            sigma = self.base.head.base.codec.sigma
            task = policy.Reinforcement(scorer, windows, settings.seed, settings.stage, sigma)
            steps = max(steps // 4, settings.policy_steps) if settings.policy_steps else 0
            optimise(task, steps, policy.RATE, folder / f"{settings.stage}.pt", self.ranks)
        scorer.cpu().requires_grad_(False)

    def _keys(self, pieces: list[Piece]) -> Tensor:
        """The texts, or as many as fit: each is then the farthest from those before it."""
        texts = torch.from_numpy(np.unique([piece.query for piece in pieces], axis=0))
        pointed = centred(texts, self.base.adapter.usual)
        chosen, nearest = [0], pointed @ pointed[0]
        while len(chosen) < MOST_KEYS and nearest.min() < 0.995:
            chosen.append(int(nearest.argmin()))
            nearest = torch.maximum(nearest, pointed @ pointed[chosen[-1]])
        return texts[chosen]

    def _skill(self, pieces: list[Piece], fitted: probe.Probe, scorer: Scorer) -> Skill:
        occurrences = sum(piece.occurs for piece in pieces)
        return Skill(
            self._keys(pieces),
            torch.tensor(WORD_RADIUS),
            *fitted,
            weights=scorer.weights.data,
            directed=torch.tensor(float(scorer.directed)),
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
        scorer = Scorer(pieces[0].time_sensitive)
        self._train(scorer, Windows([piece for piece, _ in pairs], signals), 0, folder)
        return self._skill(pieces, fitted, scorer)

    def shared(self, pieces: list[Piece], folder: Path) -> Skill:
        centre = torch.from_numpy(np.mean([piece.embeddings.mean(0) for piece in pieces], 0))
        queries = torch.from_numpy(np.stack([piece.query for piece in pieces]))
        scorer = SharedScorer(queries, centre, any(piece.time_sensitive for piece in pieces))
        windows = Windows(pieces, [piece.embeddings[:, :0] for piece in pieces])
        self._train(scorer, windows, self.settings.shared_epochs, folder)
        blank = probe.Probe(torch.zeros(2, len(centre)), centre, torch.zeros(2, probe.EXEMPLARS, len(centre)))
        return self._skill(pieces, blank, scorer)._replace(down=scorer.down, up=scorer.up.data)

    def learn(self, split: Split, folder: Path) -> Skill:
        base, ranks = self.base, self.ranks
        if split.name == SHARED:
            skill = self.shared(split.train, folder)
            for radius in SHARED_RADII:
                skill = skill._replace(radius=torch.tensor(radius))
                loss = promotion.general_loss(base.knowing({SHARED: skill}), split.train, ranks)
                if loss <= promotion.MOST_GENERAL_LOSS:
                    break
            return skill
        skill = self.word(split.train, folder)
        # Where the base knows a word, a few samples from one camera must not unteach it for the others.
        plain = promotion.score(base, split.train, ranks)
        if 2 * plain.found >= plain.occurrences:
            skill = skill._replace(familiar=torch.tensor(FAMILIAR))
        return skill._replace(
            keys=torch.cat([skill.keys, ranks.lead(lambda: phrasings.keys(split.name, self.folder))])
        )
