//! Groups changed cells into blobs.

use crate::rect::Rect;

/// Pixels a side.
pub const CELL: usize = 2;
const FEWEST_CELLS: usize = 7;

#[derive(Clone)]
pub struct Mask {
    pub width: usize,
    pub height: usize,
    pub cells: Vec<bool>,
}

#[derive(Clone, Default)]
pub struct Blob {
    /// Column and row.
    pub cells: Vec<[usize; 2]>,
    /// In pixels.
    pub rect: Rect,
}

pub fn rect_of([x, y]: [usize; 2]) -> Rect {
    [x, y, x + 1, y + 1].map(|cell| (cell * CELL) as f32).into()
}

impl Blob {
    pub fn add(&mut self, cell: [usize; 2]) {
        self.rect = if self.cells.is_empty() { rect_of(cell) } else { self.rect.union(rect_of(cell)) };
        self.cells.push(cell);
    }
}

impl Mask {
    pub fn new(width: usize, height: usize) -> Self {
        Self { width, height, cells: vec![false; width * height] }
    }

    /// `None` outside the picture.
    pub fn at(&self, x: isize, y: isize) -> Option<bool> {
        ((x as usize) < self.width && (y as usize) < self.height)
            .then(|| self.cells[y as usize * self.width + x as usize])
    }

    pub fn share(&self) -> f32 {
        self.cells.iter().filter(|cell| **cell).count() as f32 / self.cells.len() as f32
    }

    pub fn fill(&mut self, rect: Rect) {
        let cells =
            |from: f32, to: f32, most: usize| from as usize / CELL..(to as usize).div_ceil(CELL).min(most);
        for y in cells(rect.top, rect.bottom, self.height) {
            cells(rect.left, rect.right, self.width).for_each(|x| self.cells[y * self.width + x] = true);
        }
    }

    /// Lone cells are noise, and would chain blobs together.
    fn without_specks(&self) -> Self {
        let mut kept = self.clone();
        for index in (0..self.cells.len()).filter(|index| self.cells[*index]) {
            let (x, y) = ((index % self.width) as isize, (index / self.width) as isize);
            let around = (-1..=1).flat_map(|down| (-1..=1).map(move |across| (x + across, y + down)));
            kept.cells[index] = around.filter(|(x, y)| self.at(*x, *y) == Some(true)).count() >= 4;
        }
        kept
    }

    /// A blob bridges gaps of one cell across and two down, as a belt or a collar often matches the scene.
    pub fn blobs(&self) -> Vec<Blob> {
        let (mut left, mut blobs) = (self.without_specks(), Vec::new());
        for first in 0..self.cells.len() {
            if !std::mem::take(&mut left.cells[first]) {
                continue;
            }
            let (mut blob, mut next) = (Blob::default(), 0);
            blob.add([first % self.width, first / self.width]);
            while let Some(&[x, y]) = blob.cells.get(next) {
                next += 1;
                for y in y.saturating_sub(3)..(y + 4).min(self.height) {
                    for x in x.saturating_sub(2)..(x + 3).min(self.width) {
                        if std::mem::take(&mut left.cells[y * self.width + x]) {
                            blob.add([x, y]);
                        }
                    }
                }
            }
            blobs.extend(Some(blob).filter(|blob| blob.cells.len() >= FEWEST_CELLS));
        }
        blobs
    }
}
