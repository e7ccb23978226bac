//! The change gate: decides from pixels whether a frame needs the encoder.
//!
//! A frame is compared with the last one that passed, not with its predecessor, so slow change adds up.

use super::cells::{Cells, SIDE};

/// A cell has changed if one of its colours has moved this many levels out of 255, beyond the exposure.
const CELL_CHANGE: i16 = 16;
/// The exposure has changed if the median cell has moved this many levels.
const EXPOSURE_CHANGE: i16 = 10;
/// A faint change, such as haze, passes once it averages this many levels over the picture.
const FAINT_CHANGE: usize = 5;
/// Fewer changed cells are taken for noise.
const FEWEST_CELLS: usize = 2;
/// Change in this many cells passes at once. Less must wait in proportion since the last frame that passed...
const PROMPT_CELLS: usize = 48;
/// ...but for no more than this many ticks.
const LONGEST_WAIT: usize = 4;
/// A cell this far from the background shows a visitor.
const VISITOR_CHANGE: i16 = 24;
/// Change on visitors who are known already is fidgeting until it reaches this share of them, in percent...
const FIDGET_PERCENT: usize = 35;
/// ...or has gone on for this many ticks.
const LONGEST_FIDGET: usize = 8;
/// A cell that has been still for this many ticks is background.
const SETTLED: u16 = 120;
/// Even an unchanged scene passes after this many ticks.
const LONGEST_HOLD: usize = 1200;
/// A digit of a clock moves its cell by at least this many levels.
const TICKING_CHANGE: i16 = 5;
/// A clock is at most this many cells tall. Its slower digits lie this many cells to the left of its seconds.
const CLOCK_HEIGHT: usize = 7;
const CLOCK_LENGTH: usize = 16;

type Mask = Vec<bool>;

/// How far each cell has moved once the change of exposure is taken off, and that change.
fn difference(now: &Cells, then: &Cells) -> (Vec<i16>, i16) {
    let moves = |colour: usize| now.0.iter().zip(&then.0).map(move |(now, then)| now[colour] - then[colour]);
    let exposure = [0, 1, 2].map(|colour| {
        let mut sample: Vec<i16> = moves(colour).step_by(5).collect();
        let middle = sample.len() / 2;
        *sample.select_nth_unstable(middle).1
    });
    let moved = |(now, then): (&[i16; 3], &[i16; 3])| {
        (0..3).fold(0, |most, colour| (now[colour] - then[colour] - exposure[colour]).abs().max(most))
    };
    (now.0.iter().zip(&then.0).map(moved).collect(), exposure.map(i16::abs).into_iter().fold(0, i16::max))
}

/// The cells within `reach` of a marked one, or within `left` to its left.
fn around(marked: impl Iterator<Item = bool>, reach: usize, left: usize) -> Mask {
    let mut near = vec![false; SIDE * SIDE];
    for (cell, _) in marked.enumerate().filter(|(_, marked)| *marked) {
        let (x, y) = (cell % SIDE, cell / SIDE);
        for row in near.chunks_mut(SIDE).take(y + reach + 1).skip(y.saturating_sub(reach)) {
            row[x.saturating_sub(left)..SIDE.min(x + reach + 1)].fill(true);
        }
    }
    near
}

struct Memory {
    passed: Cells,
    /// Frames offered since.
    waited: usize,
    previous: Cells,
    background: Cells,
    /// For each cell, how many ticks it has been still, and one bit for each recent tick at which it stirred.
    still: Vec<u16>,
    stirred: Vec<u16>,
    /// How many cells showed visitors when the last frame passed, and the cells on or beside those.
    visitors: usize,
    near_visitors: Mask,
}

impl Memory {
    fn new(frame: Cells) -> Self {
        Self {
            passed: frame.clone(),
            waited: 0,
            previous: frame.clone(),
            background: frame,
            still: vec![0; SIDE * SIDE],
            stirred: vec![0; SIDE * SIDE],
            visitors: 0,
            near_visitors: vec![false; SIDE * SIDE],
        }
    }

    fn watch(&mut self, frame: Cells) {
        let (step, _) = difference(&frame, &self.previous);
        let stirring = around(step.iter().map(|moved| *moved >= TICKING_CHANGE), 1, 1);
        for cell in 0..SIDE * SIDE {
            self.stirred[cell] = self.stirred[cell] << 1 | u16::from(stirring[cell]);
            self.still[cell] = if step[cell] < CELL_CHANGE { self.still[cell].saturating_add(1) } else { 0 };
            if self.still[cell] >= SETTLED {
                self.background.0[cell] = frame.0[cell];
            }
        }
        (self.previous, self.waited) = (frame, self.waited + 1);
    }

    /// The strips that hold an on-screen clock: a thin patch that has stirred every 2 s for the last 6 s.
    fn clocks(&self) -> Mask {
        let ticks = |cell: usize| [0xf, 0xf0, 0xf00].iter().all(|span| self.stirred[cell] & span != 0);
        let thin = |cell: usize| {
            let restless = |cell: &usize| self.stirred[*cell] & 0xfff != 0;
            let above = (cell % SIDE..cell).step_by(SIDE).rev().take_while(restless).count();
            above + (cell..SIDE * SIDE).step_by(SIDE).take_while(restless).count() <= CLOCK_HEIGHT
        };
        around((0..SIDE * SIDE).map(|cell| ticks(cell) && thin(cell)), 0, CLOCK_LENGTH)
    }

    fn has_changed(&self) -> bool {
        let ((moved, exposure), clocks) = (difference(&self.previous, &self.passed), self.clocks());
        let (mut changed, mut new, mut faint) = (0, 0, 0);
        for cell in (0..SIDE * SIDE).filter(|cell| !clocks[*cell]) {
            let (differs, known) = (moved[cell] >= CELL_CHANGE, self.near_visitors[cell]);
            changed += usize::from(differs);
            new += usize::from(differs && !known);
            faint += if known { 0 } else { moved[cell].min(CELL_CHANGE) as usize };
        }
        let due = |cells: usize| cells * self.waited >= PROMPT_CELLS || self.waited >= LONGEST_WAIT;
        let more_than_fidgeting =
            100 * changed >= FIDGET_PERCENT * self.visitors || self.waited >= LONGEST_FIDGET;
        exposure >= EXPOSURE_CHANGE
            || faint >= FAINT_CHANGE * SIDE * SIDE
            || (new >= FEWEST_CELLS && due(new))
            || (changed >= FEWEST_CELLS && due(changed) && more_than_fidgeting)
            || self.waited >= LONGEST_HOLD
    }

    fn pass(&mut self) {
        let (moved, _) = difference(&self.previous, &self.background);
        let visitors = moved.iter().map(|moved| *moved >= VISITOR_CHANGE);
        self.visitors = visitors.clone().filter(|visitor| *visitor).count();
        self.near_visitors = around(visitors, 2, 2);
        (self.passed, self.waited) = (self.previous.clone(), 0);
    }
}

#[derive(Default)]
pub struct Gate(Option<Memory>);

impl Gate {
    /// Whether the next frame must be encoded.
    pub fn passes(&mut self, frame: Cells) -> bool {
        let Some(memory) = &mut self.0 else {
            self.0 = Some(Memory::new(frame));
            return true;
        };
        memory.watch(frame);
        let changed = memory.has_changed();
        if changed {
            memory.pass();
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// The frames, of `count`, that pass the gate. `level` gives each cell from (frame, x, y).
    fn passed(count: usize, mut level: impl FnMut(usize, usize, usize) -> i16) -> Vec<usize> {
        let mut gate = Gate::default();
        let mut cells =
            |frame| Cells((0..SIDE * SIDE).map(|i| [level(frame, i % SIDE, i / SIDE); 3]).collect());
        (0..count).filter(|frame| gate.passes(cells(*frame))).collect()
    }

    fn patch(x: usize, y: usize, across: Range<usize>, down: Range<usize>) -> i16 {
        if across.contains(&x) && down.contains(&y) { 60 } else { 0 }
    }

    /// Six digits, each two cells wide, that show the time.
    fn clock(frame: usize, x: usize, y: usize) -> i16 {
        let digit = [36_000, 3600, 600, 60, 10, 1].get(x.wrapping_sub(4) / 2).map(|unit| frame / 2 / unit);
        let shape = |digit: usize| fastrand::Rng::with_seed((digit * 999 + x * 9 + y) as u64).i16(0..90);
        digit.filter(|_| (2..5).contains(&y)).map_or(0, shape)
    }

    #[test]
    fn sensor_noise_passes_only_the_periodic_refresh() {
        let mut noise = fastrand::Rng::with_seed(1);
        assert_eq!(passed(1210, |_, _, _| noise.i16(96..104)), [0, 1200]);
    }

    #[test]
    fn a_small_brief_thing_in_a_still_scene_passes_at_once_and_so_does_its_leaving() {
        assert_eq!(passed(20, |frame, x, y| i16::from(frame == 9) * patch(x, y, 9..11, 9..11)), [0, 9, 13]);
    }

    #[test]
    fn slow_change_adds_up_whether_it_is_everywhere_or_in_one_spot() {
        assert_eq!(passed(25, |frame, _, _| frame as i16), [0, 10, 20]);
        assert_eq!(passed(200, |frame, x, y| frame as i16 * patch(x, y, 9..11, 9..11) / 600), [0, 160]);
    }

    #[test]
    fn large_motion_always_passes() {
        assert_eq!(passed(4, |frame, x, _| if x / 10 == frame { 200 } else { 100 }), [0, 1, 2, 3]);
    }

    #[test]
    fn a_clock_is_learned_in_seconds_and_hides_nothing_beside_it() {
        let thing = |frame, x, y| i16::from(frame >= 300) * patch(x, y, 10..12, 8..10);
        let later: Vec<_> = passed(400, |frame, x, y| clock(frame, x, y) + thing(frame, x, y))
            .into_iter()
            .filter(|frame| *frame > 12)
            .collect();
        assert_eq!(later, [300]);
    }

    #[test]
    fn fidgeting_waits_but_leaving_and_a_newcomer_do_not() {
        let visitor = |frame: usize, x, y| match frame {
            2..21 => patch(x, y, 10..28 + frame % 3, 10..50),
            _ => 0,
        };
        let newcomer = |frame, x, y| i16::from(frame >= 13) * patch(x, y, 45..52, 10..17);
        assert_eq!(
            passed(24, |frame, x, y| visitor(frame, x, y) + newcomer(frame, x, y)),
            [0, 2, 10, 13, 21]
        );
    }
}
