//! From the head's outputs to intervals.

use momentd_grounding::{Candidate, Grid, Interval, modes};
use numpy::Ix2;
use pyo3::prelude::*;

use crate::arrays::{Floats, flat, owned, require};
use crate::footage::position;

#[pyclass(module = "momentd_core", frozen, eq, get_all)]
#[derive(Clone, Debug, PartialEq)]
pub struct Mode {
    start: f64,
    end: f64,
    confidence: f64,
}

#[pymethods]
impl Mode {
    #[new]
    fn new(start: f64, end: f64, confidence: f64) -> Self {
        Self { start, end, confidence }
    }

    fn collides(&self, other: &Self) -> bool {
        let interval = |mode: &Self| Interval { start: mode.start, end: mode.end };
        interval(self).collides(interval(other))
    }

    fn __repr__(&self) -> String {
        format!("Mode({:?}, {:?}, {:?})", self.start, self.end, self.confidence)
    }
}

impl From<Candidate> for Mode {
    fn from(Candidate { span, confidence, .. }: Candidate) -> Self {
        Self::new(position(span.start), position(span.end), confidence)
    }
}

/// Reads a sequence of the head's four outputs, for a window of `frames`.
pub fn grid(outputs: &Bound<PyAny>, frames: usize) -> PyResult<Grid> {
    let [logits, offsets, inside, presence] = outputs.extract::<[Floats; 4]>()?.map(|output| flat(&output));
    Ok(Grid::new(logits, offsets, inside, &presence, frames)?)
}

#[pyfunction]
pub fn decode(outputs: &Bound<PyAny>, anchors: Floats, alpha: f64) -> PyResult<Vec<Mode>> {
    let anchors = owned::<Ix2>("anchors", &anchors)?;
    require(anchors.ncols() == 2 && !anchors.is_empty(), "anchors must have the shape (frames, 2)")?;
    let anchors =
        Vec::from_iter(anchors.outer_iter().map(|row| Interval { start: row[0].into(), end: row[1].into() }));
    let found = modes(&grid(outputs, anchors.len())?, &anchors, alpha).into_iter();
    Ok(found.map(|mode| Mode::new(mode.interval.start, mode.interval.end, mode.confidence)).collect())
}
