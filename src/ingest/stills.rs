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
pub fn stills(path: &Path, crop: Crop, times: &[Time<Stream>]) -> Result<Vec<Vec<u8>>> {
    let source = Source::File { path: path.into(), realtime: false };
    let decoder = pipeline::decoders(&source, Decoder::Software)?[0];
    let capture =
        Capture::start(&source, decoder, Scaler::new(|| 1, [View { crop, gate: false, pictures: true }]))?;
    let mut order = Vec::from_iter(0..times.len());
    order.sort_by_key(|index| times[*index]);
    let (mut jpegs, mut shown) = (vec![Vec::new(); times.len()], None);
    let next = || if let Event::Frame(sample, _) = capture.next(PATIENCE) { Some(sample) } else { None };
    let mut samples = std::iter::from_fn(next).peekable();
    for index in order {
        while let Some(sample) =
            samples.next_if(|sample| shown.is_none() || coverage(sample.pick.slot).start <= times[index])
        {
            shown = Some(sample);
        }
        jpegs[index] = shown.as_ref().map_or(Ok(Vec::new()), |sample| sample.frames[0].jpeg())?;
    }
    Ok(jpegs)
}
