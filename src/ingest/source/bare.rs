//! Times the frames of a file that is a bare stream: H.264, H.265 or MJPEG with no container.
//!
//! Such a file has no timestamps. Unless it states its frame rate, GStreamer's decoders assume 25 FPS.

use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use gstreamer::{self as gst, prelude::*};

use super::decoders::is_decoder;
use super::pipeline::SharedDiagnostics;
use crate::config::FrameRate;
use crate::sync::lock;

const JPEG: &str = "image/jpeg";
const NEVER_STATE_A_RATE: [&str; 2] = [JPEG, "multipart/x-mixed-replace"];
const MAY_STATE_A_RATE: [&str; 5] =
    ["video/x-h263", "video/x-h264", "video/x-h265", "video/x-h266", "video/x-av1"];

#[derive(Default)]
struct Stream {
    format: String,
    frames: u64,
}

pub fn refusal(path: &Path) -> String {
    format!(
        "{} has no timestamps and no frame rate, so its times are not known: give the rate at which it was \
         recorded, with --frame-rate N, or `frame_rate` for a camera",
        path.display()
    )
}

/// Whether the parser found a frame rate to pass to the decoder.
fn states_a_rate(decodebin: &gst::Bin) -> bool {
    let decoders =
        decodebin.children().into_iter().filter(|child| child.factory().is_some_and(|it| is_decoder(&it)));
    decoders
        .filter_map(|decoder| decoder.static_pad("sink")?.current_caps()?.structure(0)?.get("framerate").ok())
        .any(|rate: gst::Fraction| rate.numer() > 0)
}

/// Stamps a bare stream's frames at `rate`, before they reach `sampler`. With no rate from anywhere, it fails.
pub fn time(
    decodebin: &gst::Element,
    sampler: &gst::Element,
    rate: Option<FrameRate>,
    realtime: bool,
    diagnostics: &SharedDiagnostics,
) -> Result<()> {
    let decodebin = decodebin.downcast_ref::<gst::Bin>().context("decodebin is no bin")?;
    let stream = Arc::new(Mutex::new(Stream::default()));
    let found = stream.clone();
    decodebin.by_name("typefind").context("decodebin has no typefind")?.connect(
        "have-type",
        false,
        move |values| {
            lock(&found).format = values[2].get::<gst::Caps>().ok()?.structure(0)?.name().to_string();
            None
        },
    );
    let (decodebin, diagnostics) = (decodebin.downgrade(), diagnostics.clone());
    let input = sampler.static_pad("sink").context("the sampler has no input")?;
    input.add_probe(gst::PadProbeType::BUFFER, move |_, info| {
        let mut stream = lock(&stream);
        let may_state = MAY_STATE_A_RATE.contains(&stream.format.as_str());
        let is_bare = may_state || NEVER_STATE_A_RATE.contains(&stream.format.as_str());
        let (true, Some(decodebin), Some(buffer)) = (is_bare, decodebin.upgrade(), info.buffer_mut()) else {
            return gst::PadProbeReturn::Remove;
        };
        lock(&diagnostics).bare = true;
        let number = stream.frames;
        stream.frames += 1;
        match rate {
            Some(FrameRate(frame)) => {
                let (buffer, frame) = (buffer.make_mut(), gst::ClockTime::from_nseconds(frame as u64));
                buffer.set_pts(frame * number);
                buffer.set_dts(None);
                buffer.set_duration(frame);
            }
            None if may_state && states_a_rate(&decodebin) => return gst::PadProbeReturn::Remove,
            // One JPEG is a still picture, which needs no time.
            None if stream.format == JPEG && number == 0 && !realtime => {}
            None => {
                lock(&diagnostics).untimed = true;
                gst::element_error!(decodebin, gst::StreamError::Format, ("it has no frame rate"));
                return gst::PadProbeReturn::Handled;
            }
        }
        gst::PadProbeReturn::Ok
    });
    Ok(())
}
