//! Lays windows over a run of footage.

use std::ops::Range;

use super::{Interval, scan};

/// A narrowed window keeps the frames whose similarity is this far up the tile's range...
const LEVEL: f32 = 0.4;
/// ...and this many ticks on either side.
const MARGIN: usize = 16;

/// A window at full resolution. Windows overlap by half, and each answers for its core.
#[derive(Clone)]
pub struct Tile {
    pub run: usize,
    pub window: Range<usize>,
    pub core: Range<usize>,
    pub peak: f32,
}

impl Tile {
    /// All of the first run, which fits in one window.
    pub fn whole(length: usize) -> Self {
        Self { run: 0, window: 0..length, core: 0..length, peak: 0.0 }
    }

    /// Its core, with a margin.
    pub fn surroundings(&self) -> Range<usize> {
        self.core.start.saturating_sub(MARGIN).max(self.window.start)
            ..self.window.end.min(self.core.end + MARGIN)
    }

    pub fn core(&self) -> Interval {
        Interval { start: self.core.start as f64, end: self.core.end as f64 }
    }

    /// The part of the window that holds whatever stands out in the core. The head's cost grows with it.
    pub fn narrowed(&self, curve: &[f32]) -> Range<usize> {
        let [low, _] = scan::extremes(&curve[self.window.clone()]);
        let high = |tick: &usize| curve[*tick] >= low + LEVEL * (self.peak - low);
        let first = self.core.clone().find(high).unwrap_or(self.core.start);
        let last = self.core.clone().rfind(high).unwrap_or(first);
        let before = (self.window.start..first).rev().take_while(high).count();
        let after = (last..self.window.end).take_while(high).count();
        (first - before).saturating_sub(MARGIN).max(self.window.start)
            ..self.window.end.min(last + after + MARGIN)
    }
}

/// The windows over `length` ticks, each with its core.
pub fn layout(length: usize, width: usize) -> impl DoubleEndedIterator<Item = [Range<usize>; 2]> {
    let spare = length.saturating_sub(width);
    let steps = spare.div_ceil(width / 2);
    let start = move |step: usize| spare * step / steps.max(1);
    // Each core reaches halfway to the middle of the next window.
    let border = move |step: usize| match step {
        0 => 0,
        step if step > steps => length,
        step => (start(step - 1) + start(step) + width) / 2,
    };
    (0..=steps)
        .map(move |step| [start(step)..length.min(start(step) + width), border(step)..border(step + 1)])
}

pub fn tiles(run: usize, curve: &[f32], width: usize) -> Vec<Tile> {
    let tile = |[window, core]: [Range<usize>; 2]| Tile {
        run,
        window,
        peak: scan::extremes(&curve[core.clone()])[1],
        core,
    };
    layout(curve.len(), width).map(tile).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(32))]

        #[test]
        fn cores_cover_a_run_exactly_once_and_narrowing_keeps_their_peaks(curve in prop::collection::vec(0.0_f32..1.0, 1..3000)) {
            let curve: Vec<f32> = curve.iter().map(|value| value.powi(200)).collect();
            let tiles = tiles(0, &curve, 200);
            prop_assert!(tiles.iter().flat_map(|tile| tile.core.clone()).eq(0..curve.len()));
            for tile in tiles {
                prop_assert!(tile.window.start <= tile.core.start && tile.core.end <= tile.window.end);
                prop_assert!(curve[tile.narrowed(&curve)].contains(&tile.peak));
            }
        }
    }
}
