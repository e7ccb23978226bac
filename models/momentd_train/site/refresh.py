"""One refresh: split the samples, train, compare with the active model, and export what is better."""

import dataclasses
import hashlib
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch

from momentd_train.bundle import checkpoint
from momentd_train.site import bundle, phrasings, pieces, promotion, split
from momentd_train.site.adapter import Skill
from momentd_train.site.model import Model
from momentd_train.site.ranks import Ranks, joined
from momentd_train.site.sample import Sample
from momentd_train.site.settings import Settings
from momentd_train.site.split import SHARED, Lesson
from momentd_train.site.teach import WORD_RADIUS, Teacher

REPORT_FORMAT = 1
# The shared path takes the widest of these that leaves general queries alone.
SHARED_RADII = (0.6, 0.7, 0.8, 0.85, 0.9, WORD_RADIUS)
# Frames of one view are nearer than this, and frames of different views are not.
FAMILIAR = 0.8


def _fingerprint(lesson: Lesson, settings: Settings, base: Path) -> str:
    digest = hashlib.sha256(
        repr((dataclasses.replace(settings, device="auto"), bundle.base_id(base))).encode()
    )
    for piece in lesson.train:
        digest.update(repr((split.mark(piece), piece.time_sensitive)).encode())
        for array in (piece.query, piece.embeddings, piece.labels):
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


def learn(teacher: Teacher, lesson: Lesson, folder: Path) -> Skill:
    base, ranks = teacher.base, teacher.ranks
    if lesson.name == SHARED:
        skill = teacher.shared(lesson.train, folder)
        for radius in SHARED_RADII:
            skill = skill._replace(radius=torch.tensor(radius))
            loss = promotion.general_loss(base.knowing({SHARED: skill}), lesson.train, ranks)
            if loss <= promotion.MOST_GENERAL_LOSS:
                break
        return skill
    skill = teacher.word(lesson.train, folder)
    # Where the base already knows a word, a few samples from one camera must not unteach it for the others.
    plain = promotion.score(base, lesson.train, ranks)
    if 2 * plain.found >= plain.occurrences:
        skill = skill._replace(familiar=torch.tensor(FAMILIAR))
    return skill._replace(keys=torch.cat([skill.keys, ranks.lead(lambda: phrasings.keys(lesson.name))]))


def _compare(
    new: Model, active: Model, held: list[pieces.Piece], ranks: Ranks
) -> tuple[str | None, dict[str, Any]]:
    ours, theirs = (promotion.score(model, held, ranks) for model in (new, active))
    return promotion.objection(ours, theirs), {"candidate": ours.summary(), "active": theirs.summary()}


def _harm(new: Model, old: Model, marked: list[pieces.Piece], ranks: Ranks) -> str | None:
    """Whether `new` scores lower on those of the operators' pieces that it reads in another way."""
    moved = [
        piece
        for piece in marked
        if not torch.equal(*(model.adapter(torch.tensor(piece.query))[0] for model in (new, old)))
    ]
    if not moved:
        return None
    ours, theirs = (promotion.score(model, moved, ranks).summary()["score"] for model in (new, old))
    return (
        f"it would lower the score on operators' samples from {theirs} to {ours}" if ours < theirs else None
    )


def run(
    base: Path,
    samples: list[Sample],
    settings: Settings,
    work: Path,
    out: Path,
    name: str,
    active: Path | None,
) -> dict[str, Any]:
    """Writes a site bundle into `out` only if it is promoted. Under torchrun, every rank calls this alike."""
    head, judge, _ = checkpoint.load(base)
    bare = Model(head, judge, {})
    usable = [sample for sample in samples if pieces.usable(sample)]
    if odd := [s.id for s in usable if not s.query.shape == s.embeddings.shape[1:] == bare.bank.shape[1:]]:
        raise ValueError(f"sample {odd[0]} does not have the base's {bare.bank.shape[1]} dimensions")
    cut = pieces.cut(usable)
    report: dict[str, Any] = {
        "format": REPORT_FORMAT,
        "name": name,
        "promoted": False,
        "samples": len(samples),
        "model_labelled": sum(sample.model_labelled for sample in samples),
        "unusable": len(samples) - len(usable),
        "settings": dataclasses.asdict(settings),
        "words": {},
    }
    with joined(settings.device) as ranks:
        skills, trained = ranks.lead(lambda: bundle.read(active, base))
        current, lessons = bare.knowing(skills), split.lessons(cut, trained)
        if not lessons:
            least = split.LEAST_HELD + split.LEAST_TRAINED
            return report | {
                "reason": f"Too few samples: no text has {least} marked occurrences to learn from."
            }

        # Deleting a word's samples is how a site makes the next adapter forget it.
        words = {SHARED, *(piece.word for piece in cut)}
        skills = {word: skill for word, skill in skills.items() if word in words}
        marked = [piece for piece in cut if not piece.model_labelled]
        modelled = words - {SHARED, *(piece.word for piece in marked)}
        teacher = Teacher(bare, settings, ranks)
        learned: list[Lesson] = []
        folders = [work / "checkpoints" / _fingerprint(lesson, settings, base) for lesson in lessons]
        for lesson, folder in zip(lessons, folders, strict=True):
            tried = skills | {lesson.name: learn(teacher, lesson, folder)}
            if len(tried) > split.MOST_WORDS + 1 and not lesson.model_judged and tried.keys() & modelled:
                del tried[min(tried.keys() & modelled)]  # a text that only models taught makes room
            objection, scores = _compare(bare.knowing(tried), current, lesson.held, ranks)
            if not objection and len(tried) > split.MOST_WORDS + 1:
                objection = "the adapter is full"
            if not objection and lesson.model_judged:
                objection = _harm(bare.knowing(tried), bare.knowing(skills), marked, ranks)
            sizes = {"trained": len(lesson.train), "held_out": len(lesson.held)}
            report["words"][lesson.name] = {
                "learned": not objection,
                "objection": objection,
                "judged_by": "model" if lesson.model_judged else "operator",
                **sizes,
                **scores,
            }
            if not objection:
                skills, learned = tried, [*learned, lesson]

        candidate = bare.knowing(skills)
        # Gains on the models' own labels must not pay for a loss on operators'.
        by_model = all(lesson.model_judged for lesson in learned or lessons)
        held = [piece for lesson in lessons if lesson.model_judged == by_model for piece in lesson.held]
        _, scores = _compare(candidate, current, held, ranks)
        report["judged_by"] = "model" if by_model else "operator"
        loss = promotion.general_loss(candidate, cut, ranks)
        report |= {**scores, "general_loss": round(loss, 2), "ranks": ranks.size, "device": ranks.device.type}
        ours, theirs = scores["candidate"]["score"], scores["active"]["score"]
        if not learned:
            word, verdict = next(iter(report["words"].items()))
            what = "the shared path" if word == SHARED else f'"{word}"'
            report["reason"] = f"Nothing beat the active model: for {what}, {verdict['objection']}."
        elif ours <= theirs:
            report["reason"] = f"The held-out score of {ours} is not above the active model's {theirs}."
        elif loss > promotion.MOST_GENERAL_LOSS:
            report["reason"] = f"General queries would lose {loss:.1f} points."
        else:
            marks = sorted({*trained, *(split.mark(piece) for lesson in learned for piece in lesson.train)})
            ranks.lead(lambda: bundle.write(candidate, marks, base, name, out))
            report |= {"promoted": True, "reason": f"The held-out score rose from {theirs} to {ours}."}
        if ranks.rank == 0:
            for stale in set(work.glob("checkpoints/*")) - set(folders):
                shutil.rmtree(stale, ignore_errors=True)
    return report
