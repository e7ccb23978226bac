//! Makes one moment of each event, out of the windows' many readings.

use super::modes::Mode;

/// A moment that was followed past its window outranks its fragments by this much.
const WHOLE_BONUS: f64 = 0.25;
/// Two moments at most this many ticks apart are one, if the weaker has `JOIN_SHARE` of the other's confidence.
const JOIN_GAP: f64 = 1.5;
const JOIN_SHARE: f64 = 0.9;

/// A mode in a run, with its interval in ticks.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub run: usize,
    pub mode: Mode,
    pub followed: bool,
}

impl Sighting {
    /// Keeps its interval, and takes the better of the two readings.
    fn absorb(&mut self, other: Mode) {
        if other.confidence > self.mode.confidence {
            self.mode = Mode { interval: self.mode.interval, ..other };
        }
    }
}

/// Keeps one of the sightings that overlap.
fn suppress(mut sightings: Vec<Sighting>) -> Vec<Sighting> {
    let rank = |s: &Sighting| s.mode.confidence + if s.followed { WHOLE_BONUS } else { 0.0 };
    sightings.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
    let mut kept: Vec<Sighting> = Vec::new();
    for next in sightings {
        match kept.iter_mut().find(|k| k.run == next.run && k.mode.interval.collides(next.mode.interval)) {
            Some(same) => same.absorb(next.mode),
            None => kept.push(next),
        }
    }
    kept
}

/// Joins moments that a single weak frame has split.
fn join(mut sightings: Vec<Sighting>) -> Vec<Sighting> {
    sightings.sort_by(|a, b| a.mode.interval.start.total_cmp(&b.mode.interval.start));
    let mut kept: Vec<Sighting> = Vec::new();
    for sighting in sightings {
        let next = sighting.mode;
        let continues = |earlier: &&mut Sighting| {
            let Mode { interval, confidence, .. } = earlier.mode;
            earlier.run == sighting.run
                && next.interval.start - interval.end <= JOIN_GAP
                && confidence.min(next.confidence) >= JOIN_SHARE * confidence.max(next.confidence)
        };
        match kept.iter_mut().find(continues) {
            Some(earlier) => {
                earlier.mode.interval.end = earlier.mode.interval.end.max(next.interval.end);
                earlier.absorb(next);
            }
            None => kept.push(sighting),
        }
    }
    kept
}

pub fn merge(sightings: &[Sighting]) -> Vec<Sighting> {
    // The second pass drops any faint reading of the frame between two joined moments.
    suppress(join(suppress(sightings.to_vec())))
}
