//! Scored cells, filed by time, so that reading one moment does not cost more in a longer range.

use std::ops::Range;

use super::lanes::SURROUNDINGS;

/// In ticks.
const BIN: usize = 16;

pub struct Scored {
    pub lane: usize,
    pub ticks: Range<usize>,
    pub score: f32,
    /// It has had its say in a moment.
    pub taken: bool,
}

#[derive(Clone)]
struct Bin {
    /// The places of the cells that reach into it.
    cells: Vec<usize>,
    /// Of those that start in it: the best score, and the sum of the exponentials of all.
    best: f32,
    mass: f64,
}

pub struct CellIndex {
    /// The best first.
    pub cells: Vec<Scored>,
    first: usize,
    bins: Vec<Bin>,
}

impl CellIndex {
    /// `cells` are of one run, and there is at least one.
    pub fn new(mut cells: Vec<Scored>) -> Self {
        cells.sort_by(|a, b| b.score.total_cmp(&a.score));
        let (first, end) = cells.iter().fold((usize::MAX, 0), |(first, end), cell| {
            (first.min(cell.ticks.start), end.max(cell.ticks.end))
        });
        let mut bins =
            vec![Bin { cells: Vec::new(), best: f32::MIN, mass: 0.0 }; (end - first).div_ceil(BIN)];
        for (place, Scored { ticks, score, .. }) in cells.iter().enumerate() {
            let own = &mut bins[(ticks.start - first) / BIN..(ticks.end - first).div_ceil(BIN)];
            (own[0].best, own[0].mass) = (own[0].best.max(*score), own[0].mass + f64::from(*score).exp());
            own.iter_mut().for_each(|bin| bin.cells.push(place));
        }
        Self { cells, first, bins }
    }

    fn bins(&self, ticks: &Range<usize>, margin: usize) -> &[Bin] {
        &self.bins[ticks.start.saturating_sub(self.first + margin) / BIN
            ..self.bins.len().min((ticks.end + margin - self.first).div_ceil(BIN))]
    }

    /// The best score in the surroundings of `ticks`, and the mass there, where that score has a mass of 1.
    pub fn surroundings(&self, ticks: &Range<usize>) -> (f32, f32) {
        let bins = self.bins(ticks, SURROUNDINGS);
        let best = bins.iter().map(|bin| bin.best).fold(f32::MIN, f32::max);
        (best, (bins.iter().map(|bin| bin.mass).sum::<f64>() / f64::from(best).exp()) as f32)
    }

    /// The places of the cells that are not taken and may overlap `ticks`, the best first.
    pub fn near(&self, ticks: &Range<usize>) -> Vec<usize> {
        let places = self.bins(ticks, 0).iter().flat_map(|bin| &bin.cells).copied();
        let mut places = Vec::from_iter(places.filter(|place| !self.cells[*place].taken));
        places.sort();
        places.dedup();
        places
    }
}
