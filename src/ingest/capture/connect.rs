//! Tries the ways of reading a source, until one gives a frame.

use std::time::Duration;

use gstreamer as gst;

use super::Capture;
use crate::config::{Decoder, FrameRate, Source};
use crate::ingest::source::bare;
use crate::ingest::source::network::{Unreached, dial, until};
use crate::ingest::source::pipeline::{Diagnostics, Plan};
use crate::ingest::source::relay::Relay;
use crate::sync::Stop;
use crate::time::{self, Nanos, SECOND, Stream, Time};

const FIRST_RETRY: Nanos = SECOND / 2;
const LONGEST_RETRY: Nanos = 15 * SECOND;
/// A connection that lasted this long starts the back-off afresh.
const STEADY: Nanos = 10 * SECOND;

/// The pause between one connection and the next.
pub struct Retry {
    pause: Nanos,
    tried: Time<Stream>,
}

impl Default for Retry {
    fn default() -> Self {
        Self { pause: FIRST_RETRY, tried: time::uptime() }
    }
}

impl Retry {
    /// Says whether to try again.
    pub fn wait(&mut self, stop: &Stop) -> bool {
        let was_steady = time::uptime() - self.tried > STEADY;
        self.pause = if was_steady { FIRST_RETRY } else { (2 * self.pause).min(LONGEST_RETRY) };
        // The jitter keeps the cameras behind one switch from all calling at once.
        let goes_on = stop.sleep(time::duration(fastrand::i64(self.pause * 3 / 4..=self.pause)));
        self.tried = time::uptime();
        goes_on
    }
}

#[derive(Debug, Default)]
pub struct Failure {
    pub cause: String,
    /// It went silent, with no error.
    pub stalled: bool,
    pub seen: Box<Diagnostics>,
    /// Video was asked for over UDP, as none came over TCP.
    pub tried_udp: bool,
    pub unreached: Option<Unreached>,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self { cause: format!("{error:#}"), ..Self::default() }
    }
}

impl Failure {
    pub fn silence(capture: &Capture, waited: Duration) -> Self {
        let cause = format!("no frame came for {} s", waited.as_secs_f64());
        Self { cause, stalled: true, seen: capture.diagnostics().into(), ..Self::default() }
    }

    pub fn end(capture: &Capture, source: &Source, error: Option<String>) -> Self {
        let seen = capture.diagnostics();
        let cause = match source {
            Source::File { path, .. } if seen.untimed => bare::refusal(path),
            Source::File { path, .. } => format!(
                "{} is not a video that can be decoded: {}",
                path.display(),
                error.as_deref().unwrap_or("it has no frames")
            ),
            _ => error.unwrap_or("the camera ended the stream".into()),
        };
        Self { cause, seen: seen.into(), ..Self::default() }
    }

    pub fn is(&self, kind: gst::ResourceError) -> bool {
        self.seen.error.as_ref().is_some_and(|(error, _)| error.matches(kind))
    }

    /// No data came, so no other decoder would do better.
    pub fn is_the_sources(&self) -> bool {
        !self.seen.flowed && (self.stalled || matches!(self.seen.error, Some((_, true))))
    }

    pub fn is_the_decoders(&self, source: &Source) -> bool {
        match &self.seen.error {
            // A camera is simply called again, but a file would come to the same place.
            _ if self.seen.resized => matches!(source, Source::File { .. }),
            Some((_, from_source)) => self.seen.flowed && !from_source,
            None => self.stalled && self.seen.decoding,
        }
    }
}

/// `read` fails only if its plan gave no frame.
pub fn connect<T>(
    source: &Source,
    mut decoders: &[Decoder],
    frame_rate: Option<FrameRate>,
    stop: &Stop,
    mut read: impl FnMut(&Plan) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let relay = source.remote().map(|(url, login)| Relay::if_needed(url, login, stop)).transpose()?.flatten();
    let mut over_tcp: Option<Failure> = None;
    let mut failure = loop {
        let relay = relay.as_ref().map(|relay| relay.url.clone());
        let failure = match read(&Plan { frame_rate, udp: over_tcp.is_some(), relay, ..decoders[0].into() }) {
            Ok(outcome) => return Ok(outcome),
            Err(failure) => failure,
        };
        let no_transport = failure.seen.video_track.is_some()
            && failure.is_the_sources()
            && !failure.is(gst::ResourceError::NotAuthorized);
        match over_tcp {
            Some(first) if no_transport => {
                break Failure { tried_udp: true, ..if failure.stalled { failure } else { first } };
            }
            // UDP would carry the video of an encrypted connection in the clear.
            None if no_transport && !source.is_encrypted() => over_tcp = Some(failure),
            _ if decoders.len() > 1 && !failure.is_the_sources() => decoders = &decoders[1..],
            _ => break failure,
        }
    };
    // GStreamer has one text for a wrong name, a closed port and a bad certificate. A call of our own tells which.
    if let Some((url, login)) =
        source.remote().filter(|_| failure.is_the_sources() && !failure.seen.described)
    {
        failure.unreached = until(stop, dial(&url, login)).and_then(Result::err);
    }
    Err(failure)
}
