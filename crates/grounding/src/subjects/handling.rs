//! Tells putting from taking, by the thing that stays behind or is gone.

use super::asked::{Handling, Kind, Movement};
use super::evidence::{Evidence, Trail};
use super::motion::Motion;
use crate::Interval;

/// A thing is at rest once it has been still for this many ticks, and taken if it is gone this soon after.
const RESTS: usize = 3;
const GONE_WITHIN: usize = 8;
/// A hand covers the thing, so the event shows this many ticks late.
const SLACK: f64 = 2.0;

/// The tick at which the thing is first at rest, or the one at which it is gone.
fn when(trail: &Trail, handling: Handling) -> Option<usize> {
    let motion = Motion::new(trail);
    let stays = |tick: &usize| {
        trail.rects[*tick..].iter().take(RESTS + 1).filter(|rect| rect.iou(trail.rects[*tick]) > 0.8).count()
            > RESTS
    };
    let mut resting = (0..trail.rects.len()).filter(stays);
    match handling {
        Handling::Puts => {
            resting.next().filter(|tick| *tick > 0 || !trail.open[0]).map(|tick| trail.first + tick)
        }
        Handling::Takes => {
            let last = resting.rfind(|tick| motion.fit(Movement::StaysStill, *tick) > 0.0)?;
            (trail.rects.len() - last <= RESTS + GONE_WITHIN && !trail.open[1]).then_some(trail.ticks().end)
        }
    }
}

/// Each time that a thing was handled in one way: its run and its tick.
pub fn handled(evidence: &Evidence, handling: Handling) -> Vec<(usize, f64)> {
    let things = evidence.trails.iter().filter(|trail| trail.kind() == Some(Kind::Object));
    things.filter_map(|trail| Some((trail.run, when(trail, handling)? as f64))).collect()
}

pub fn is_among(events: &[(usize, f64)], run: usize, interval: Interval) -> bool {
    events
        .iter()
        .any(|&(own, tick)| own == run && interval.start + SLACK <= tick && tick <= interval.end + SLACK)
}
