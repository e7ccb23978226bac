//! A coarse grid of a picture's colours, read straight from the decoder's planes. It is all that a still camera
//! costs beyond decoding.

use momentd_tracking::Component;

/// Cells a side. Averaging over a cell evens out sensor noise and compression.
pub const SIDE: usize = 56;
/// A cell is averaged over at least this many of its rows.
const ROWS_READ: usize = 6;

/// The mean red, green and blue of each cell, row by row.
#[derive(Clone)]
pub struct Cells(pub Vec<[i16; 3]>);

/// Some of the cells, row by row.
pub type Mask = Vec<bool>;

/// The pixels of cell `index`, of `length` pixels from `start`. Never empty.
fn pixels((start, length): (u32, u32), index: usize) -> std::ops::Range<usize> {
    let edge = |index: usize| start as usize + index * length as usize / SIDE;
    edge(index)..edge(index + 1).max(edge(index) + 1)
}

/// No colour need be exact, so BT.601 will do for any matrix. Levels may lie a little outside 0 to 255.
fn rgb(yuv: [i16; 3]) -> [i16; 3] {
    let [y, u, v] = yuv.map(i32::from);
    let mixed = [298 * y + 409 * v, 298 * y - 100 * u - 208 * v, 298 * y + 516 * u];
    let black = [223, -135, 277];
    [0, 1, 2].map(|colour| (mixed[colour] / 256 - black[colour]) as i16)
}

impl Cells {
    /// `part` gives the first pixel and the number of pixels that count, across and down, of a component of that size.
    pub fn of(components: [Component; 3], is_yuv: bool, part: &dyn Fn(u32, u32) -> [(u32, u32); 2]) -> Self {
        let mut cells = vec![[0; 3]; SIDE * SIDE];
        for (component, Component { data, width, height, stride, step }) in components.into_iter().enumerate()
        {
            let [across, down] = part(width as u32, height as u32);
            let (skipped, bytes) = (across.0 as usize * step, (across.1 as usize - 1) * step + 1);
            let mut columns = vec![0_u16; bytes];
            for (y, row_of_cells) in cells.chunks_mut(SIDE).enumerate() {
                let rows = pixels(down, y);
                let rows = rows.clone().step_by((rows.len() / ROWS_READ).max(1));
                columns.fill(0);
                for row in rows.clone() {
                    let levels = &data[row * stride + skipped..][..bytes];
                    columns
                        .iter_mut()
                        .zip(levels)
                        .for_each(|(sum, level)| *sum = sum.wrapping_add((*level).into()));
                }
                for (x, cell) in row_of_cells.iter_mut().enumerate() {
                    let own = pixels((0, across.1), x);
                    let sum = own.clone().fold(0_usize, |sum, x| sum.wrapping_add(columns[x * step].into()));
                    cell[component] = (sum / (own.len() * rows.len())) as i16;
                }
            }
        }
        if is_yuv {
            cells.iter_mut().for_each(|cell| *cell = rgb(*cell));
        }
        Self(cells)
    }
}
