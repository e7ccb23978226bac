//! Reads a source without storing it, to see that it works and how fast.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::advice;
use super::connect::{Failure, connect};
use super::{Capture, Event};
use crate::config::{Camera, Crop, Decoder, FrameRate, Source};
use crate::ingest::file::{PATIENCE, check_readable};
use crate::ingest::frames::{Scaler, View};
use crate::ingest::source::decoders;
use crate::ingest::source::pipeline::Plan;
use crate::sync::Stop;
use crate::time;

fn open(source: &Source, plan: Plan) -> Result<Capture> {
    Capture::start(
        source,
        plan,
        Scaler::new(|| 224, [View { crop: Crop::WHOLE, gate: true, pictures: true, subjects: true }]),
    )
}

fn first(
    source: &Source,
    wanted: Decoder,
    frame_rate: Option<FrameRate>,
    patience: Duration,
) -> Result<Decoder> {
    if let Source::File { path, .. } = source {
        check_readable(path)?;
    }
    let outcome = connect(source, &decoders::to_try(source, wanted)?, frame_rate, &Stop::default(), |plan| {
        let capture = open(source, plan.clone())?;
        match capture.next(patience) {
            Event::Frame(..) => Ok(decoders::used(&capture.diagnostics())),
            Event::Quiet => Err(Failure::silence(&capture, patience)),
            Event::Ended(ending) => Err(Failure::end(&capture, source, ending.error)),
        }
    });
    outcome.map_err(|failure| anyhow!(advice::explain(source, &failure)))
}

/// The decoder that gave it.
pub fn first_frame(source: &Source, wanted: Decoder, patience: Duration) -> Result<Decoder> {
    first(source, wanted, None, patience)
}

/// As [`first_frame`], with all of a camera's settings.
pub fn try_camera(camera: &Camera) -> Result<Decoder> {
    first(&camera.source, camera.decoder, camera.frame_rate, time::duration(camera.first_frame_timeout))
}

/// Decodes, samples, gates and tracks a file at full speed.
pub fn decode_all(path: &Path, decoder: Decoder) -> Result<()> {
    let capture = open(&Source::File { path: path.into(), realtime: false }, decoder.into())?;
    loop {
        match capture.next(PATIENCE) {
            Event::Frame(..) => {}
            Event::Quiet => bail!("no frame came for {} s", PATIENCE.as_secs()),
            Event::Ended(ending) => return ending.error.map_or(Ok(()), |error| Err(anyhow!(error))),
        }
    }
}
