"""One refresh: split the samples, train, compare with the active model, and export what is better."""

import dataclasses
import hashlib
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import torch

from momentd_train.bundle import checkpoint
from momentd_train.site import bundle, phrasings, pieces, promotion, split, verdicts
from momentd_train.site.adapter import Skill
from momentd_train.site.memory import Memory, recall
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


def _moved(new: Model, old: Model, piece: pieces.Piece) -> bool:
    """Whether `new` reads its text in another way."""
    return not torch.equal(*(model.adapter(torch.tensor(piece.query))[0] for model in (new, old)))


def _harm(new: Model, old: Model, marked: list[pieces.Piece], ranks: Ranks) -> str | None:
    """Whether `new` scores lower on those of the operators' pieces that it reads in another way."""
    moved = [piece for piece in marked if _moved(new, old, piece)]
    if not moved:
        return None
    ours, theirs = (promotion.score(model, moved, ranks).summary()["score"] for model in (new, old))
    return (
        f"it would lower the score on operators' samples from {theirs} to {ours}" if ours < theirs else None
    )


@dataclasses.dataclass
class _Course:
    """Takes one lesson after another, and keeps the skills that pass."""

    teacher: Teacher
    work: Path
    base: Path
    active: Model
    memory: Memory
    cut: list[pieces.Piece]
    given: list[verdicts.Verdict]

    def __post_init__(self) -> None:
        self.skills, self.trained = self.memory.skills, set(self.memory.trained)
        self.learned: list[Lesson] = []
        self.tested: dict[str, Skill] = {}  # as they were before any refit on the held-out pieces
        self.folders: set[Path] = set()

    @property
    def model(self) -> Model:
        return self.active.knowing(self.skills)

    def _learn(self, lesson: Lesson) -> dict[str, Skill]:
        folder = self.work / "checkpoints" / _fingerprint(lesson, self.teacher.settings, self.base)
        self.folders.add(folder)
        return {lesson.name: learn(self.teacher, lesson, folder)}

    def _verdicts(self, lesson: Lesson, new: Model) -> tuple[str | None, dict[str, Any]]:
        old, ranks = self.model, self.teacher.ranks
        own = [v for v in self.given if v.piece.word == lesson.name or _moved(new, old, v.piece)]
        check = verdicts.check(new, own, ranks)
        # The shared path cannot fit each of its many texts, so it need only break no more.
        allowed = len(verdicts.check(old, own, ranks).broken) if lesson.name == SHARED else None
        return check.objection(allowed), check.summary()

    def take(self, lesson: Lesson) -> dict[str, Any]:
        ranks, marked = self.teacher.ranks, [piece for piece in self.cut if not piece.model_labelled]
        modelled = {piece.word for piece in self.cut} - {piece.word for piece in marked}
        tried = self.skills | self._learn(lesson)
        if len(tried) > split.MOST_WORDS + 1 and not lesson.model_judged and tried.keys() & modelled:
            del tried[min(tried.keys() & modelled)]  # a text that only models taught makes room
        objection, scores = _compare(self.active.knowing(tried), self.active, lesson.held, ranks)
        if not objection and len(tried) > split.MOST_WORDS + 1:
            objection = "the adapter is full"
        if not objection and lesson.name in self.memory.inherited:
            objection = "it would replace texts that were taught from other samples"
        if not objection and lesson.model_judged:
            objection = _harm(self.active.knowing(tried), self.model, marked, ranks)
        broken, holding = self._verdicts(lesson, self.active.knowing(tried))
        sizes, taught = {"trained": len(lesson.train), "held_out": len(lesson.held)}, lesson
        if not objection and broken and lesson.name != SHARED and not lesson.model_judged:
            # The held-out pieces have done their job, and their verdicts must be learned too.
            taught = dataclasses.replace(lesson, train=lesson.train + lesson.held)
            refitted = tried | self._learn(taught)
            broken, holding = self._verdicts(lesson, self.active.knowing(refitted))
        objection = objection or broken
        if not objection:
            self.tested |= {lesson.name: tried[lesson.name]}
            self.skills = tried if taught is lesson else refitted
            self.trained |= set(map(split.mark, taught.train))
            self.learned.append(lesson)
        return {
            "learned": not objection,
            "objection": objection,
            "judged_by": "model" if lesson.model_judged else "operator",
            "refitted": taught is not lesson,
            "verdicts": holding,
            **sizes,
            **scores,
        }

    def compare(self, lessons: list[Lesson]) -> dict[str, Any]:
        # Gains on the models' own labels must not pay for a loss on operators'.
        by_model = all(lesson.model_judged for lesson in self.learned or lessons)
        held = [piece for lesson in lessons if lesson.model_judged == by_model for piece in lesson.held]
        tested = {word: self.tested.get(word, skill) for word, skill in self.skills.items()}
        _, scores = _compare(self.active.knowing(tested), self.active, held, self.teacher.ranks)
        return {**scores, "judged_by": "model" if by_model else "operator"}


def _refusal(report: dict[str, Any]) -> str | None:
    """Why what was trained is no better than the active model, if it is not."""
    if not report["words"]:
        least = split.LEAST_HELD + split.LEAST_TRAINED
        fresh = f"{split.LEAST_HELD} of them new to the active model"
        return f"Too few samples: no text has {least} marked occurrences to learn from, {fresh}."
    if not any(word["learned"] for word in report["words"].values()):
        word, outcome = next(iter(report["words"].items()))
        what = "the shared path" if word == SHARED else f'"{word}"'
        return f"Nothing beat the active model: for {what}, {outcome['objection']}."
    if report["candidate"]["score"] <= report["active"]["score"]:
        return f"It is no better in all. {promotion.in_words(report['candidate'], report['active'])}"
    return None


def _gain(report: dict[str, Any]) -> str:
    checks = [word["verdicts"] for word in report["words"].values() if word["learned"]]
    hold, count = (sum(check[key] for check in checks) for key in ("hold", "count"))
    holding = f" Of operators' verdicts on what it learned, {hold} of {count} hold." if count else ""
    return promotion.in_words(report["candidate"], report["active"]) + holding


def run(
    base: Path,
    samples: list[Sample],
    settings: Settings,
    work: Path,
    out: Path,
    name: str,
    active: Path | None,
    devices: Collection[str] = (),
) -> dict[str, Any]:
    """Writes a site bundle into `out` only if it is promoted. Under torchrun, every rank calls this alike.

    `samples` has all that the `devices` hold, so a text that they taught and now lack was deleted on purpose.
    """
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
    }
    with joined(settings.device) as ranks:
        skills, trained = ranks.lead(lambda: bundle.read(active, base))
        memory = recall(skills, trained, {piece.word for piece in cut}, devices)
        teacher, lessons = Teacher(bare, settings, ranks), split.lessons(cut, trained)
        course = _Course(teacher, work, base, bare.knowing(skills), memory, cut, verdicts.of(usable, cut))
        report["words"] = {lesson.name: course.take(lesson) for lesson in lessons}
        report |= course.compare(lessons) if lessons else {}
        refusal = _refusal(report)
        reason = refusal or _gain(report)
        if (
            refusal
            and cut
            and memory.skills
            and active
            and not ranks.lead(lambda: bundle.is_for(active, base))
        ):
            # The adapter is suspended until one names the new base, so there is nothing to beat.
            course.skills, course.trained = memory.skills, set(memory.trained)
            refusal, reason = None, "It carries what the suspended adapter was taught over to the new base."
        if lessons or not refusal:
            loss = promotion.general_loss(course.model, cut, ranks)
            report |= {"general_loss": round(loss, 2), "ranks": ranks.size, "device": ranks.device.type}
            if not refusal and loss > promotion.MOST_GENERAL_LOSS:
                refusal = reason = f"General queries would lose {loss:.1f} points."
        if not refusal:
            ranks.lead(lambda: bundle.write(course.model, sorted(course.trained), base, name, out))
            forgotten = sorted(ranks.lead(lambda: bundle.texts(active)) - course.skills.keys())
            report |= {"texts": sorted(course.skills), "forgotten": forgotten}
            reason += f" It no longer knows: {', '.join(forgotten)}." if forgotten else ""
        if ranks.rank == 0 and lessons:
            for stale in set(work.glob("checkpoints/*")) - course.folders:
                shutil.rmtree(stale, ignore_errors=True)
    return report | {"promoted": not refusal, "reason": reason}
