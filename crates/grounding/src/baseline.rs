//! The threshold baseline that `momentd eval` compares the head with.

use super::modes::sigmoid;
use super::{Candidate, Found, Frame, scan};
use momentd_time::Span;

/// A moment lasts while the similarity stays this far up its range.
pub const BASELINE_LEVEL: f32 = 0.4;
/// A moment that peaks at this similarity has a confidence of one half.
pub const BASELINE_PEAK: f32 = 0.09;

/// Every stretch above the level, the highest peak first.
pub fn baseline(runs: &[Vec<Frame>], query: &[f32]) -> Found {
    let curves: Vec<Vec<f32>> = runs.iter().map(|frames| scan::curve(frames, query)).collect();
    let [low, high] = scan::extremes(curves.iter().flatten());
    let above = |value: &f32| *value >= low + BASELINE_LEVEL * (high - low);
    let mut candidates = Vec::new();
    for (run, (frames, curve)) in runs.iter().zip(&curves).enumerate() {
        let mut first = 0;
        for stretch in curve.chunk_by(|a, b| above(a) == above(b)) {
            if above(&stretch[0]) {
                let span =
                    Span { start: frames[first].span.start, end: frames[first + stretch.len() - 1].span.end };
                candidates.push(Candidate {
                    run,
                    span,
                    confidence: sigmoid(100.0 * (scan::extremes(stretch)[1] - BASELINE_PEAK)),
                });
            }
            first += stretch.len();
        }
    }
    candidates.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
    Found { candidates, cut_short: false, outshone: Vec::new(), curves }
}
