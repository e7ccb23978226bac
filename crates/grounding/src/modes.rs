//! Decodes an interval around each mode of the grid.
//!
//! One expectation over the whole grid would put a repeated event in the empty time between its occurrences.

use anyhow::{Result, ensure};

use super::geometry::{GRID, Interval, Point};

const CELLS: usize = GRID * GRID;
/// A mode's neighbourhood is the cells whose intervals, widened by `MARGIN`, match its own this well.
pub const NEIGHBOUR_IOU: f64 = 0.6;
pub const MARGIN: f64 = 3.0 / (GRID - 1) as f64;
/// A mode with this share of the heaviest one's mass is as credible as its frames make it.
const FULL_SHARE: f64 = 0.25;
const LEAST_MASS: f64 = 1e-4;
pub const MOST_MODES: usize = 24;
/// All cells lighter than this weigh too little together to move a mode.
const NEGLIGIBLE: f64 = 1e-9;

/// The head's output for one window.
pub struct Grid {
    logits: Vec<f32>,
    /// The refinement for each cell: all of u, then all of v.
    offsets: Vec<f32>,
    /// For each frame, the logit that it is part of the event, if the event occurs.
    pub inside: Vec<f32>,
    pub presence: f32,
}

impl Grid {
    pub fn new(
        logits: Vec<f32>,
        offsets: Vec<f32>,
        inside: Vec<f32>,
        presence: &[f32],
        frames: usize,
    ) -> Result<Self> {
        let outputs = [&logits[..], &offsets, &inside, presence];
        ensure!(
            outputs.map(<[f32]>::len) == [CELLS, 2 * CELLS, frames, 1],
            "the head's outputs have the wrong shape"
        );
        ensure!(
            outputs.iter().all(|output| output.iter().all(|x| x.is_finite())),
            "the head gave NaN or infinity"
        );
        Ok(Self { logits, offsets, inside, presence: presence[0] })
    }

    /// The position, duration and probability of each cell that has at least `least`.
    pub fn cells(&self, least: f64) -> Vec<(usize, usize, f64)> {
        let heavy = softmax(&self.logits).into_iter().filter(|cell| cell.mass >= least);
        heavy.map(|cell| (cell.index / GRID, cell.index % GRID, cell.mass)).collect()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Mode {
    pub interval: Interval,
    pub confidence: f64,
    /// The mean probability that its frames are part of the event.
    pub inside: f64,
    /// Its window's logit.
    pub presence: f32,
}

struct Cell {
    index: usize,
    interval: Interval,
    mass: f64,
}

pub fn sigmoid(logit: f32) -> f64 {
    1.0 / (1.0 + (-f64::from(logit)).exp())
}

fn softmax(logits: &[f32]) -> Vec<Cell> {
    let top = logits.iter().copied().fold(f32::MIN, f32::max);
    // Most cells are far under the top, and their exponentials would be most of the work.
    let weight = |logit: &f32| if logit - top > -25.0 { f64::from((logit - top).exp()) } else { 0.0 };
    let weights: Vec<f64> = logits.iter().map(weight).collect();
    let total: f64 = weights.iter().sum();
    let heavy = weights.iter().enumerate().filter(|(_, weight)| **weight > NEGLIGIBLE * total);
    heavy
        .map(|(index, weight)| Cell {
            index,
            interval: Point::of_cell(index).interval(),
            mass: weight / total,
        })
        .collect()
}

/// The window's moments, best first.
pub fn modes(grid: &Grid, anchors: &[Interval], alpha: f64) -> Vec<Mode> {
    let mut left = softmax(&grid.logits);
    let mut found: Vec<(Interval, f64)> = Vec::new();
    while let Some(peak) = left.iter().max_by(|a, b| a.mass.total_cmp(&b.mass)) {
        let peak = peak.interval.widened(MARGIN);
        let near: Vec<Cell> =
            left.extract_if(.., |cell| cell.interval.widened(MARGIN).iou(peak) >= NEIGHBOUR_IOU).collect();
        let mass: f64 = near.iter().map(|cell| cell.mass).sum();
        if mass < LEAST_MASS || found.len() == MOST_MODES {
            break;
        }
        let mean = |of: &dyn Fn(usize) -> f64| {
            near.iter().map(|cell| cell.mass * of(cell.index)).sum::<f64>() / mass
        };
        let point =
            Point { u: mean(&|cell| Point::of_cell(cell).u), v: mean(&|cell| Point::of_cell(cell).v) };
        let offset = Point {
            u: mean(&|cell| grid.offsets[cell].into()),
            v: mean(&|cell| grid.offsets[CELLS + cell].into()),
        };
        let interval = point.refined(offset, alpha).interval();
        left.retain(|cell| !cell.interval.collides(interval));
        found.push((interval, mass));
    }

    let heaviest = found.iter().map(|(_, mass)| *mass).fold(0.0, f64::max);
    let mode = |&(interval, mass): &(Interval, f64)| {
        let shares = || anchors.iter().map(|anchor| anchor.overlap(interval).max(0.0) + 1e-12);
        let inside = shares().zip(&grid.inside).map(|(share, logit)| share * sigmoid(*logit)).sum::<f64>()
            / shares().sum::<f64>();
        Mode {
            interval,
            confidence: sigmoid(grid.presence) * inside * (mass / heaviest / FULL_SHARE).min(1.0),
            inside,
            presence: grid.presence,
        }
    };
    let mut modes: Vec<Mode> = found.iter().map(mode).collect();
    modes.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
    modes
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The grid of a perfect head: the soft target of each event.
    pub fn grid_of(events: &[Interval], frames: usize) -> Grid {
        let logit = |cell: usize| {
            let at = Point::of_cell(cell);
            let distance = |event: &Interval| {
                let u = event.start / (1.0 - event.length()).max(1e-9);
                (at.u - u).powi(2) + (at.v - event.length()).powi(2)
            };
            (-events.iter().map(distance).fold(9.0, f64::min) / (2.0 * 0.005_f64.powi(2))) as f32
        };
        let presence = if events.is_empty() { -9.0 } else { 9.0 };
        Grid::new(
            (0..CELLS).map(logit).collect(),
            vec![0.0; 2 * CELLS],
            vec![9.0; frames],
            &[presence],
            frames,
        )
        .unwrap()
    }

    const WHOLE: [Interval; 1] = [Interval { start: 0.0, end: 1.0 }];

    #[test]
    fn nan_is_an_error_not_an_answer() {
        assert!(Grid::new(vec![f32::NAN; CELLS], vec![0.0; 2 * CELLS], vec![0.0], &[0.0], 1).is_err());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(48))]

        #[test]
        fn each_occurrence_is_its_own_mode(starts in [0.0..0.1, 0.35..0.45, 0.7..0.8], length in 0.02..0.2) {
            let events = starts.map(|start| Interval { start, end: start + length });
            let found = modes(&grid_of(&events, 1), &WHOLE, 0.09);
            prop_assert_eq!(found.iter().filter(|mode| mode.confidence > 0.5).count(), 3);
            for event in events {
                let error = |mode: &Mode| (mode.interval.start - event.start).abs() + (mode.interval.end - event.end).abs();
                prop_assert!(found.iter().any(|mode| error(mode) < 0.005), "{:?} in {:?}", event, found);
            }
        }
    }
}
