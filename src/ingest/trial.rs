//! Reads a source without storing it, to see that it works and how fast.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::capture::{Capture, Event};
use super::file::{PATIENCE, check_readable};
use super::frame::{Scaler, View};
use super::pipeline;
use crate::config::{Crop, Decoder, Source};

/// `false` at the end of the stream.
fn next(capture: &Capture, patience: Duration) -> Result<bool> {
    match capture.next(patience) {
        Event::Frame(..) => Ok(true),
        Event::Quiet => bail!("no frame came for {} s", patience.as_secs()),
        Event::Ended(ending) => ending.error.map_or(Ok(false), |error| Err(anyhow!(error))),
    }
}

fn open(source: &Source, decoder: Decoder) -> Result<Capture> {
    Capture::start(
        source,
        decoder,
        Scaler::new(|| 224, [View { crop: Crop::WHOLE, gate: true, pictures: true, subjects: true }]),
    )
}

/// The decoder that gave it.
pub fn first_frame(source: &Source, wanted: Decoder, patience: Duration) -> Result<Decoder> {
    if let Source::File { path, .. } = source {
        check_readable(path)?;
    }
    let mut failure = anyhow!("it ended before its first frame");
    for decoder in pipeline::decoders(source, wanted)? {
        match open(source, decoder).and_then(|capture| next(&capture, patience)) {
            Ok(true) => return Ok(decoder),
            Ok(false) => {}
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// Decodes, samples, gates and tracks a file at full speed.
pub fn decode_all(path: &Path, decoder: Decoder) -> Result<()> {
    let capture = open(&Source::File { path: path.into(), realtime: false }, decoder)?;
    while next(&capture, PATIENCE)? {}
    Ok(())
}
