//! Spaces an RTSP camera's frames as the camera's own clock did.
//!
//! GStreamer's jitter buffer times each frame by its arrival too. That takes B-frames, which arrive out of order, for
//! network jitter, and moves them by whole frames. With that turned off, it drops the frames of a camera whose clock
//! steps back.

use std::sync::Mutex;

use anyhow::{Context, Result};
use gstreamer::{self as gst, prelude::*};

use crate::ingest::recording::nanos;
use crate::sync::lock;
use crate::time::{Nanos, SECOND};

/// Every video codec's (RFC 3551).
const CLOCK_RATE: Nanos = 90_000;
/// If the camera's clock and the jitter buffer differ by more, the camera's has stepped.
const LONGEST_DIFFERENCE: Nanos = SECOND;
/// Otherwise the two are drawn together by one part in this many, so that sound stays with the picture.
const SLEW: Nanos = 1000;

/// The last packet's RTP timestamp, and the time that it got.
#[derive(Default)]
struct Spacing(Option<(u32, Nanos)>);

impl Spacing {
    fn time(&mut self, stamp: u32, buffered: Nanos) -> Nanos {
        let by_camera = self.0.map(|(before, then)| {
            let step = Nanos::from(stamp.wrapping_sub(before) as i32) * SECOND / CLOCK_RATE;
            let most = step.abs() / SLEW;
            then + step + (buffered - then - step).clamp(-most, most)
        });
        let time = by_camera
            .filter(|time| *time >= 0 && (time - buffered).abs() <= LONGEST_DIFFERENCE)
            .unwrap_or(buffered);
        self.0 = Some((stamp, time));
        time
    }
}

/// `decodebin` is given RTP packets of video.
pub fn space_as_filmed(decodebin: &gst::Element) -> Result<()> {
    let spacing = Mutex::new(Spacing::default());
    decodebin.static_pad("sink").context("decodebin has no input")?.add_probe(
        gst::PadProbeType::BUFFER,
        move |_, info| {
            let mut stamp = [0; 4];
            if let Some(packet) = info.buffer_mut()
                && let Some(buffered) = nanos(packet.pts())
                && packet.copy_to_slice(4, &mut stamp).is_ok()
            {
                let time = lock(&spacing).time(u32::from_be_bytes(stamp), buffered);
                packet.make_mut().set_pts(gst::ClockTime::from_nseconds(time.unsigned_abs()));
            }
            gst::PadProbeReturn::Ok
        },
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn b_frames_keep_their_spacing_over_a_wrap_and_a_step_is_not_followed() {
        let (mut spacing, hundredth) = (Spacing::default(), SECOND / 100);
        let frames =
            [(0, 17), (3, 46), (1, 26), (2, 36), (6, 72), (4, 50), (5, 58), (36_000, 91), (36_001, 99)];
        let stamp = |frame: u32| (frame * 9000).wrapping_sub(20_000);
        let times = frames.map(|(frame, buffered)| {
            (spacing.time(stamp(frame), buffered * hundredth) + hundredth / 2) / hundredth
        });
        assert_eq!(times, [17, 47, 27, 37, 77, 57, 67, 91, 101]);
    }
}
