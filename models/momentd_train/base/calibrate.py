"""Fits the judge's constants to what a trained head finds on labelled footage."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from momentd_core import Query
from momentd_train import search
from momentd_train.data.example import Example
from momentd_train.data.library import Library
from momentd_train.judge import blanks, phrases
from momentd_train.judge.model import EXPERTS, FEATURES, Judge
from momentd_train.timeple import geometry
from momentd_train.timeple.head import Head

# Each set's share of the fit, whatever its size.
WEIGHTS = {
    "cameras": 1.5,
    "stories": 1.0,
    "haystack": 1.0,
    "rendered": 0.7,
    "pedestrians": 0.25,
    "falls": 0.1,
    "fights": 0.1,
}
RIDGE = 1e-3


@dataclass(frozen=True)
class Rows:
    """What one query adds to one regression."""

    features: Tensor
    labels: Tensor
    group: int
    weight: float
    varied: float


def _unfitted(library: Library, examples: list[Example]) -> Judge:
    """A judge with no weights yet. `examples` give the usual picture and caption."""
    directions, groups = [], []
    for group, frames in enumerate(phrases.contrasts()):
        means = np.mean([library.texts(frame) for frame in frames], 0)
        directions.append(means - means.mean(0))
        groups += [group] * len(means)
    usual = np.mean([[example.embeddings.mean(0), example.query] for example in examples], 0)
    parts = library.texts(phrases.bank()), np.concatenate(directions), np.array(groups), usual
    nothing = library.encoders.images(blanks.pictures()), library.texts(blanks.PHRASES)
    return Judge(blanks.Blanks(*map(torch.from_numpy, nothing)), *map(torch.from_numpy, parts))


def _regress(features: Tensor, labels: Tensor, weights: Tensor, groups: Tensor) -> Tensor:
    """Ridge logistic regression, by Newton's method. The intercept comes last.

    Each group gets an offset of its own, which is then dropped. Otherwise a feature that merely tells the
    sets apart, such as their length, would be credited with how hard they are.
    """
    weights = weights / weights.sum()
    mean = weights @ features
    spread = (weights @ (features - mean).square()).sqrt() + 1e-6
    offsets = functional.one_hot(groups).double()
    x = torch.cat(
        [(features - mean) / spread, offsets - weights @ offsets, torch.ones_like(labels)[:, None]], 1
    )
    beta, ridge = torch.zeros_like(x[0]), RIDGE * torch.eye(x.shape[1], dtype=x.dtype)
    for _ in range(12):
        p = (x @ beta).sigmoid()
        curvature = (x.T * (weights * p * (1 - p))) @ x + ridge
        beta -= torch.linalg.solve(curvature, x.T @ (weights * (p - labels)) + ridge @ beta)
    slopes = beta[: len(spread)] / spread
    return torch.cat([slopes, (beta[-1] - slopes @ mean)[None]])


@torch.no_grad()
def fit(head: Head, sets: dict[str, list[Example]], library: Library) -> Judge:
    judge = _unfitted(library, sets.get("stories", sets["rendered"]))
    stages: tuple[list[Rows], list[Rows]] = ([], [])
    for group, (name, examples) in enumerate(sets.items()):
        present = sum(len(example.spans) > 0 for example in examples)
        for example in tqdm(examples, f"Searching {name}", mininterval=2):
            # With no judge yet to say what matches, it reads only the windows that every search reads.
            query, alpha = Query(example.query), head.codec.alpha
            found = search.find(example.embeddings, query, head, alpha=alpha, min_confidence=math.inf)
            features, speaker, varied = judge.features(found.case)
            occurs = len(example.spans) > 0
            # Present and absent queries count equally in each set.
            weight = WEIGHTS[name] / (present if occurs else len(examples) - present)
            stages[0].append(
                Rows(features[speaker, None], torch.tensor([float(occurs)]), group, weight, float(varied))
            )
            if occurs:
                truth = torch.from_numpy(example.spans) * len(example.embeddings)
                moments = torch.tensor([[[mode.start, mode.end]] for mode in found.moments])
                labels = (geometry.iou(moments, truth).amax(1) >= 0.5).float()
                stages[1].append(Rows(features, labels, group, weight, float(varied)))

    for expert in range(len(EXPERTS)):
        own = [rows for rows in stages[0] + stages[1] if round(rows.varied) == expert] or stages[0]
        seen = torch.cat([rows.features for rows in own])
        judge.limits[:, expert, 0] = torch.stack([seen.amin(0), seen.amax(0)])
        for stage, names in enumerate(EXPERTS[expert]):
            features = torch.cat([rows.features for rows in stages[stage]]).clamp(*judge.limits[:, expert])
            labels = torch.cat([rows.labels for rows in stages[stage]])
            each = [rows for rows in stages[stage] for _ in rows.labels]
            weights = torch.tensor([r.weight * (r.varied if expert else 1 - r.varied) for r in each])
            used, groups = [FEATURES.index(name) for name in names], torch.tensor([r.group for r in each])
            fitted = _regress(features[:, used].double(), labels.double(), weights.double(), groups)
            judge.weights[expert, stage, [*used, -1]] = fitted.float()
    return judge
