//! Pictures of a file at chosen times.

use std::path::Path;

use anyhow::Result;

use super::capture::{Capture, Event};
use super::file::PATIENCE;
use super::frame::{Scaler, View};
use super::pipeline;
use super::sampler::coverage;
use crate::config::{Crop, Decoder, Source};
use crate::time::{Stream, Time};

/// The JPEG of the sampled frame at each of `times`, or of the last frame for a time past the end.
pub fn stills(path: &Path, times: &[Time<Stream>]) -> Result<Vec<Vec<u8>>> {
    let source = Source::File { path: path.into(), realtime: false };
    let decoder = pipeline::decoders(&source, Decoder::Software)?[0];
    let view = View { crop: Crop::WHOLE, gate: false, pictures: true };
    let capture = Capture::start(&source, decoder, Scaler::new(|| 1, [view]))?;
    let (mut chosen, mut reached) = (vec![None; times.len()], Time::MIN);
    while times.iter().any(|time| *time >= reached)
        && let Event::Frame(sample, _) = capture.next(PATIENCE)
    {
        for (frame, _) in chosen.iter_mut().zip(times).filter(|(_, time)| **time >= reached) {
            *frame = Some(sample.frames[0].clone());
        }
        reached = coverage(sample.pick.slot).end;
    }
    chosen.into_iter().map(|frame| frame.map_or(Ok(Vec::new()), |frame| frame.jpeg())).collect()
}
