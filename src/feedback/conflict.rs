//! Which earlier claims a new one takes the place of.

use super::sample::{Claim, Verdict};
use crate::time::{Nanos, SECOND, Span, TICK, Wall};

/// How far apart two readings of one moment may start. A live one grows, but keeps its start.
const SAME_START: Nanos = 2 * SECOND;

/// A claim, and the moment or event that it judges, if any.
#[derive(Clone, Copy)]
pub struct Judgement<'a> {
    pub claim: &'a Claim,
    pub judged: Option<Span<Wall>>,
}

fn shared(one: Span<Wall>, other: Span<Wall>) -> Nanos {
    one.within(other).map_or(0, Span::length)
}

fn iou(one: Span<Wall>, other: Span<Wall>) -> f64 {
    let shared = shared(one, other);
    shared as f64 / (one.length() + other.length() - shared).max(1) as f64
}

impl Judgement<'_> {
    fn affirms(self) -> bool {
        !matches!(self.claim.verdict, Verdict::Wrong | Verdict::Absent)
    }

    /// What happens in a zone happens in the whole picture too.
    fn shares_view(self, other: Self) -> bool {
        let denies_whole =
            |one: Self, other: Self| one.claim.zone.is_none() && !one.affirms() && other.affirms();
        self.claim.camera == other.claim.camera
            && (self.claim.zone == other.claim.zone || denies_whole(self, other) || denies_whole(other, self))
    }

    /// `others` are the rest of the moments in the answer that this one is about.
    pub fn replaces(self, earlier: Self, others: &[Span<Wall>]) -> bool {
        if self.claim.text.to_lowercase() != earlier.claim.text.to_lowercase() || !self.shares_view(earlier) {
            return false;
        }
        if let (Some(now), Some(then)) = (self.judged, earlier.judged) {
            // Two subjects that are there at once have a moment each, and so a verdict each.
            if others.iter().any(|other| shared(*other, now) > 0 && iou(*other, then) > iou(now, then)) {
                return false;
            }
            let has_grown = shared(now, then) > 0 && (now.start - then.start).saturating_abs() <= SAME_START;
            if has_grown || iou(now, then) >= 0.5 {
                return true;
            }
        }
        let (now, then) = (self.claim.span(), earlier.claim.span());
        let is_mostly_shared = 2 * shared(now, then) >= now.length().min(then.length());
        match (self.affirms(), earlier.affirms()) {
            (true, true) => is_mostly_shared || shared(now, then) > TICK,
            // Two denials cannot disagree, so only one that says the same again goes.
            (false, false) => iou(now, then) >= 0.5,
            _ => is_mostly_shared,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Absent, Corrected, Missed, Right, Wrong};
    use super::*;
    use crate::feedback::LabelledBy;
    use crate::name::Name;
    use crate::time::Time;

    type Case = (Verdict, [i64; 2], Option<[i64; 2]>);

    fn span([start, end]: [i64; 2]) -> Span<Wall> {
        Span { start: Time::at(start * SECOND), end: Time::at(end * SECOND) }
    }

    fn on(verdict: Verdict, moment: [i64; 2]) -> Case {
        (verdict, moment, Some(moment))
    }

    fn replaced(earlier: Case, later: Case, others: &[[i64; 2]], change: impl Fn(&mut Claim)) -> bool {
        let claim = |(verdict, ends, _): Case| Claim {
            text: "a van".into(),
            verdict,
            labelled_by: LabelledBy::Operator,
            camera: Name::resembling("gate"),
            zone: None,
            start: span(ends).start.timestamp(),
            end: span(ends).end.timestamp(),
        };
        let (old, mut new) = (claim(earlier), claim(later));
        change(&mut new);
        Judgement { claim: &new, judged: later.2.map(span) }.replaces(
            Judgement { claim: &old, judged: earlier.2.map(span) },
            &Vec::from_iter(others.iter().copied().map(span)),
        )
    }

    #[test]
    fn a_later_verdict_replaces_one_on_the_same_occurrence_and_no_other() {
        let trimmed = (Corrected, [20, 25], Some([10, 100]));
        for (earlier, later, expected) in [
            (on(Right, [10, 14]), on(Wrong, [11, 60]), true),
            (on(Wrong, [10, 14]), on(Wrong, [10, 60]), true),
            (trimmed, (Corrected, [60, 65], Some([10, 130])), true),
            ((Missed, [10, 14], None), (Missed, [13, 17], None), true),
            ((Missed, [10, 14], None), on(Right, [9, 15]), true),
            ((Absent, [0, 100], None), (Missed, [40, 45], None), true),
            ((Missed, [40, 45], None), (Absent, [0, 100], None), true),
            (on(Right, [10, 20]), on(Wrong, [20, 30]), false),
            (on(Wrong, [10, 20]), (Missed, [18, 30], None), false),
            ((Missed, [10, 14], None), (Missed, [16, 20], None), false),
            (trimmed, (Missed, [60, 65], None), false),
            (trimmed, on(Right, [60, 65]), false),
            ((Absent, [0, 100], None), on(Wrong, [10, 20]), false),
        ] {
            assert_eq!(replaced(earlier, later, &[], |_| {}), expected, "{earlier:?}, then {later:?}");
        }
    }

    #[test]
    fn another_text_view_or_subject_keeps_its_verdict() {
        let (right, wrong) = (on(Right, [10, 20]), on(Wrong, [11, 19]));
        let in_zone = |claim: &mut Claim| claim.zone = Some(Name::resembling("door"));
        assert!(replaced(right, wrong, &[], |claim| claim.text = "A Van".into()));
        assert!(!replaced(right, wrong, &[], |claim| claim.text = "a car".into()));
        assert!(!replaced(right, wrong, &[], |claim| claim.camera = Name::resembling("dock")));
        assert!(!replaced(right, wrong, &[], in_zone) && replaced(wrong, right, &[], in_zone));
        assert!(!replaced(right, wrong, &[[10, 20]], |_| {}));
    }
}
