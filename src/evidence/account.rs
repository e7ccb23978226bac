//! Says which parts of a range a clip lacks the camera's video of, and why.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::film::Film;
use crate::api::{Problem, Stamp};
use crate::archive::{Archive, LONGEST_FRAME, Picture, Place, Reason};
use crate::time::{Mapping, Nanos, SECOND, Span, Wall};
use crate::words::words;

/// Times are printed in milliseconds, so a range that was copied from an answer overhangs by less than one.
const ROUNDING: Nanos = SECOND / 1000;

words! {
    #[schemars(rename = "ClipGapKind")]
    Lack {
        /// Nothing moved, so no video was kept. The clip stays on the nearest frame.
        Still = "still",
        /// Only pictures remain.
        PicturesOnly = "pictures_only",
        /// There is neither video nor a picture.
        Missing = "missing"
    }
}

/// Time that a clip has none of the camera's video of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClipGap {
    pub start: Stamp,
    pub end: Stamp,
    pub kind: Lack,
    /// Why it is `missing`, if it could not be searched either.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
}

/// What is left of `spans` without `taken`. Both are in order.
pub fn without(spans: &[Span<Wall>], taken: &[Span<Wall>]) -> Vec<Span<Wall>> {
    let mut left = Vec::new();
    for span in spans {
        let mut reached = span.start;
        let overlapping = taken[taken.partition_point(|other| other.end <= span.start)..].iter();
        for other in overlapping.take_while(|other| other.start < span.end) {
            left.extend(Span { start: reached, end: other.start }.within(*span));
            reached = reached.max(other.end);
        }
        left.extend(Span { start: reached, end: span.end }.within(*span));
    }
    left.retain(|span| span.length() >= ROUNDING);
    left
}

fn common(spans: &[Span<Wall>], others: &[Span<Wall>]) -> Vec<Span<Wall>> {
    without(spans, &without(spans, others))
}

/// A range, by what there is of it.
pub struct Account {
    still: Vec<Span<Wall>>,
    pub pictures_only: Vec<Span<Wall>>,
    missing: Vec<Span<Wall>>,
}

impl Account {
    /// With no `films`, it is the account of a clip of the pictures.
    pub fn new(
        range: Span<Wall>,
        films: &[Film],
        stills: &[Span<Wall>],
        pictures: &[(Span<Wall>, Picture)],
    ) -> Self {
        let mut unfilmed = without(&[range], &Vec::from_iter(films.iter().flat_map(Film::filmed)));
        if !films.is_empty() {
            unfilmed.retain(|span| span.length() > LONGEST_FRAME);
        }
        let mut stills = stills.to_vec();
        stills.sort_by_key(|still| still.start);
        let still = common(&common(&unfilmed, &Vec::from_iter(films.iter().flat_map(Film::shown))), &stills);
        let rest = without(&unfilmed, &still);
        let missing = without(&rest, &Vec::from_iter(pictures.iter().map(|(shown, _)| *shown)));
        Self { still, pictures_only: without(&rest, &missing), missing }
    }

    /// In order.
    pub fn gaps(&self, archive: &Archive, place: &Place, mapping: &Mapping) -> Result<Vec<ClipGap>, Problem> {
        let outages = if self.missing.is_empty() { Vec::new() } else { archive.outages(place, mapping)? };
        let mut gaps = Vec::new();
        let mut add = |spans: &[Span<Wall>], kind, reason| {
            gaps.extend(spans.iter().map(|span| ClipGap {
                start: span.start.into(),
                end: span.end.into(),
                kind,
                reason,
            }))
        };
        add(&self.still, Lack::Still, None);
        add(&self.pictures_only, Lack::PicturesOnly, None);
        add(
            &without(&self.missing, &Vec::from_iter(outages.iter().map(|(span, _)| *span))),
            Lack::Missing,
            None,
        );
        for (span, reason) in outages {
            add(&common(&[span], &self.missing), Lack::Missing, Some(reason));
        }
        gaps.sort_by_key(|gap| gap.start.0);
        Ok(gaps)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::time::Time;

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn spans_are_taken_from_each_other_as_sets_are(ours: u32, theirs: u32) {
            let spans = |bits: u32| {
                let seconds = (0..32).filter(move |bit| bits >> bit & 1 == 1);
                Vec::from_iter(seconds.map(|second| Span { start: Time::at(second * SECOND), end: Time::at((second + 1) * SECOND) }))
            };
            prop_assert_eq!(without(&spans(ours), &spans(theirs)), spans(ours & !theirs));
            prop_assert_eq!(common(&spans(ours), &spans(theirs)), spans(ours & theirs));
        }
    }
}
