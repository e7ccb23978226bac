//! Picks two frames a second, by timestamp.
//!
//! Slot k is the instant k ticks after the stream's first frame. Its frame covers the half tick either side.

use std::ops::Range;

use crate::time::{Nanos, SECOND, Span, Stream, TICK, Time};

/// Timestamps are rounded, so a frame this near to its slot counts as on it.
const ROUNDING: Nanos = SECOND / 1000;
/// A frame with no duration of its own stands for the scene this long, which suits a 1 FPS camera.
const STANDS_FOR: Nanos = SECOND * 6 / 5;
/// No frame stands for longer, whatever its duration says: recorders stretch a frame over a dropout.
const LONGEST_FRAME: Nanos = 10 * SECOND;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pick {
    /// Slots since the last pick during which the previous frame was still showing. Any others had no frames.
    pub repeated: Range<i64>,
    pub slot: i64,
}

/// The time that a slot covers, from the stream's first frame.
pub fn coverage(slot: i64) -> Span<Stream> {
    let middle = Time::at(slot.saturating_mul(TICK));
    Span { start: (middle - TICK / 2).max(Time::ZERO), end: middle + TICK / 2 }
}

#[derive(Default)]
pub struct Sampler {
    next: i64,
    /// The last frame's time and duration, whether or not it was picked.
    last: (Nanos, Nanos),
}

impl Sampler {
    /// Whether to keep the frame at `time`, which must not go back.
    pub fn offer(&mut self, time: Nanos, duration: Option<Nanos>) -> Option<Pick> {
        let (due, duration) = (self.next.saturating_mul(TICK), duration.unwrap_or(0).min(LONGEST_FRAME));
        let (last_time, last_duration) = std::mem::replace(&mut self.last, (time, duration));
        // A long frame is the one on screen at the slot; waiting for the next would miss it altogether.
        let showing = duration >= TICK / 2 && time.saturating_add(duration) > due + ROUNDING;
        if time < due - ROUNDING && !showing {
            return None;
        }
        let slot = self.next.max(time.saturating_add(TICK / 2) / TICK);
        let unbroken = time - last_time <= STANDS_FOR.max(last_duration + TICK / 2);
        let repeated = self.next..if unbroken { slot } else { self.next };
        self.next = slot + 1;
        Some(Pick { repeated, slot })
    }

    /// At the end of a file: the slots that its last frame still covers, and the time at which that frame ends.
    pub fn finish(&self) -> (Range<i64>, Nanos) {
        let end = self.last.0.saturating_add(self.last.1);
        (self.next..self.next.max(end.saturating_add(TICK - ROUNDING) / TICK), end)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn picks(frames: impl IntoIterator<Item = (Nanos, Option<Nanos>)>) -> Vec<(Nanos, Pick)> {
        let mut sampler = Sampler::default();
        frames
            .into_iter()
            .filter_map(|(time, duration)| Some((time, sampler.offer(time, duration)?)))
            .collect()
    }

    #[test]
    fn a_dropout_is_not_passed_off_as_a_still_scene() {
        assert_eq!(picks([(0, None), (5 * SECOND, None)])[1].1, Pick { repeated: 1..1, slot: 10 });
        assert_eq!(
            picks([(0, Some(60 * SECOND)), (60 * SECOND, None)])[1].1,
            Pick { repeated: 1..1, slot: 120 }
        );
    }

    #[test]
    fn a_long_frame_is_kept_and_repeated() {
        let (brief, long) = (SECOND / 10, 49 * SECOND / 10);
        let picks = picks([(0, Some(brief)), (brief, Some(long)), (5 * SECOND, Some(brief))]);
        assert_eq!(
            picks[1..],
            [(brief, Pick { repeated: 1..1, slot: 1 }), (5 * SECOND, Pick { repeated: 2..10, slot: 10 })]
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn any_steady_rate_fills_every_slot_once(rate in 1.0_f64..120.0, durations: bool) {
            let step = (SECOND as f64 / rate) as Nanos;
            let picks = picks((0..=20 * SECOND / step).map(|frame| (frame * step, durations.then_some(step))));
            let slots: Vec<i64> = picks.iter().flat_map(|(_, pick)| pick.repeated.clone().chain([pick.slot])).collect();
            prop_assert!(slots.len() >= 38);
            prop_assert_eq!(&slots, &(0..slots.len() as i64).collect::<Vec<_>>());
            for (time, pick) in picks {
                prop_assert!((time - pick.slot * TICK).abs() <= TICK);
            }
        }
    }
}
