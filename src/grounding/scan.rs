//! The scan: every frame's similarity to the query.

use super::Frame;

fn dot(codes: &[i8], query: &[f32]) -> f32 {
    // Separate sums, so that the compiler may use vector instructions.
    const LANES: usize = 16;
    let ((codes, last_codes), (query, last_query)) = (codes.as_chunks::<LANES>(), query.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (codes, query) in codes.iter().zip(query) {
        for lane in 0..LANES {
            sums[lane] += f32::from(codes[lane]) * query[lane];
        }
    }
    sums.iter().sum::<f32>() + last_codes.iter().zip(last_query).map(|(c, q)| f32::from(*c) * q).sum::<f32>()
}

/// Each frame's similarity, averaged with its two neighbours'.
pub fn curve(frames: &[Frame], query: &[f32]) -> Vec<f32> {
    let mut last: Option<(&[i8], f32)> = None;
    let similarity = |frame: &Frame<'_>, last: Option<(&[i8], f32)>| match last {
        Some((codes, similarity)) if std::ptr::eq(codes, frame.codes) => similarity,
        _ => dot(frame.codes, query) * frame.scale,
    };
    let mut raw = Vec::with_capacity(frames.len());
    for frame in frames {
        let value = similarity(frame, last);
        last = Some((frame.codes, value));
        raw.push(value);
    }
    (0..raw.len())
        .map(|i| (raw[i.saturating_sub(1)] + raw[i] + raw[(i + 1).min(raw.len() - 1)]) / 3.0)
        .collect()
}

/// The lowest and the highest value.
pub fn extremes<'a>(values: impl IntoIterator<Item = &'a f32>) -> [f32; 2] {
    values.into_iter().fold([f32::MAX, f32::MIN], |[low, high], value| [low.min(*value), high.max(*value)])
}
