//! Tells which tiles show only what others do, such as the empty scene, so that the head need not read them.

use std::ops::Range;

use super::Frame;
use super::dot::dot;
use super::scan::Direction;
use super::tiles::Tile;

/// Two frames show the same if their cosine is this high, and their similarities to the query are this close.
const ALIKE: f32 = 0.99;
const CLOSE: f32 = 0.01;
/// A tile is compared by the frame that is most like the query in each piece of this many ticks.
const PIECE: usize = 10;

#[derive(Clone, Copy)]
struct Shot<'a> {
    codes: &'a [i8],
    length: f32,
    similarity: f32,
    /// Its height on the smoothed curve, which is lower for a flash than for a stay.
    level: f32,
}

/// A tile that is like none before it.
struct Original<'a> {
    /// Its place among the tiles.
    place: usize,
    peak: Shot<'a>,
    shots: Vec<Shot<'a>>,
}

pub struct Duplicates<'a> {
    runs: &'a [Vec<Frame<'a>>],
    curves: &'a [Vec<f32>],
    look: Direction,
    originals: Vec<Original<'a>>,
}

fn widened(codes: &[i8]) -> Vec<i16> {
    codes.iter().map(|code| i16::from(*code)).collect()
}

/// Tells whether a shot shows what `own` does, and no less clearly.
fn stands_for(own: Shot) -> impl Fn(&Shot) -> bool {
    let codes = widened(own.codes);
    move |other| {
        (other.similarity - own.similarity).abs() <= CLOSE
            && other.level >= own.level - CLOSE / 2.0
            && dot(other.codes, &codes) as f32 >= ALIKE * own.length * other.length
    }
}

impl<'a> Duplicates<'a> {
    pub fn new(runs: &'a [Vec<Frame<'a>>], curves: &'a [Vec<f32>], look: &[f32]) -> Self {
        Self { runs, curves, look: Direction::new(look), originals: Vec::new() }
    }

    fn similarity(&self, run: usize, tick: usize) -> f32 {
        let Frame { codes, scale, .. } = self.runs[run][tick];
        self.look.along(codes, scale)
    }

    fn shot(&self, run: usize, tick: usize) -> Shot<'a> {
        let codes = self.runs[run][tick].codes;
        let length = (dot(codes, &widened(codes)) as f32).sqrt();
        Shot { codes, length, similarity: self.similarity(run, tick), level: self.curves[run][tick] }
    }

    /// Smoothing spreads a single frame over its neighbours, so the curve's peak may lie beside it.
    fn best_of(&self, run: usize, ticks: Range<usize>) -> Shot<'a> {
        let curve = &self.curves[run];
        let peak = ticks.clone().max_by(|a, b| curve[*a].total_cmp(&curve[*b])).unwrap_or(ticks.start);
        let near =
            (peak.saturating_sub(1)..curve.len().min(peak + 2)).map(|at| (self.similarity(run, at), at));
        self.shot(run, near.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(peak, |(_, at)| at))
    }

    /// A frame that was read beside a better one was not judged on its own, so peaks are compared only with peaks.
    fn shown_by(&self, tile: &Tile, peak: Shot) -> Option<Vec<usize>> {
        let is_peak = stands_for(peak);
        let leader = self.originals.iter().rfind(|original| is_peak(&original.peak))?;
        let mut places = vec![leader.place];
        for first in tile.core.clone().step_by(PIECE) {
            let is_best = stands_for(self.best_of(tile.run, first..tile.core.end.min(first + PIECE)));
            let mut all = [leader].into_iter().chain(self.originals.iter().rev());
            places.push(all.find(|original| original.shots.iter().any(&is_best))?.place);
        }
        Some(places)
    }

    /// The places of the earlier tiles that show all that this one does. `None` makes it an original.
    pub fn add(&mut self, place: usize, tile: &Tile) -> Option<Vec<usize>> {
        let peak = self.best_of(tile.run, tile.core.clone());
        let shown = self.shown_by(tile, peak);
        if shown.is_none() {
            let (mut shots, mut first) = (Vec::new(), tile.core.start);
            for same in self.runs[tile.run][tile.core.clone()].chunk_by(Frame::is_repeated_in) {
                let levels = &self.curves[tile.run][first..first + same.len()];
                shots.push(Shot { level: super::extremes(levels)[1], ..self.shot(tile.run, first) });
                first += same.len();
            }
            self.originals.push(Original { place, peak, shots });
        }
        shown
    }
}
