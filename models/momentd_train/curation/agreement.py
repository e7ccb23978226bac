"""What the two teachers agree on: which labels stand, and which events become samples."""

from collections import Counter
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from momentd_train.curation.caption_teacher import Captioned, CaptionTeacher
from momentd_train.curation.excerpt import Excerpt
from momentd_train.curation.grounding_teacher import GroundingTeacher
from momentd_train.intervals import Span, iou, joined, nearest, overlap
from momentd_train.search import MIN_CONFIDENCE

# A label stands if the teachers' answers have this mean IoU with it. One may not know the words, so a close
# answer from the other is enough.
MEAN_IOU, SOLE_IOU = 0.45, 0.7
# The TimePLE authors' thresholds for a new sample.
MATCH_IOU, MATCH_SIMILARITY = 0.5, 0.5


class Proposal(NamedTuple):
    text: str
    span: Span
    agreement: float  # the lesser of the teachers' IoU and their similarity


class Objection(NamedTuple):
    reason: str
    agreement: float  # of the teachers with the label
    proposal: Proposal | None


@dataclass(frozen=True)
class Match:
    """An event that both teachers saw, with each text that both accept, the best first."""

    proposals: dict[str, Proposal]
    elsewhere: dict[str, list[Span]]  # where else the first teacher finds each text


@dataclass(frozen=True)
class Teachers:
    grounding: GroundingTeacher
    caption: CaptionTeacher

    @property
    def names(self) -> list[str]:
        return [self.grounding.name, self.caption.name]


def stands(fits: tuple[float, float]) -> bool:
    return fmean(fits) >= MEAN_IOU or max(fits) >= SOLE_IOU


class Comparison:
    """Both teachers, on one excerpt. Neither is told where in its range a label lies."""

    def __init__(self, teachers: Teachers, excerpt: Excerpt) -> None:
        self.teachers, self.excerpt = teachers, excerpt
        self.captioned = Captioned(teachers.caption, excerpt)
        self.events = self.captioned.events()

    def fits(self, text: str, span: Span) -> tuple[float, float]:
        """The IoU of each teacher's nearest answer."""
        within = self.excerpt.around(span)
        answers = (
            self.teachers.grounding.ground(self.excerpt, text, within),
            self.captioned.ground(text, within),
        )
        first, second = (nearest([moment.span for moment in own], span)[1] for own in answers)
        return first, second

    def _sure(self, text: str, within: range) -> list[Span]:
        found = self.teachers.grounding.ground(self.excerpt, text, within)
        return [moment.span for moment in found if moment.score >= MIN_CONFIDENCE]

    def _occurrences(self, text: str, within: range) -> list[Proposal]:
        """Where both are sure that the text is."""
        sure = self._sure(text, within)
        told = [m for m in self.captioned.ground(text, within) if m.score >= MATCH_SIMILARITY] if sure else []
        return [
            Proposal(text, span, min(iou(span, other), similarity))
            for span in sure
            for other, similarity in told
            if iou(span, other) >= MATCH_IOU
        ]

    def check(self, text: str, span: Span) -> Objection | None:
        """The proposal is the same text at other times, or else other words for the same time."""
        fits = self.fits(text, span)
        if stands(fits):
            return None
        near = [
            each for each in self._occurrences(text, self.excerpt.around(span)) if overlap(each.span, span)
        ]
        better = max(near, key=lambda each: (iou(each.span, span), each.agreement), default=None)
        if not better and (match := self.match(span)):
            better = next(iter(match.proposals.values()))
        reason = f"the teachers' nearest answers have an IoU of {fits[0]:.2f} and {fits[1]:.2f} with it"
        return Objection(reason, fmean(fits), better)

    def check_absence(self, text: str, unsure: list[Span]) -> Objection | None:
        # Only the surroundings of the first teacher's finds are captioned.
        nearby = [self.excerpt.around(span) for span in self._sure(text, range(len(self.excerpt)))]
        self.captioned.prepare(nearby)
        found = [
            each
            for within in nearby
            for each in self._occurrences(text, within)
            if 2 * sum(overlap(each.span, span) for span in joined(unsure)) < each.span[1] - each.span[0]
        ]
        best = max(found, key=lambda each: each.agreement, default=None)
        return best and Objection("both teachers find the event that it calls absent", 0.0, best)

    def matches(self, spans: list[Span]) -> dict[Span, Match | None]:
        """With one pass over the video."""
        fitting = (nearest(self.events, span) for span in spans)
        self.captioned.captions([own for own, fit in fitting if own and fit >= MATCH_IOU])
        return {span: self.match(span) for span in spans}

    def match(self, span: Span) -> Match | None:
        """`span` is one of the first teacher's events."""
        own, fit = nearest(self.events, span)
        if not own or fit < MATCH_IOU:
            return None
        (caption,) = self.captioned.captions([own])
        match = Match({}, {})
        for text in self.teachers.grounding.words(self.excerpt, span):
            if (similarity := self.teachers.caption.sentences.similarity(text, caption)) < MATCH_SIMILARITY:
                continue
            # A phrase for the whole scene fits the caption too, but does not lead back to the event.
            found = self.teachers.grounding.ground(self.excerpt, text, self.excerpt.around(span))
            if any(m.score >= MIN_CONFIDENCE and iou(m.span, span) >= MATCH_IOU for m in found):
                match.proposals[text] = Proposal(text, span, min(fit, similarity))
                match.elsewhere[text] = [m.span for m in found if iou(m.span, span) < MATCH_IOU]
        return match if match.proposals else None


def choose(matches: list[Match], known: set[str]) -> list[str]:
    """One text for each. A refresh needs several samples of a text, so those that fit most events win.

    The site's own `known` texts come first.
    """
    chosen: dict[int, str] = {}
    while left := [index for index in range(len(matches)) if index not in chosen]:
        counts = Counter(text for index in left for text in matches[index].proposals)
        text = max(counts, key=lambda text: (text in known, counts[text]))
        chosen |= {index: text for index in left if text in matches[index].proposals}
    return [chosen[index] for index in range(len(matches))]


def doubts(text: str, events: dict[Span, Match | None], marked: list[Span]) -> list[Span]:
    """Where `text` may also be, beside where it is `marked`: anything that was not agreed to be otherwise."""
    spans = [span for span, match in events.items() if not match or text in match.proposals]
    spans += [span for match in events.values() if match for span in match.elsewhere.get(text, [])]
    return joined([span for span in spans if span not in marked])
