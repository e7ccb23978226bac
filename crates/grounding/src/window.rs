//! What the head reads at once.

use ndarray::Array2;

use super::{Frame, Interval, Settings, scan};

/// The most ticks that are read of those pooled into one frame.
const MOST_POOLED: usize = 9;

pub struct Window<'a> {
    /// Unit vectors, one row a frame.
    pub embeddings: Array2<f32>,
    /// Each frame's coverage, as a share of the window.
    pub anchors: Vec<Interval>,
    pub query: &'a [f32],
    /// The lowest and highest smoothed similarity in the whole range searched.
    pub context: [f32; 2],
}

impl<'a> Window<'a> {
    pub fn new(ticks: &[Frame], query: &'a [f32], context: [f32; 2], settings: Settings) -> Self {
        let (embeddings, anchors) = rows(ticks, settings.max_frames);
        Self { embeddings, anchors, query, context }
    }
}

/// Unit vectors and their anchors. Pools as many ticks into a frame as it takes to have at most `most`.
pub(super) fn rows(ticks: &[Frame], most: usize) -> (Array2<f32>, Vec<Interval>) {
    let (pool, share) = (ticks.len().div_ceil(most), |tick: usize| tick as f64 / ticks.len() as f64);
    let groups = ticks.chunks(pool);
    let (mut embeddings, mut anchors) =
        (Array2::<f32>::zeros((groups.len(), ticks[0].codes.len())), Vec::new());
    for (index, (group, mut row)) in groups.zip(embeddings.rows_mut()).enumerate() {
        scan::add_mean(row.as_slice_mut().expect("a whole row"), group, MOST_POOLED);
        let length = row.dot(&row).sqrt().max(f32::MIN_POSITIVE);
        row /= length;
        anchors.push(Interval { start: share(index * pool), end: share(index * pool + group.len()) });
    }
    (embeddings, anchors)
}
