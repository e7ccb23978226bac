//! Finds the changes that are only an on-screen clock's, or a blinking light's.
//!
//! No place is ever ignored. A change is, if it is the very one that the place made 10 s or a minute before.

use std::collections::VecDeque;

use super::{around, percentile};
use crate::cells::{Mask, SIDE};

/// A digit moves its cell by at least this many levels, and this many times as far as noise does.
const TICKING_CHANGE: i16 = 5;
const ABOVE_NOISE: i16 = 4;
/// The seconds are a patch at most this many cells tall. Their tens lie within this many cells to the left.
const HEIGHT: usize = 10;
const TENS: usize = 6;
/// After so many ticks the seconds, and their tens, come round again.
const PERIODS: [i64; 2] = [20, 120];
/// Two steps are the same if each colour's is within this many levels.
const SAME: u8 = 8;

/// How far each colour of a cell has moved from one frame to the next.
pub type Step = [i16; 3];

/// Each number has one bit for each recent tick.
#[derive(Clone, Copy, Default)]
struct Record {
    /// When the cell or a neighbour stirred.
    stirred: u16,
    /// When it moved as a digit does.
    ticked: u16,
    /// For each period, when it did not repeat itself.
    missed: [u8; 2],
}

pub struct Clocks {
    /// The last minute's steps with their slots. Only the low byte of each is kept, as only nearness counts.
    past: VecDeque<(i64, Vec<[u8; 3]>)>,
    cells: Vec<Record>,
}

impl Default for Clocks {
    fn default() -> Self {
        Self { past: VecDeque::new(), cells: vec![Record::default(); SIDE * SIDE] }
    }
}

impl Clocks {
    /// Where a clock may be: a thin patch that has stirred every 2 s for the last 6 s.
    fn places(&self) -> Mask {
        let ticks = |cell: usize| [0xf, 0xf0, 0xf00].iter().all(|span| self.cells[cell].stirred & span != 0);
        let thin = |cell: usize| {
            let restless = |cell: &usize| self.cells[*cell].stirred & 0xfff != 0;
            let above = (cell % SIDE..cell).step_by(SIDE).rev().take_while(restless).count();
            above + (cell..SIDE * SIDE).step_by(SIDE).take_while(restless).count() <= HEIGHT
        };
        around((0..SIDE * SIDE).map(|cell| ticks(cell) && thin(cell)), 0, TENS)
    }

    /// The cells whose step is a clock's. `moved` is each step's size, less any change of exposure.
    pub fn ticked(&mut self, steps: &[Step], moved: &[i16], slot: i64) -> Mask {
        let least = TICKING_CHANGE.max(ABOVE_NOISE * percentile(moved.iter().copied(), 50));
        let stirring = around(moved.iter().map(|moved| *moved >= least), 1, 1);
        for (record, stirs) in self.cells.iter_mut().zip(stirring) {
            (record.stirred, record.ticked) = (record.stirred << 1 | u16::from(stirs), record.ticked << 1);
        }
        let now = Vec::from_iter(steps.iter().map(|step| step.map(|level| level as u8)));
        // A digit that changes just as a frame is taken may come a tick early or late.
        let earlier = PERIODS.map(|period| {
            Vec::from_iter(self.past.iter().filter(|(then, _)| (slot - then - period).abs() <= 1))
        });
        let mut ticked = self.places();
        for (cell, ticked) in ticked.iter_mut().enumerate().filter(|(_, in_place)| **in_place) {
            let (record, mut repeats) = (&mut self.cells[cell], false);
            let same = |old: [u8; 3]| {
                (0..3).all(|c| now[cell][c].wrapping_sub(old[c]).wrapping_add(SAME) <= 2 * SAME)
            };
            for (missed, earlier) in
                record.missed.iter_mut().zip(&earlier).filter(|(_, earlier)| !earlier.is_empty())
            {
                let matches = earlier.iter().any(|(_, old)| same(old[cell]));
                *missed = *missed << 1 | u8::from(!matches);
                // Chance does not keep it up. One miss is a slower digit that shares the cell.
                repeats |= matches && missed.count_ones() <= 1;
            }
            record.ticked |= u16::from(repeats && moved[cell] >= least);
            // A digit's faint steps count too, or they would add up. Those of a cell beside it must.
            *ticked = repeats && record.ticked != 0;
        }
        self.past.retain(|(then, _)| slot - then <= PERIODS[1]);
        self.past.push_back((slot, now));
        ticked
    }
}
