//! The intervals that a lane may answer with, and what is known of each.

use std::collections::BTreeSet;
use std::ops::Range;

use super::evidence::Evidence;
use super::lanes::{Lane, meet};
use super::{highest, ramp};
use crate::Interval;

pub const CELL_FEATURES: [&str; 29] = [
    "subject",
    "kind",
    "look_behind",
    "colour_behind",
    "margin",
    "size",
    "roams",
    "fit",
    "fit_cover",
    "fit_edges",
    "shown_cover",
    "path_fit",
    "path_cover",
    "scene_cover",
    "look",
    "stir",
    "level",
    "level_cover",
    "level_edges",
    "level_peak",
    "act_level",
    "act_level_cover",
    "proposal",
    "length",
    "brief_length",
    "whole",
    "cells",
    "company",
    "act_subject",
];

/// A brief event lasts about this many ticks.
const BRIEF: f32 = 5.0;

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

    fn flanks(&self, ticks: &Range<usize>, width: usize) -> f32 {
        self.over(ticks.start.saturating_sub(width)..ticks.start) + self.over(ticks.end..ticks.end + width)
    }

    /// The IoU of `ticks` with the curve near them.
    fn cover(&self, ticks: &Range<usize>) -> f32 {
        self.over(ticks.clone()) / (ticks.len() as f32 + self.flanks(ticks, ticks.len().max(3)))
    }

    /// How far the curve drops just outside `ticks`.
    fn edges(&self, ticks: &Range<usize>) -> f32 {
        let width = (ticks.len() / 8).max(2);
        self.mean(ticks) - self.flanks(ticks, width) / (2 * width) as f32
    }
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
    let levels =
        Vec::from_iter(curve[around.clone()].iter().map(|value| (value - low) / (high - low).max(1e-3)));
    let proposals = evidence.proposals.iter().filter(|found| found.run == lane.run);
    let proposals = proposals.map(|found| (found.interval.ticks(curve.len()), found.confidence));
    let proposals = Vec::from_iter(proposals.filter(|(ticks, _)| meet(ticks, &around, 0)));
    let best = highest(proposals.iter().map(|(_, confidence)| *confidence)).max(1e-6);

    let marked = [&lane.fit, &lane.shown].into_iter().flat_map(|curve| above(lane.ticks.start, curve, 0.4));
    let marked = marked.chain(above(around.start, &levels, crate::BASELINE_LEVEL));
    let all = intervals(lane, marked.chain(proposals.iter().map(|(ticks, _)| ticks.clone())));
    let [fit, shown, look, stir, company] = [&lane.fit, &lane.shown, &lane.look, &lane.stir, &lane.company]
        .map(|curve| Sums::new(lane.ticks.start, curve.iter().copied()));
    let level = Sums::new(around.start, levels.iter().copied());
    let raised = Sums::new(around.start, levels.iter().map(|level| ramp(*level, 0.25, 0.55)));

    let subject = f32::from(lane.trail.is_some());
    let path = f32::from(asked.needs_paths());
    let brief = f32::from(asked.brief || asked.movements.iter().any(|movement| movement.is_brief()));
    let act =
        f32::from(asked.brief || asked.movements.iter().any(|movement| movement.is_posture())) * (1.0 - path);
    let count = (all.len() as f32).ln();
    let cell = |ticks: Range<usize>| {
        let (t, length) = (&ticks, ticks.len() as f32);
        let agrees = |(proposed, confidence): &(Range<usize>, f32)| {
            interval(proposed).iou(interval(t)) as f32 * (confidence / best).sqrt()
        };
        let features = [
            subject,
            subject * (traits.kind + 0.05).ln(),
            traits.look_behind * 50.0,
            traits.colour_behind,
            subject * (traits.margin * 30.0).min(1.0),
            subject * (traits.size + 0.01).ln() / 2.0,
            traits.roams,
            fit.mean(t),
            fit.cover(t),
            fit.edges(t),
            shown.cover(t),
            path * fit.mean(t),
            path * fit.cover(t),
            (1.0 - subject) * fit.cover(t),
            look.mean(t) * 50.0,
            act * stir.mean(t),
            level.mean(t),
            raised.cover(t),
            level.edges(t),
            highest(levels[t.start - around.start..t.end - around.start].iter().copied()),
            act * level.mean(t),
            (1.0 - path) * raised.cover(t),
            highest(proposals.iter().map(agrees)),
            length.ln() / 2.0,
            brief * (length / BRIEF).ln().abs(),
            subject * (1.0 - brief) * length / lane.ticks.len() as f32,
            count / 2.0,
            f32::from(asked.together.is_some()) * company.cover(t),
            act * subject,
        ];
        Cell { ticks, features }
    };
    all.into_iter().map(cell).collect()
}
