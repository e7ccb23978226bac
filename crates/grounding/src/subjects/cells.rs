//! The intervals that a lane may answer with, and what is known of each.

use std::collections::BTreeSet;
use std::ops::Range;

use super::evidence::Evidence;
use super::lanes::Lane;
use super::{highest, ramp};
use crate::Interval;

pub const CELL_FEATURES: [&str; 19] = [
    "subject",
    "kind",
    "look_behind",
    "colour_behind",
    "margin",
    "roams",
    "look",
    "fit",
    "fit_cover",
    "shown_cover",
    "path_fit",
    "path_cover",
    "scene_cover",
    "level",
    "level_cover",
    "level_peak",
    "length",
    "brief_length",
    "whole",
];

/// A brief event lasts about this many ticks. Past `LONG`, being longer still is no merit.
const BRIEF: f32 = 5.0;
const LONG: f32 = 120.0;

pub struct Cell {
    pub ticks: Range<usize>,
    pub features: [f32; CELL_FEATURES.len()],
}

pub fn interval(ticks: &Range<usize>) -> Interval {
    Interval { start: ticks.start as f64, end: ticks.end as f64 }
}

/// A curve that starts at the tick `first` and is zero outside, ready to be summed over any ticks.
struct Sums {
    first: usize,
    running: Vec<f32>,
}

impl Sums {
    fn new(first: usize, values: impl Iterator<Item = f32>) -> Self {
        let running = [0.0].into_iter().chain(values).scan(0.0, |sum, value| {
            *sum += value;
            Some(*sum)
        });
        Self { first, running: running.collect() }
    }

    fn over(&self, ticks: Range<usize>) -> f32 {
        let up_to = |tick: usize| self.running[tick.saturating_sub(self.first).min(self.running.len() - 1)];
        up_to(ticks.end) - up_to(ticks.start)
    }

    fn mean(&self, ticks: &Range<usize>) -> f32 {
        self.over(ticks.clone()) / ticks.len() as f32
    }

    /// The IoU of `ticks` with the curve near them.
    fn cover(&self, ticks: &Range<usize>) -> f32 {
        let (inside, reach) = (self.over(ticks.clone()), ticks.len().max(3));
        inside
            / (ticks.len() as f32 + self.over(ticks.start.saturating_sub(reach)..ticks.end + reach) - inside)
    }
}

pub fn cover(lane: &Lane, ticks: &Range<usize>) -> f32 {
    let near = lane.ticks.start.max(ticks.start.saturating_sub(ticks.len() + 3))
        ..lane.ticks.end.min(ticks.end + ticks.len() + 3);
    Sums::new(near.start, near.map(|tick| lane.fit[tick - lane.ticks.start])).cover(ticks)
}

/// Each stretch in which `values`, which start at `first`, stay above `level`.
fn above(first: usize, values: &[f32], level: f32) -> Vec<Range<usize>> {
    let (mut stretches, mut start) = (Vec::new(), first);
    for stretch in values.chunk_by(|a, b| (*a > level) == (*b > level)) {
        stretches.extend((stretch[0] > level).then_some(start..start + stretch.len()));
        start += stretch.len();
    }
    stretches
}

/// Every short interval, long ones on a coarser grid, and those that the evidence itself marks out.
fn intervals(lane: &Lane, marked: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let Range { start, end } = lane.ticks;
    let mut all = BTreeSet::from_iter(marked.map(|ticks| (ticks.start.max(start), ticks.end.min(end))));
    for length in std::iter::successors(Some(1), |length| Some(length + 1 + length / 5))
        .take_while(|length| *length < end - start)
    {
        all.extend(
            (start..=end - length)
                .step_by(1 + length / 6)
                .chain([end - length])
                .map(|first| (first, first + length)),
        );
    }
    all.insert((start, end));
    all.into_iter().filter(|(start, end)| start < end).map(|(start, end)| start..end).collect()
}

pub fn cells(evidence: &Evidence, lane: &Lane) -> Vec<Cell> {
    let (asked, curve, traits) = (&evidence.asked, &evidence.curves[lane.run], lane.traits);
    let [low, high] = lane.extremes;
    let around = lane.ticks.start.saturating_sub(lane.ticks.len() + 3)
        ..curve.len().min(lane.ticks.end + lane.ticks.len() + 3);
    // Where any subject will do, what the picture is like has no say.
    let scale = if evidence.is_plain() { 0.0 } else { (high - low).max(1e-3).recip() };
    let levels = Vec::from_iter(curve[around.clone()].iter().map(|value| (value - low) * scale));
    let marked = [&lane.fit, &lane.shown].into_iter().flat_map(|curve| above(lane.ticks.start, curve, 0.4));
    let marked = marked.chain(above(around.start, &levels, crate::BASELINE_LEVEL));
    let [fit, shown, look] =
        [&lane.fit, &lane.shown, &lane.look].map(|curve| Sums::new(lane.ticks.start, curve.iter().copied()));
    let level = Sums::new(around.start, levels.iter().copied());
    let raised = Sums::new(around.start, levels.iter().map(|level| ramp(*level, 0.25, 0.55)));

    let (subject, path) = (f32::from(lane.trail.is_some()), f32::from(asked.needs_paths()));
    let brief = f32::from(asked.is_brief());
    // In the order of `CELL_FEATURES`. Each is scaled to vary by about 1, so that the fit draws all back alike.
    let cell = |ticks: Range<usize>| {
        let length = ticks.len() as f32;
        let features = [
            subject,
            subject * (traits.kind + 0.05).ln(),
            traits.look_behind * 50.0,
            traits.colour_behind,
            subject * (traits.margin * 30.0).min(1.0),
            traits.roams,
            look.mean(&ticks) * 50.0,
            fit.mean(&ticks),
            fit.cover(&ticks),
            shown.cover(&ticks),
            path * fit.mean(&ticks),
            path * fit.cover(&ticks),
            (1.0 - subject) * fit.cover(&ticks),
            level.mean(&ticks),
            raised.cover(&ticks),
            highest(levels[ticks.start - around.start..ticks.end - around.start].iter().copied()),
            length.min(LONG).ln() / 2.0,
            brief * (length / BRIEF).ln().abs(),
            subject * (1.0 - brief) * length / lane.ticks.len() as f32,
        ];
        Cell { ticks, features }
    };
    intervals(lane, marked).into_iter().map(cell).collect()
}
