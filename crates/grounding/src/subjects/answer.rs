//! From picks to the moments of an answer, reading as many subjects as that takes.

use super::evidence::Evidence;
use super::lanes::lanes;
use super::picks::{Pick, Weights, picks};
use crate::Wanted;

/// The search reads this many subjects first, and four times as many for as long as that finds enough more.
pub const FIRST_LANES: usize = 48;
const MOST_LANES: usize = 12_288;

pub struct Answered {
    /// The likeliest first. Some are under the confidence asked for.
    pub moments: Vec<Pick>,
    /// Each subject that matches, as its place in the evidence.
    pub matching: Vec<usize>,
    /// Subjects were left unread that may match too.
    pub cut_short: bool,
}

/// Makes one moment of two readings of an event, and of what one subject does within another's moment.
fn fold(picks: Vec<Pick>, least: f32) -> Vec<Pick> {
    let mut moments = Vec::<Pick>::new();
    for pick in picks {
        let repeats = |kept: &&mut Pick| {
            let is_another =
                !pick.by_picture && pick.confidence >= least && kept.trails.first() != pick.trails.first();
            let length = if is_another {
                pick.interval.length()
            } else {
                pick.interval.length().min(kept.interval.length())
            };
            kept.run == pick.run && kept.interval.overlap(pick.interval) > length / 2.0
        };
        match moments.iter_mut().find(repeats) {
            Some(kept) if !pick.by_picture && pick.confidence >= least.max(kept.confidence / 2.0) => {
                let new =
                    Vec::from_iter(pick.trails.into_iter().filter(|trail| !kept.trails.contains(trail)));
                kept.trails.extend(new);
            }
            Some(_) => {}
            None => moments.push(pick),
        }
    }
    moments
}

/// With no limit, it goes on until a round finds no more subjects, so that they can be counted.
pub fn answer(evidence: &Evidence, weights: &Weights, wanted: Wanted) -> Answered {
    let (mut most, mut before, least) = (FIRST_LANES, 0, wanted.min_confidence as f32);
    loop {
        let picks = picks(evidence, &lanes(evidence, most), weights);
        let mut matching = Vec::from_iter(
            picks.iter().filter(|pick| pick.confidence >= least).flat_map(|pick| pick.trails.clone()),
        );
        matching.sort_unstable();
        matching.dedup();
        let moments = fold(picks, least);
        let enough = if wanted.limit == usize::MAX { before } else { most / 4 };
        let more = most < evidence.trails.len() && matching.len() > enough;
        let is_full = moments.iter().filter(|moment| moment.confidence >= least).count() > wanted.limit;
        if !more || is_full || most >= MOST_LANES {
            return Answered { moments, matching, cut_short: more };
        }
        (most, before) = (4 * most, matching.len());
    }
}
