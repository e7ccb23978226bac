//! An answer in the making. Cameras are added one at a time, so that only one is in memory.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::Result;

use super::answer::{Answer, Moment};
use super::engine::{Engine, Method};
use super::subjects::{Sought, Spotted, thin_paths};
use crate::archive::coverage::{Gap, Stretch};
use crate::archive::footage::Footage;
use crate::archive::store::SubjectId;
use crate::grounding::{self, Candidate, Found, Query, Wanted};
use crate::time::{Span, TICK, Wall};

const MOST_POINTED_TO: usize = 3;

pub enum Target {
    /// With what to seek among subjects, unless the picture alone is to answer.
    Text(Method, Query, Option<Sought>),
    Like(grounding::subjects::Appearance),
}

pub struct Draft<'a> {
    pub engine: &'a Engine,
    pub target: Target,
    pub range: Span<Wall>,
    pub wanted: Wanted,
    /// Also gives the moments under the confidence asked for, without searching any further for them.
    pub keeps_all: bool,
    /// Only zones are searched, and not the whole pictures that they are parts of.
    pub in_zones: bool,
    /// The subjects that match so far, if they are to be counted.
    pub counted: Option<BTreeSet<SubjectId>>,
    /// What would match in a shorter range.
    pub outshone: Vec<Moment>,
    pub started: Instant,
    pub answer: Answer,
}

pub fn moment(footage: &Footage, candidate: Candidate) -> Option<Moment> {
    let searched = grounding::extent(&footage.runs[candidate.run]).within(footage.range)?;
    let mut span = candidate.span.within(searched)?;
    // A moment that holds the first or last frame reaches the edge, and may go on beyond it.
    let (open_start, open_end) = (span.start - searched.start < TICK / 2, searched.end - span.end < TICK / 2);
    span.start = if open_start { searched.start } else { span.start };
    span.end = if open_end { searched.end } else { span.end };
    let stretch = Stretch::new(footage.camera, footage.zone, span, footage.file_starts[candidate.run]);
    Some(Moment::new(stretch, candidate.confidence, [open_start, open_end]))
}

/// Whether `weaker` is mostly `stronger` again, seen in a zone and in the whole picture.
pub fn repeats(weaker: &Stretch, stronger: &Stretch) -> bool {
    let shared = weaker.end.min(stronger.end).duration_since(weaker.start.max(stronger.start));
    weaker.camera == stronger.camera
        && weaker.zone.is_none() != stronger.zone.is_none()
        && shared >= weaker.end.duration_since(weaker.start) / 2
}

impl Draft<'_> {
    pub fn in_pictures(&self, footage: &Footage, method: Method, query: &Query) -> Result<Found> {
        match method {
            Method::Baseline => Ok(grounding::baseline(&footage.runs, &query.text)),
            _ => self.engine.noting_faults(self.engine.head.search(
                &footage.runs,
                query,
                self.wanted,
                method != Method::Zeroed,
            )),
        }
    }

    pub fn search(&mut self, footage: &Footage) -> Result<()> {
        let is_own_view = footage.zone.is_none() || self.in_zones;
        // A count needs every match, whatever the limit.
        let wanted =
            if self.counted.is_some() { Wanted { limit: usize::MAX, ..self.wanted } } else { self.wanted };
        let spotted = match &self.target {
            Target::Text(method, query, None) => {
                Spotted::in_pictures(footage, self.in_pictures(footage, *method, query)?)
            }
            // Entering a zone that nobody named is not what was asked.
            Target::Text(_, _, Some(sought)) if !is_own_view && sought.asked.needs_paths() => {
                Spotted::default()
            }
            Target::Text(method, query, Some(sought)) => {
                sought.spot(self.engine, footage, self.in_pictures(footage, *method, query)?, wanted)
            }
            Target::Like(_) if !is_own_view => Spotted::default(),
            Target::Like(appearance) => Spotted::like(self.engine, footage, appearance),
        };
        let matches = spotted
            .moments
            .into_iter()
            .filter(|found| self.keeps_all || found.confidence >= wanted.min_confidence);
        let (coverage, gaps) = footage.account();
        self.answer.moments.extend(matches);
        self.outshone.extend(spotted.outshone);
        self.answer.coverage.extend(coverage);
        self.answer.gaps.extend(gaps);
        self.answer.truncated |= spotted.cut_short;
        self.counted.iter_mut().filter(|_| is_own_view).for_each(|counted| counted.extend(&spotted.matching));
        let needs_subjects = match &self.target {
            Target::Text(_, _, sought) => {
                self.counted.is_some() || sought.as_ref().is_some_and(|sought| sought.asked.needs_paths())
            }
            Target::Like(_) => true,
        };
        if needs_subjects && spotted.is_partial {
            self.unchecked(format!("{}: subjects were not followed in some of this footage, so paths and counts are missing there", footage.camera));
        }
        if spotted.unportrayed > 0 && is_own_view {
            self.unchecked(format!(
                "{}: the look of {} subjects, as there were more than the encoder had time for",
                footage.camera, spotted.unportrayed
            ));
        }
        if spotted.is_colourless {
            self.unchecked(format!("{}: colours, where the picture has none", footage.camera));
        }
        if self.counted.is_some() && spotted.is_count_short {
            self.unchecked(format!("{}: there are too many subjects to count them all", footage.camera));
        }
        Ok(())
    }

    pub fn unchecked(&mut self, what: String) {
        let lists = self.answer.searched.iter_mut().map(|searched| &mut searched.unchecked);
        lists.filter(|list| !list.contains(&what)).for_each(|list| list.push(what.clone()));
    }

    pub fn miss(&mut self, gaps: Vec<Gap>) {
        self.answer.gaps.extend(gaps);
    }

    /// Says where a shorter range would find what this one does not.
    fn point_to_the_outshone(&mut self) {
        let is_listed = |Moment { stretch, .. }: &Moment| {
            let mut listed =
                self.answer.moments.iter().filter(|found| found.confidence >= self.wanted.min_confidence);
            listed.any(|found| {
                found.stretch.camera == stretch.camera
                    && found.stretch.span().within(stretch.span()).is_some()
            })
        };
        let mut left =
            Vec::from_iter(std::mem::take(&mut self.outshone).into_iter().filter(|found| !is_listed(found)));
        left.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        self.answer.truncated |= !left.is_empty();
        for Moment { stretch, .. } in left.iter().take(MOST_POINTED_TO) {
            let time = stretch.start_s.map_or_else(
                || {
                    stretch
                        .start
                        .to_zoned_datetime(self.engine.time_zone.clone())
                        .strftime("%F %T %Z")
                        .to_string()
                },
                |offset| format!("{offset:.0} s"),
            );
            self.unchecked(format!(
                "{}: what is seen at {time}, which matches only in a shorter range",
                stretch.camera
            ));
        }
    }

    pub fn finish(mut self) -> Answer {
        self.point_to_the_outshone();
        let mut answer = self.answer;
        let mut found = std::mem::take(&mut answer.moments);
        found.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        for moment in found {
            if !answer.moments.iter().any(|kept| repeats(&moment.stretch, &kept.stretch)) {
                answer.moments.push(moment.rounded());
            }
            if answer.moments.len() > self.wanted.limit {
                break;
            }
        }
        answer.count = self.counted.map(|counted| counted.len());
        answer.conclude(self.wanted.limit);
        thin_paths(&mut answer.moments);
        answer.took_ms = self.started.elapsed().as_millis() as u64;
        answer
    }
}
