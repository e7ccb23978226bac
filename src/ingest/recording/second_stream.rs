//! Reads a camera's second stream, which is kept and not indexed.

use std::time::Duration;

use anyhow::Result;

use super::Tap;
use crate::archive::SharedStatus;
use crate::config::{Camera, Decoder, Source};
use crate::ingest::capture::connect::{Failure, Retry, connect};
use crate::ingest::capture::{Capture, Event, advice};
use crate::ingest::frames::Scaler;
use crate::ingest::source::pipeline::Plan;
use crate::name::Name;
use crate::sync::Stop;
use crate::time;

pub struct SecondStream<'a> {
    pub name: &'a Name,
    pub camera: &'a Camera,
    pub source: &'a Source,
    pub tap: &'a Tap,
    pub status: &'a SharedStatus,
    pub stop: &'a Stop,
}

impl SecondStream<'_> {
    /// `None` if it is told to stop. `reported` is the failure that the status shows.
    fn read(&self, plan: &Plan, reported: &mut Option<String>) -> Result<Option<Failure>> {
        let plan = Plan { tap: Some(self.tap.clone()), decodes: false, ..plan.clone() };
        let (mut frames, mut heard, mut timeout) =
            (self.tap.frames(), time::uptime(), self.camera.first_frame_timeout);
        let capture = Capture::start(self.source, plan, Scaler::new(|| 0, []))?;
        while !self.stop.requested() {
            if let Event::Ended(ending) = capture.next(Duration::from_millis(200)) {
                return Ok(Some(Failure::end(&capture, self.source, ending.error)));
            } else if self.tap.frames() > frames {
                (frames, heard, timeout) = (self.tap.frames(), time::uptime(), self.camera.stall_timeout);
                if let Some(over) = reported.take() {
                    self.status.update(|status| _ = status.video_error.take_if(|shown| *shown == over));
                }
            } else if time::uptime() - heard > timeout {
                return Ok(Some(Failure::silence(&capture, time::duration(timeout))));
            }
        }
        Ok(None)
    }

    /// Reconnects until it is told to stop.
    pub fn run(&self) {
        let (mut retry, mut reported) = (Retry::default(), None);
        loop {
            let outcome = connect(self.source, &[Decoder::Software], None, self.stop, |plan| {
                let frames = self.tap.frames();
                match self.read(plan, &mut reported)? {
                    Some(failure) if self.tap.frames() == frames => Err(failure),
                    ending => Ok(ending),
                }
            });
            let Some(failure) = outcome.unwrap_or_else(Some) else { return };
            let error = format!("its video_source fails: {}", advice::explain(self.source, &failure));
            if reported.replace(error.clone()).as_ref() != Some(&error) {
                tracing::warn!(camera = %self.name, "{error}");
            }
            self.status.update(|status| status.video_error = Some(error));
            if !retry.wait(self.stop) {
                return;
            }
        }
    }
}
