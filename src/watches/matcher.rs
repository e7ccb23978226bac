//! A watch as one model sees it.

use std::cell::Cell;

use anyhow::{Result, ensure};

use super::occurrences::{Change, Detector, Occurrence, Tracker};
use crate::api::{Code, Problem};
use crate::archive::{Footage, Stretch};
use crate::config::Watch;
use crate::grounding::{Frame, Query, Wanted};
use crate::inference::Engine;
use crate::name::Name;
use crate::search::Moment;
use crate::time::{self, Span, Time, Wall};

/// Under this, a watch would fire on anything.
const LEAST_CONFIDENCE: f64 = 0.05;
const MOST_IN_ONE_SEARCH: usize = 20;

pub struct Matcher {
    pub subject: String,
    pub watch: Watch,
    query: Query,
}

/// What the model is given of the watch's text. Checks all that needs no camera.
pub fn subject(engine: &Engine, watch: &Watch) -> Result<String, Problem> {
    if !(LEAST_CONFIDENCE..=1.0).contains(&watch.least_confidence()) {
        return Err(Problem::invalid(format!("min_confidence must be from {LEAST_CONFIDENCE} to 1")));
    }
    let request = super::request(watch);
    request.subject(engine)?;
    let reading = request.reading(Some(time::now()), &engine.time_zone)?;
    let message = "a watch's text may not name a time: give it a schedule, or set verbatim";
    if reading.range == Span::ALWAYS {
        Ok(reading.subject)
    } else {
        Err(Problem::new(Code::InvalidTime, message))
    }
}

pub fn moment(
    camera: &Name,
    zone: Option<&Name>,
    occurrence: &Occurrence,
    file_start: Option<Time<Wall>>,
) -> Moment {
    let Occurrence { span, confidence, open_start, open_end, .. } = *occurrence;
    Moment::new(Stretch::new(camera, zone, span, file_start), confidence, [open_start, open_end]).rounded()
}

impl Matcher {
    pub fn new(engine: &Engine, watch: &Watch) -> Result<Self, Problem> {
        let subject = subject(engine, watch)?;
        Ok(Self { query: engine.query(&subject)?, subject, watch: watch.clone() })
    }

    /// `before_search` may stop it, with an error.
    pub fn advance(
        &self,
        engine: &Engine,
        tracker: &mut Tracker,
        runs: &[Vec<Frame>],
        ended: bool,
        before_search: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let least_confidence = self.watch.least_confidence();
        let search = |frames: &[Frame]| {
            before_search()?;
            tracing::trace!("a watch searches");
            let wanted = Wanted { limit: MOST_IN_ONE_SEARCH, min_confidence: least_confidence };
            let found = engine.head.search(&[frames.to_vec()], &self.query, wanted, true);
            Ok(engine.noting_faults(found)?.candidates)
        };
        let is_armed = |time| self.watch.is_armed(time, &engine.time_zone);
        let (look, needs_motion) = (&self.query.look, self.query.motion.is_some());
        let detector =
            Detector { look, needs_motion, least_confidence, is_armed: &is_armed, search: &search };
        tracker.advance(runs, ended, &detector)
    }

    /// Goes through stored footage as if it were arriving. If it may not `go_on`, it also says how far it came.
    pub fn replay(
        &self,
        engine: &Engine,
        footage: &Footage,
        from: Time<Wall>,
        go_on: &dyn Fn() -> bool,
    ) -> Result<(Vec<Change>, Option<Time<Wall>>)> {
        let (mut tracker, stopped) = (Tracker::new(from, Vec::new()), Cell::new(false));
        let outcome = self.advance(engine, &mut tracker, &footage.runs, true, &|| {
            stopped.set(!go_on());
            ensure!(!stopped.get(), "it was stopped");
            Ok(())
        });
        tracker.break_off();
        if stopped.get() {
            Ok((tracker.changes(), Some(tracker.cursor())))
        } else {
            outcome.map(|()| (tracker.changes(), None))
        }
    }
}
