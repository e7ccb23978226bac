//! From embeddings and a query to intervals. Pure maths: the head is passed in as a function.

mod baseline;
mod geometry;
mod modes;
mod scan;
mod search;

use ndarray::Array2;

pub use baseline::baseline;
pub use geometry::{GRID, Interval};
pub use modes::{Grid, modes};
pub use search::{Found, search};

use crate::time::{Span, Wall};

/// The bundle's constants for decoding and searching.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub alpha: f64,
    pub max_frames: usize,
    pub scan_floor: f32,
}

/// One tick of footage. Its embedding is `codes` times `scale`.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub span: Span<Wall>,
    pub codes: &'a [i8],
    pub scale: f32,
}

/// What the head reads at once.
pub struct Window<'a> {
    /// Unit vectors, one row a frame.
    pub embeddings: Array2<f32>,
    /// Each frame's coverage, as a share of the window.
    pub anchors: Vec<Interval>,
    pub query: &'a [f32],
    /// The lowest and highest smoothed similarity in the whole range searched.
    pub context: [f32; 2],
}

/// A moment in one of the runs searched. A run is an unbroken stretch of frames.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    pub run: usize,
    pub span: Span<Wall>,
    pub confidence: f64,
}
