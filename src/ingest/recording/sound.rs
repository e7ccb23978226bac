//! Takes a source's first sound track. Cameras mostly send G.711, which no browser plays, so all sound becomes AAC.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use gstreamer::{self as gst, prelude::*};
use gstreamer_app::{AppSink, AppSinkCallbacks};

use super::tap::{Tap, running_time};
use crate::ingest::source::pipeline::without_comments;

/// Errors from the bin of this name must not stop the video.
pub const BIN: &str = "momentd-sound";

fn is_sound(pad: &gst::Pad) -> bool {
    let caps = pad.current_caps().unwrap_or_else(|| pad.query_caps(None));
    caps.iter().any(|track| track.name().starts_with("audio/") || track.get("media") == Ok("audio"))
}

fn attach(pad: &gst::Pad, pipeline: &gst::Bin, tap: Tap) -> Result<()> {
    let description = without_comments(include_str!("../../../pipelines/sound.gst").lines());
    let bin = gst::parse::bin_from_description_with_name(&description, false, BIN)?;
    let input = bin.by_name("input").and_then(|input| input.static_pad("sink")).context("it has no input")?;
    let ghost = gst::GhostPad::with_target(&input)?;
    bin.add_pad(&ghost)?;
    let on_sample = move |sink: &AppSink| {
        let sample = sink.pull_sample().map_err(|_| gst::FlowError::Flushing)?;
        if let Some((segment, buffer)) = sample.segment().zip(sample.buffer())
            && let (Some(time), Ok(data)) = (running_time(segment, buffer), buffer.map_readable())
        {
            tap.hear(time, &data);
        }
        Ok(gst::FlowSuccess::Ok)
    };
    let sink: AppSink =
        bin.by_name("output").and_then(|sink| sink.downcast().ok()).context("it has no output")?;
    sink.set_callbacks(AppSinkCallbacks::builder().new_sample(on_sample).build());
    pipeline.add(&bin)?;
    bin.sync_state_with_parent()?;
    Ok(pad.link(&ghost).map(drop)?)
}

/// `demuxer` gets a pad for each track when the stream begins.
pub fn listen(demuxer: &gst::Element, tap: &Tap) {
    let (tap, is_taken) = (tap.clone(), AtomicBool::new(false));
    demuxer.connect_pad_added(move |demuxer, pad| {
        if let Some(pipeline) = demuxer.parent().and_downcast::<gst::Bin>()
            && is_sound(pad)
            && !is_taken.swap(true, Ordering::Relaxed)
            && let Err(error) = attach(pad, &pipeline, tap.clone())
        {
            tracing::warn!("sound is not being kept: {error:#}");
        }
    });
}
