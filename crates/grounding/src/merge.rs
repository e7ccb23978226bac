//! Makes one moment of each event, out of the windows' many readings.

use super::modes::Mode;
use super::{Frame, Interval, scan};

/// A moment that was followed past its window outranks its fragments by this much.
const WHOLE_BONUS: f64 = 0.25;
/// Two moments with this share of the best confidence may be the parts of one visit, up to this many ticks apart.
const BRIDGE_SHARE: f64 = 0.4;
const LONGEST_BRIDGE: usize = 200;
/// They are if the similarity between them stays this far up...
const BRIDGE_LEVEL: f32 = 0.5;
/// ...and each frame there is at most this share as far from them as from the emptiest frame within reach.
const BRIDGE_LIKENESS: f32 = 0.5;
const BRIDGE_REACH: usize = 50;

/// A mode in a run, with its interval in ticks.
#[derive(Clone, Copy)]
pub struct Detection {
    pub run: usize,
    pub mode: Mode,
    pub followed: bool,
}

impl Detection {
    /// Keeps its interval, and takes the better of the two readings.
    fn absorb(&mut self, other: Mode) {
        if other.confidence > self.mode.confidence {
            self.mode = Mode { interval: self.mode.interval, ..other };
        }
    }
}

/// Keeps one of the detections that overlap.
fn suppress(mut detections: Vec<Detection>) -> Vec<Detection> {
    let rank = |found: &Detection| found.mode.confidence + if found.followed { WHOLE_BONUS } else { 0.0 };
    detections.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
    let mut kept: Vec<Detection> = Vec::new();
    for next in detections {
        match kept.iter_mut().find(|k| k.run == next.run && k.mode.interval.collides(next.mode.interval)) {
            Some(same) => same.absorb(next.mode),
            None => kept.push(next),
        }
    }
    kept
}

/// Nothing changes while a frame is repeated, so no moment starts or ends there: it takes all of the repeats, or none.
fn snap(interval: Interval, frames: &[Frame]) -> Interval {
    let end = |side: usize| {
        let at = [interval.start, interval.end][side];
        let tick = (at as usize).min(frames.len() - 1);
        let same = |frame: &&Frame| frames[tick].is_repeated_in(frame);
        let (before, after) =
            (frames[..tick].iter().rev().take_while(same), frames[tick..].iter().take_while(same));
        let still = Interval { start: (tick - before.count()) as f64, end: (tick + after.count()) as f64 };
        let taken = 2.0 * still.overlap(interval) >= still.length().min(interval.length());
        if still.length() > 1.0 { [still.start, still.end][if taken { side } else { 1 - side }] } else { at }
    };
    Some(Interval { start: end(0), end: end(1) }).filter(|snapped| snapped.length() > 0.0).unwrap_or(interval)
}

/// `low` is the lowest similarity in the range.
fn one_visit(frames: &[Frame], curve: &[f32], low: f32, modes: [Mode; 2]) -> bool {
    let ends = modes.map(|mode| mode.interval.ticks(curve.len()));
    let between = ends[0].end..ends[1].start;
    let weaker = ends.iter().filter_map(|part| scan::mean(&curve[part.clone()])).fold(f32::MAX, f32::min);
    let level = low + BRIDGE_LEVEL * (weaker - low);
    if !(1..=LONGEST_BRIDGE).contains(&between.len()) || curve[between.clone()].iter().any(|x| *x < level) {
        return false;
    }
    let near = ends[0].start.saturating_sub(BRIDGE_REACH)..curve.len().min(ends[1].end + BRIDGE_REACH);
    let emptiest = near.min_by(|a, b| curve[*a].total_cmp(&curve[*b])).unwrap_or(between.start);
    let (mut own, mut empty) = (vec![0.0; frames[0].codes.len()], vec![0.0; frames[0].codes.len()]);
    ends.into_iter().for_each(|part| scan::add_mean(&mut own, &frames[part], scan::LOOK_SAMPLES));
    scan::add_mean(&mut empty, &frames[emptiest..=emptiest], 1);
    let length = own.iter().map(|x| x * x).sum::<f32>().sqrt();
    let similarity = |frame: &Frame, to: &[f32]| {
        frame.scale * frame.codes.iter().zip(to).map(|(code, x)| f32::from(*code) * x).sum::<f32>()
    };
    let alike =
        |frame| 1.0 - similarity(frame, &own) / length <= BRIDGE_LIKENESS * (1.0 - similarity(frame, &empty));
    frames[between].iter().all(alike)
}

/// Joins the parts of a visit during which the visitor fits the query less well for a while.
fn bridge(
    mut detections: Vec<Detection>,
    runs: &[Vec<Frame>],
    curves: &[Vec<f32>],
    low: f32,
) -> Vec<Detection> {
    let least = BRIDGE_SHARE * detections.iter().map(|found| found.mode.confidence).fold(0.0, f64::max);
    detections
        .sort_by(|a, b| a.run.cmp(&b.run).then(a.mode.interval.start.total_cmp(&b.mode.interval.start)));
    let (strong, weak): (Vec<_>, Vec<_>) =
        detections.into_iter().partition(|found| found.mode.confidence >= least);
    let mut kept: Vec<Detection> = Vec::new();
    for Detection { run, mode, followed } in strong {
        match kept.last_mut() {
            Some(last) if last.run == run && one_visit(&runs[run], &curves[run], low, [last.mode, mode]) => {
                last.mode.interval.end = mode.interval.end;
                last.followed |= followed;
                last.absorb(mode);
            }
            _ => kept.push(Detection { run, mode, followed }),
        }
    }
    [kept, weak].concat()
}

pub fn merge(detections: &[Detection], runs: &[Vec<Frame>], curves: &[Vec<f32>], low: f32) -> Vec<Detection> {
    let mut moments = suppress(detections.to_vec());
    moments.iter_mut().for_each(|found| found.mode.interval = snap(found.mode.interval, &runs[found.run]));
    // The last pass drops the faint readings of what lies between two joined moments.
    suppress(bridge(suppress(moments), runs, curves, low))
}
