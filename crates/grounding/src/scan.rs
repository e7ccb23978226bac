//! The scan: every frame's similarity to the query.

use rayon::prelude::*;

use super::dot::dot;
use super::{Frame, Motion};

/// The frames that one core takes at a time.
const SHARE: usize = 8192;
/// A moment's look is the mean of at most this many of its frames.
pub const LOOK_SAMPLES: usize = 32;

/// A vector in whole numbers, ready to be compared with stored embeddings.
pub struct Direction {
    levels: Vec<i16>,
    step: f32,
}

impl Direction {
    pub fn new(vector: &[f32]) -> Self {
        // As many levels as keep the sum within 32 bits.
        let levels = (i32::MAX as usize / 128 / vector.len().max(1)).min(i16::MAX as usize);
        let step = vector.iter().fold(f32::MIN_POSITIVE, |most, x| most.max(x.abs())) / levels as f32;
        Self { levels: vector.iter().map(|x| (x / step).round() as i16).collect(), step }
    }

    /// Its product with the embedding that is `codes` times `scale`.
    pub fn along(&self, codes: &[i8], scale: f32) -> f32 {
        dot(codes, &self.levels) as f32 * self.step * scale
    }
}

/// Each frame's similarity, averaged with its two neighbours'. A repeated frame costs nothing.
pub fn curve(frames: &[Frame], query: &[f32]) -> Vec<f32> {
    let query = Direction::new(query);
    let mut curve = vec![0.0; frames.len()];
    curve.par_chunks_mut(SHARE).zip(frames.par_chunks(SHARE)).for_each(|(mut rest, frames)| {
        for same in frames.chunk_by(Frame::is_repeated_in) {
            let own = rest.split_off_mut(..same.len()).expect("as long as its frames");
            own.fill(query.along(same[0].codes, same[0].scale));
        }
    });
    let mut before = curve.first().copied().unwrap_or_default();
    for index in 0..curve.len() {
        let own = curve[index];
        curve[index] = (before + own + curve.get(index + 1).unwrap_or(&own)) / 3.0;
        before = own;
    }
    curve
}

/// The `curve` of `frames`, raised where they move the way of `motion`.
pub fn with_motion(curve: &[f32], frames: &[Frame], motion: &Motion) -> Vec<f32> {
    let (along, last) = (self::curve(frames, &motion.vector), frames.len() - 1);
    let rise = |tick: usize| -> f32 {
        (1..=motion.reach).map(|by| along[last.min(tick + by)] - along[tick.saturating_sub(by)]).sum()
    };
    curve.iter().enumerate().map(|(tick, own)| own + rise(tick) / motion.reach as f32).collect()
}

/// The lowest and the highest value.
pub fn extremes<'a>(values: impl IntoIterator<Item = &'a f32>) -> [f32; 2] {
    values.into_iter().fold([f32::MAX, f32::MIN], |[low, high], value| [low.min(*value), high.max(*value)])
}

pub fn mean(values: &[f32]) -> Option<f32> {
    (!values.is_empty()).then(|| values.iter().sum::<f32>() / values.len() as f32)
}

/// At most `most` of the indices below `length`, evenly spaced.
pub fn evenly(length: usize, most: usize) -> impl ExactSizeIterator<Item = usize> {
    let count = length.min(most);
    (0..count).map(move |index| (2 * index + 1) * length / (2 * count))
}

/// Adds to `sum` the mean embedding of `frames`, taken from at most `most` of them.
pub fn add_mean(sum: &mut [f32], frames: &[Frame], most: usize) {
    let chosen = evenly(frames.len(), most);
    let share = 1.0 / chosen.len() as f32;
    for Frame { codes, scale, .. } in chosen.map(|index| frames[index]) {
        sum.iter_mut().zip(codes).for_each(|(sum, code)| *sum += f32::from(*code) * (scale * share));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use momentd_time::Span;

    proptest! {
        #![proptest_config(crate::testing::seeded(32))]

        #[test]
        fn the_integer_scan_matches_floating_point(
            rows in prop::collection::vec(prop::collection::vec(any::<i8>(), 768), 3),
            query in prop::collection::vec(-0.1_f32..0.1, 768),
        ) {
            let frames = [0, 1, 1, 2].map(|row| Frame { span: Span::ALWAYS, codes: &rows[row], scale: 1e-3 });
            let exact = frames.map(|f| f.codes.iter().zip(&query).map(|(c, q)| f32::from(*c) * q * 1e-3).sum::<f32>());
            for (index, got) in curve(&frames, &query).into_iter().enumerate() {
                let wanted = (exact[index.saturating_sub(1)] + exact[index] + exact[(index + 1).min(3)]) / 3.0;
                prop_assert!((got - wanted).abs() < 2e-5);
            }
        }
    }
}
