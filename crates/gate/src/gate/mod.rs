//! The change gate: decides from pixels whether a frame needs the encoder, or at least a picture of its own.
//!
//! A frame is compared with the last one that passed, not with its predecessor, so slow change adds up.

mod clocks;

use clocks::Clocks;

use crate::cells::{Cells, Mask, SIDE};

/// A cell has changed if one of its colours has moved this many levels out of 255, beyond the exposure.
const CELL_CHANGE: i16 = 16;
/// The exposure has changed if the median cell has moved this many levels.
const EXPOSURE_CHANGE: i16 = 10;
/// A faint change, such as haze, passes once it averages this many levels over the picture.
const FAINT_CHANGE: usize = 5;
/// In a picture of little contrast, a change of this many levels beyond the noise still needs a new picture.
const FAINTEST_DRAWN: i16 = 5;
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
/// No level of a picture comes near this.
const FARTHEST: i16 = 1000;
/// Even an unchanged scene passes after this many ticks.
const LONGEST_HOLD: usize = 1200;

/// What is to be stored of a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// Nothing: the last picture is still true.
    Repeat,
    /// Its picture. The change can wait for the encoder, but evidence must not show what is no longer there.
    Redraw,
    Encode,
}

/// Of a sample of the cells.
fn percentile(levels: impl Iterator<Item = i16>, percent: usize) -> i16 {
    let mut sample = Vec::from_iter(levels.step_by(5));
    let place = sample.len() * percent / 100;
    *sample.select_nth_unstable(place).1
}

/// How far each cell has moved once the change of exposure is taken off, and that change.
fn difference(now: &Cells, then: &Cells) -> (Vec<i16>, i16) {
    let moves = |colour: usize| now.0.iter().zip(&then.0).map(move |(now, then)| now[colour] - then[colour]);
    let exposure = [0, 1, 2].map(|colour| percentile(moves(colour), 50));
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
    /// The last frame whose picture was stored.
    drawn: Cells,
    previous: Cells,
    background: Cells,
    /// For each cell, how many ticks it has been still.
    still: Vec<u16>,
    clocks: Clocks,
    /// How many cells showed visitors when the last frame passed, and the cells on or beside those.
    visitors: usize,
    near_visitors: Mask,
}

impl Memory {
    fn new(frame: Cells) -> Self {
        Self {
            passed: frame.clone(),
            waited: 0,
            drawn: frame.clone(),
            previous: frame.clone(),
            background: frame,
            still: vec![0; SIDE * SIDE],
            clocks: Clocks::default(),
            visitors: 0,
            near_visitors: vec![false; SIDE * SIDE],
        }
    }

    fn watch(&mut self, frame: Cells, slot: i64) {
        let (step, _) = difference(&frame, &self.previous);
        let pairs = frame.0.iter().zip(&self.previous.0);
        let steps =
            Vec::from_iter(pairs.map(|(now, then)| [now[0] - then[0], now[1] - then[1], now[2] - then[2]]));
        let ticked = self.clocks.ticked(&steps, &step, slot);
        for cell in 0..SIDE * SIDE {
            if ticked[cell] {
                // The frames that later ones are compared with take the step too, so anything else there still shows.
                for then in [&mut self.passed.0[cell], &mut self.drawn.0[cell]] {
                    *then = [0, 1, 2]
                        .map(|colour| (then[colour] + steps[cell][colour]).clamp(-FARTHEST, FARTHEST));
                }
            }
            self.still[cell] = if step[cell] < CELL_CHANGE { self.still[cell].saturating_add(1) } else { 0 };
            if self.still[cell] >= SETTLED {
                self.background.0[cell] = frame.0[cell];
            }
        }
        (self.previous, self.waited) = (frame, self.waited + 1);
    }

    fn has_changed(&self) -> bool {
        let (moved, exposure) = difference(&self.previous, &self.passed);
        let (mut changed, mut new, mut faint) = (0, 0, 0);
        for (moved, &known) in moved.into_iter().zip(&self.near_visitors) {
            let differs = moved >= CELL_CHANGE;
            changed += usize::from(differs);
            new += usize::from(differs && !known);
            faint += if known { 0 } else { moved.min(CELL_CHANGE) as usize };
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

    fn is_outdated(&self) -> bool {
        let (moved, _) = difference(&self.previous, &self.drawn);
        let green = |percent| percentile(self.previous.0.iter().map(|cell| cell[1]), percent);
        let noise = percentile(moved.iter().copied(), 50);
        // In the dark or in fog, all that can be seen lies within a few levels.
        let least = ((green(99) - green(1)) / 4).max(FAINTEST_DRAWN + 4 * noise).min(CELL_CHANGE);
        moved.iter().filter(|moved| **moved >= least).count() >= FEWEST_CELLS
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
    pub fn judge(&mut self, frame: Cells, slot: i64) -> Verdict {
        let Some(memory) = &mut self.0 else {
            self.0 = Some(Memory::new(frame));
            return Verdict::Encode;
        };
        memory.watch(frame, slot);
        let verdict = if memory.has_changed() {
            memory.pass();
            Verdict::Encode
        } else if memory.is_outdated() {
            Verdict::Redraw
        } else {
            return Verdict::Repeat;
        };
        memory.drawn = memory.previous.clone();
        verdict
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// The frames, of `count`, whose verdict is one of those `wanted`. `level` gives each cell from (frame, x, y).
    fn judged(
        wanted: &[Verdict],
        count: usize,
        mut level: impl FnMut(usize, usize, usize) -> i16,
    ) -> Vec<usize> {
        let mut gate = Gate::default();
        let mut cells =
            |frame| Cells((0..SIDE * SIDE).map(|i| [level(frame, i % SIDE, i / SIDE); 3]).collect());
        (0..count).filter(|frame| wanted.contains(&gate.judge(cells(*frame), *frame as i64))).collect()
    }

    fn passed(count: usize, level: impl FnMut(usize, usize, usize) -> i16) -> Vec<usize> {
        judged(&[Verdict::Encode], count, level)
    }

    /// The frames that get a picture of their own.
    fn drawn(count: usize, level: impl FnMut(usize, usize, usize) -> i16) -> Vec<usize> {
        judged(&[Verdict::Encode, Verdict::Redraw], count, level)
    }

    fn patch(x: usize, y: usize, across: Range<usize>, down: Range<usize>) -> i16 {
        if across.contains(&x) && down.contains(&y) { 60 } else { 0 }
    }

    /// Six digits, each two cells wide, that show the time.
    fn clock(frame: usize, x: usize, y: usize) -> i16 {
        let units = [(36_000, 3), (3600, 10), (600, 6), (60, 10), (10, 6), (1, 10)];
        let digit = units.get(x.wrapping_sub(4) / 2).map(|(unit, base)| frame / 2 / unit % base);
        let shape = |digit: usize| fastrand::Rng::with_seed((digit * 999 + x * 9 + y) as u64).i16(0..90);
        digit.filter(|_| (2..5).contains(&y)).map_or(0, shape)
    }

    #[test]
    fn sensor_noise_passes_only_the_periodic_refresh() {
        let mut noise = fastrand::Rng::with_seed(1);
        assert_eq!(drawn(1210, |_, _, _| noise.i16(96..104)), [0, 1200]);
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
    fn a_clock_costs_a_frame_a_minute_and_hides_nothing_beside_or_behind_it() {
        for (across, down) in [(10..12, 8..10), (1..4, 2..5), (9..11, 2..5), (14..16, 2..5)] {
            let thing = |frame, x, y| i16::from(frame >= 271) * patch(x, y, across.clone(), down.clone());
            let mut later = drawn(272, |frame, x, y| clock(frame, x, y) + thing(frame, x, y));
            later.retain(|frame| *frame >= 20);
            assert_eq!(later, [20, 40, 60, 80, 100, 120, 240, 271], "{across:?}");
        }
    }

    #[test]
    fn a_blinking_light_is_learned_and_hides_nothing_that_creeps_up_to_it() {
        let light = |frame: usize, x, y| (frame / 2 % 2) as i16 * patch(x, y, 36..38, 24..27);
        let thing = |frame: usize, x, y| match frame {
            40..60 => patch(x, y, 22 + frame / 2 - 20..26 + frame / 2 - 20, 24..27),
            _ => 0,
        };
        let scene = |frame, x, y| light(frame, x, y) + thing(frame, x, y);
        let [mut passed, mut drawn] = [passed(70, scene), drawn(70, scene)];
        [&mut passed, &mut drawn].into_iter().for_each(|frames| frames.retain(|frame| *frame > 24));
        assert_eq!(drawn, Vec::from_iter((40..=60).step_by(2)));
        assert!(passed[0] == 40 && passed.len() >= 5, "{passed:?}");
    }

    #[test]
    fn a_change_that_waits_for_the_encoder_has_its_picture_at_once_even_in_the_dark() {
        let brief = |frame, x, y| i16::from(frame == 9) * patch(x, y, 9..11, 9..11);
        assert_eq!(drawn(20, brief), [0, 9, 10, 13]);
        assert_eq!(drawn(20, |frame, x, y| brief(frame, x, y) / 8), [0, 9, 10]);
        // Something small leaves the side of something large, which is taken for fidgeting.
        let yard = |frame, x, y| {
            i16::from(frame >= 2) * patch(x, y, 10..40, 10..40)
                + i16::from((2..4).contains(&frame)) * patch(x, y, 40..42, 30..36)
        };
        assert_eq!((passed(12, yard), drawn(12, yard)), (vec![0, 2, 10], vec![0, 2, 4, 10]));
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
