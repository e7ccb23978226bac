//! Recognises what a camera or a recorder draws itself: lettering and colour bars.

use std::ops::Range;

use super::relief::median;
use crate::cells::{Cells, SIDE};
use momentd_tracking::Component;

/// Ink differs from what is behind it by at least this many levels, and this many times the grain.
const FAINTEST_INK: f32 = 8.0;
const ABOVE_GRAIN: f32 = 6.0;
/// A row of pixels through a word crosses at least this many edges, with at most this many cells between two.
const FEWEST_EDGES: usize = 6;
const WIDEST_SPACE: usize = 4;
/// Lettering crosses words in this share of its rows, in percent, and in at least this many.
const LETTERED_PERCENT: usize = 55;
const FEWEST_ROWS: usize = 4;
/// Which of red, green and blue are on in each bar, from yellow to blue. Every standard has them in this order.
const BARS: [u8; 6] = [0b110, 0b011, 0b010, 0b101, 0b100, 0b001];
const NARROWEST_BAR: usize = 4;

/// A rectangle of cells: its columns and its rows.
pub type Area = [Range<usize>; 2];

pub struct Lettering {
    pub area: Area,
    /// How many edges a row through it typically crosses: about three for each letter.
    pub edges: usize,
}

fn level(luma: &Component, x: usize, y: usize) -> u8 {
    luma.data[y * luma.stride + x * luma.step]
}

/// The rows of pixels in `area`, thinned out in a large frame: each one's place, and its pixels' places and levels.
fn rows(
    luma: &Component,
    [columns, rows]: &Area,
) -> impl Iterator<Item = (usize, impl Iterator<Item = (usize, u8)>)> {
    let pixels = |cells: &Range<usize>, length: usize| cells.start * length / SIDE..cells.end * length / SIDE;
    let rows = pixels(rows, luma.height).step_by((luma.height / 360).max(1));
    rows.map(move |y| (y, pixels(columns, luma.width).map(move |x| (x, level(luma, x, y)))))
}

/// From the darkest pixel in `area` to the brightest.
pub fn contrast(luma: &Component, area: &Area) -> u8 {
    let levels = rows(luma, area).flat_map(|(_, row)| row);
    let (low, high) = levels.fold((u8::MAX, 0), |(low, high), (_, level)| (level.min(low), level.max(high)));
    high.saturating_sub(low)
}

/// The median difference between two pixels that lie two rows apart, and so in one field if it is interlaced.
pub fn grain(luma: &Component) -> f32 {
    median((0..SIDE * SIDE).step_by(3).map(|cell| {
        let (x, y) = (cell % SIDE * luma.width / SIDE, cell / SIDE * luma.height / SIDE);
        level(luma, x, y).abs_diff(level(luma, x, (y + 2).min(luma.height - 1))).into()
    }))
}

/// Where a row has swung by `swing` levels, up and down in turn.
fn edges(row: impl Iterator<Item = (usize, u8)>, swing: u8) -> Vec<usize> {
    let (mut edges, mut low, mut high, mut rising) = (Vec::new(), u8::MAX, 0, None);
    for (x, level) in row {
        (low, high) = (low.min(level), high.max(level));
        let (rose, fell) = (level - low >= swing, high - level >= swing);
        if (rose && rising != Some(true)) || (fell && rising != Some(false)) {
            (low, high, rising) = (level, level, Some(rising.map_or(rose, |rising: bool| !rising)));
            edges.push(x);
        }
    }
    edges
}

/// The lettering in `area`. It is told from a lit thing by its strokes, which are many and all of full contrast.
pub fn lettering(luma: &Component, area: &Area, grain: f32) -> Option<Lettering> {
    let swing = (0.55 * f32::from(contrast(luma, area))).max(FAINTEST_INK).max(ABOVE_GRAIN * grain) as u8;
    let (mut crossed, mut counts, mut ends) = (0, Vec::new(), Vec::new());
    for (y, row) in rows(luma, area) {
        let edges = edges(row, swing);
        let words = edges.chunk_by(|a, b| (b - a) * SIDE <= WIDEST_SPACE * luma.width);
        let words = Vec::from_iter(words.filter(|word| word.len() >= FEWEST_EDGES));
        // Two edges are only a box around it.
        crossed += usize::from(edges.len() > 2);
        counts.extend(words.iter().map(|word| word.len()).max());
        ends.extend(words.iter().flat_map(|word| [[word[0], y], [word[word.len() - 1], y]]));
    }
    (counts.len() >= FEWEST_ROWS && 100 * counts.len() >= LETTERED_PERCENT * crossed).then(|| Lettering {
        area: [(0, luma.width), (1, luma.height)].map(|(axis, length)| {
            let cells = ends.iter().map(|end| end[axis] * SIDE / length);
            cells.clone().min().unwrap_or(0)..cells.max().unwrap_or(0) + 1
        }),
        edges: median(counts.iter().map(|count| *count as f32)) as usize,
    })
}

/// Whether most rows of the picture's upper half run through the bars of a test pattern.
pub fn has_bars(cells: &Cells) -> bool {
    let hue = |cell: &[i16; 3]| {
        let (least, most) = (cell[0].min(cell[1]).min(cell[2]), cell[0].max(cell[1]).max(cell[2]));
        let on = |bits: u8, level: &i16| bits << 1 | u8::from(2 * level > least + most);
        if most - least < 80 { 0 } else { cell.iter().fold(0, on) }
    };
    let is_barred = |row: &&[[i16; 3]]| {
        let bars = row.chunk_by(|a, b| hue(a) == hue(b)).filter(|bar| bar.len() >= NARROWEST_BAR);
        bars.map(|bar| hue(&bar[0])).filter(|hue| *hue != 0).eq(BARS)
    };
    cells.0.chunks(SIDE).take(SIDE / 2).filter(is_barred).count() >= SIDE / 4
}
