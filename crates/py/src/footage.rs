//! The trainer's embeddings, as the daemon would have stored them.

use momentd_grounding::{Frame, frames_of, quantise};
use momentd_time::{TICK, Time, Wall};
use numpy::Ix2;
use pyo3::prelude::*;

use crate::arrays::{Floats, owned, require};

/// One unbroken run, from time zero.
pub struct Footage {
    rows: Vec<(Vec<i8>, f32)>,
    /// Each tick's place in `rows`.
    ticks: Vec<usize>,
}

impl Footage {
    /// An embedding that equals the one before it is a repeated frame. `width` is the query's.
    pub fn new(embeddings: &Floats, width: usize) -> PyResult<Self> {
        let embeddings = owned::<Ix2>("embeddings", embeddings)?;
        require(!embeddings.is_empty(), "there are no embeddings")?;
        require(embeddings.ncols() == width, "the embeddings and the query differ in width")?;
        let (mut rows, mut ticks) = (Vec::new(), Vec::new());
        for (tick, row) in embeddings.outer_iter().enumerate() {
            if tick == 0 || row != embeddings.row(tick - 1) {
                rows.push(quantise(&row.to_vec()));
            }
            ticks.push(rows.len() - 1);
        }
        Ok(Self { rows, ticks })
    }

    pub fn runs(&self) -> [Vec<Frame<'_>>; 1] {
        [frames_of(self.ticks.iter().map(|row| &self.rows[*row]))]
    }
}

/// A time in [`Footage`], in ticks.
pub fn position(time: Time<Wall>) -> f64 {
    time.nanos() as f64 / TICK as f64
}
