//! Finds where a picture has anything but smooth shading and noise.

use crate::cells::{Cells, Mask, SIDE};

/// The least relief that is more than banding: in brightness, and in each of two colour differences.
const FAINTEST: [f32; 3] = [6.0, 14.0, 14.0];
/// Relief this many times the median is five standard deviations of noise.
const ABOVE_NOISE: f32 = 7.5;
/// Broad shapes are sought in blocks of this many cells a side.
const BLOCK: usize = 4;
/// Noise is at least this many times weaker in a block than in a cell. A scene's own detail is not.
const EVENED_OUT: f32 = 2.5;

pub fn brightness([red, green, blue]: [i16; 3]) -> f32 {
    0.299 * f32::from(red) + 0.587 * f32::from(green) + 0.114 * f32::from(blue)
}

pub fn median(values: impl Iterator<Item = f32>) -> f32 {
    let mut values = Vec::from_iter(values);
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f32::total_cmp).1
}

/// Each three places of a square that lie in a row or column, `step` apart and `margin` or more from its edges.
fn triples(side: usize, step: usize, margin: usize) -> impl Iterator<Item = [usize; 3]> {
    (margin..side - margin).flat_map(move |line| {
        (margin + step..side - margin - step).flat_map(move |at| {
            let along = [at - step, at, at + step];
            [along.map(|x| line * side + x), along.map(|y| y * side + line)]
        })
    })
}

/// The outermost cells are left out, as an analogue camera's picture has black borders.
fn fine_triples() -> impl Iterator<Item = [usize; 3]> {
    triples(SIDE, 2, 1)
}

/// How far the middle place stands out from the other two. A slope gives none.
fn bend(levels: &[f32], [before, middle, after]: [usize; 3]) -> f32 {
    2.0 * levels[middle] - levels[before] - levels[after]
}

struct Channel {
    levels: Vec<f32>,
    bends: Vec<f32>,
    /// The median size of those, which in an empty picture is its noise.
    usual: f32,
}

pub struct Relief([Channel; 3]);

impl Relief {
    pub fn of(cells: &Cells) -> Self {
        Self([None, Some(0), Some(2)].map(|colour: Option<usize>| {
            let level = |cell: &[i16; 3]| match colour {
                None => brightness(*cell),
                Some(colour) => f32::from(cell[colour]) - brightness(*cell),
            };
            let levels = Vec::from_iter(cells.0.iter().map(level));
            let bends = Vec::from_iter(fine_triples().map(|triple| bend(&levels, triple)));
            Channel { usual: median(bends.iter().step_by(5).map(|bend| bend.abs())), levels, bends }
        }))
    }

    pub fn usual(&self) -> f32 {
        self.0[0].usual
    }

    /// The cells on or within two of an edge or a spot. A `doubt` over 1 asks for clearer ones.
    pub fn marks(&self, doubt: f32) -> Mask {
        let mut marks = vec![false; SIDE * SIDE];
        for (channel, faintest) in self.0.iter().zip(FAINTEST) {
            let least = doubt * faintest.max(ABOVE_NOISE * channel.usual);
            for ([_, cell, _], bend) in fine_triples().zip(&channel.bends) {
                marks[cell] |= bend.abs() >= least;
            }
        }
        marks
    }

    /// How many signs there are, away from `marks`, of shapes too faint or soft to leave any.
    pub fn shapes(&self, marks: &Mask, doubt: f32) -> usize {
        const BLOCKS: usize = SIDE / BLOCK;
        let cells = |block: usize| {
            // The outer blocks are moved in by a cell, for the borders again.
            let [x, y] = [block % BLOCKS, block / BLOCKS].map(|at| (at * BLOCK).clamp(1, SIDE - BLOCK - 1));
            (0..BLOCK * BLOCK).map(move |cell| (y + cell / BLOCK) * SIDE + x + cell % BLOCK)
        };
        let clear = Vec::from_iter((0..BLOCKS * BLOCKS).map(|block| !cells(block).any(|cell| marks[cell])));
        let signs = |(channel, faintest): (&Channel, f32)| {
            let sum = |block| cells(block).map(|cell| channel.levels[cell]).sum::<f32>();
            let means = Vec::from_iter((0..BLOCKS * BLOCKS).map(|block| sum(block) / (BLOCK * BLOCK) as f32));
            let least = doubt * faintest.max(ABOVE_NOISE * channel.usual / EVENED_OUT);
            triples(BLOCKS, 1, 0)
                .filter(|triple| {
                    triple.iter().all(|block| clear[*block]) && bend(&means, *triple).abs() >= least
                })
                .count()
        };
        self.0.iter().zip(FAINTEST).map(signs).sum()
    }

    /// Whether its fine grain is that of `other`, as a surface's is and noise is not.
    pub fn has_grain_of(&self, other: &Self) -> bool {
        let changes = self.0[0].bends.iter().zip(&other.0[0].bends).map(|(now, then)| (now - then).abs());
        median(changes.step_by(5)) < 0.8 * self.usual()
    }
}
