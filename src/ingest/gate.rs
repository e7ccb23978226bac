//! The change gate: decides from pixels whether a frame needs the encoder.
//!
//! A frame is compared with the last one that was encoded, not with its predecessor, so slow change adds up.

/// Pixels are averaged in blocks of this many a side, which evens out sensor noise and compression.
const BLOCK: usize = 4;
/// A block has changed if one of its colours has moved this many levels out of 255.
const BLOCK_CHANGE: u16 = 14;
/// The whole scene has changed if its colours have moved this many levels on average.
const SCENE_CHANGE: u32 = 5;
/// Fewer changed blocks are taken for noise.
const FEWEST_BLOCKS: usize = 2;
/// Change in this many blocks is always encoded. Less must wait in proportion since the last encoded frame, so
/// that fidgeting, or a clock on the screen, does not keep the encoder busy...
const PROMPT_BLOCKS: usize = 48;
/// ...but never for longer than this many ticks.
const LONGEST_WAIT: usize = 4;
/// Even an unchanged scene is encoded after this many ticks.
const LONGEST_HOLD: usize = 120;

/// The sum of each colour over each block.
pub struct Blocks(Vec<[u16; 3]>);

impl Blocks {
    /// From an RGBA square.
    pub fn of(square: &[u8]) -> Self {
        let side = (square.len() / 4).isqrt();
        let across = side.div_ceil(BLOCK);
        let mut sums = vec![[0; 3]; across * across];
        for (y, row) in square.chunks_exact(4 * side).enumerate() {
            for (sum, pixels) in sums[y / BLOCK * across..].iter_mut().zip(row.chunks(4 * BLOCK)) {
                for pixel in pixels.chunks_exact(4) {
                    sum.iter_mut().zip(pixel).for_each(|(sum, level)| *sum += u16::from(*level));
                }
            }
        }
        Self(sums)
    }
}

#[derive(Default)]
pub struct Gate {
    encoded: Option<Blocks>,
    /// Frames offered since.
    waited: usize,
}

impl Gate {
    /// Whether the next frame must be encoded.
    pub fn changed(&mut self, frame: &Blocks) -> bool {
        const AREA: u16 = (BLOCK * BLOCK) as u16;
        let Some(encoded) = &self.encoded else { return true };
        self.waited += 1;
        let (mut blocks, mut total) = (0, 0);
        for (now, then) in frame.0.iter().zip(&encoded.0) {
            let moved = (0..3).map(|colour| now[colour].abs_diff(then[colour])).max().unwrap_or(0);
            blocks += usize::from(moved >= BLOCK_CHANGE * AREA);
            total += u32::from(moved);
        }
        total >= SCENE_CHANGE * u32::from(AREA) * frame.0.len() as u32
            || (blocks >= FEWEST_BLOCKS
                && (blocks * self.waited >= PROMPT_BLOCKS || self.waited >= LONGEST_WAIT))
            || self.waited >= LONGEST_HOLD
    }

    pub fn encoded(&mut self, frame: Blocks) {
        *self = Self { encoded: Some(frame), waited: 0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The frames, of `count`, that pass the gate. `level` gives each pixel from (frame, x, y).
    fn passed(count: usize, mut level: impl FnMut(usize, usize, usize) -> u8) -> Vec<usize> {
        let mut gate = Gate::default();
        let passes = |&frame: &usize| {
            let square: Vec<u8> = (0..224 * 224).flat_map(|i| [level(frame, i % 224, i / 224); 4]).collect();
            let blocks = Blocks::of(&square);
            let changed = gate.changed(&blocks);
            if changed {
                gate.encoded(blocks);
            }
            changed
        };
        (0..count).filter(passes).collect()
    }

    #[test]
    fn sensor_noise_passes_only_the_periodic_refresh() {
        let mut noise = fastrand::Rng::with_seed(1);
        assert_eq!(passed(130, |_, _, _| noise.u8(90..110)), [0, 120]);
    }

    #[test]
    fn a_small_brief_thing_in_a_still_scene_passes_at_once_and_so_does_its_leaving() {
        let thing = |frame, x, y| frame == 9 && (50..58).contains(&x) && (70..78).contains(&y);
        assert_eq!(passed(20, |frame, x, y| if thing(frame, x, y) { 160 } else { 100 }), [0, 9, 13]);
    }

    #[test]
    fn slow_change_adds_up() {
        assert_eq!(passed(12, |frame, _, _| 100 + frame as u8), [0, 5, 10]);
    }

    #[test]
    fn large_motion_always_passes() {
        assert_eq!(passed(4, |frame, x, _| if x / 40 == frame { 200 } else { 100 }), [0, 1, 2, 3]);
    }
}
