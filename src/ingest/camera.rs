//! One camera's thread: connects, records, and reconnects until told to stop.

use std::time::Duration;

use anyhow::Result;

use super::capture::{Capture, Event, Sample};
use super::connect::{Failure, connect};
use super::file::{FileJob, check_readable, fingerprint, index_file, reading};
use super::indexer::{Indexer, Input};
use super::pipeline::Plan;
use super::sampler::coverage;
use super::subjects::{Followed, Origin};
use super::{advice, decoders};
use crate::archive::{CameraState, Reason, SharedStatus, Timebase, Writer};
use crate::config::{Camera, Decoder, Source};
use crate::name::Name;
use crate::sync::Stop;
use crate::time::{self, BootTime, Nanos, SECOND, Stream, Time};

const FIRST_RETRY: Nanos = SECOND / 2;
const LONGEST_RETRY: Nanos = 15 * SECOND;
/// A connection that lasted this long starts the back-off afresh.
const STEADY: Nanos = 10 * SECOND;
/// With more frames than this waiting, changed ones go unexamined until the camera has caught up.
const LONGEST_BACKLOG: usize = 6;
/// With `auto`, the hardware decoder is given up once it has failed a camera this often with no long run between.
const HARDWARE_FAULTS: u32 = 2;
const LONG_RUN: Nanos = 3600 * SECOND;

/// Why a stream is no longer being read.
enum Outcome {
    Stopped,
    Finished,
    Failed(Failure),
}

struct Recorder<'a> {
    name: &'a Name,
    camera: &'a Camera,
    status: SharedStatus,
    /// The whole picture's, then each zone's.
    indexers: Vec<Indexer>,
    boot: u32,
    stop: &'a Stop,
    /// When the stream that is being read began.
    began: Time<Stream>,
    hardware_faults: u32,
}

/// Takes every step, so that one view's fault does not cost the others their footage, and gives the first error.
fn all(steps: impl Iterator<Item = Result<()>>) -> Result<()> {
    Vec::from_iter(steps).into_iter().collect()
}

/// Records until the source is finished or `stop` is requested.
pub fn record(name: &Name, camera: &Camera, indexers: Vec<Indexer>, boot: u32, stop: &Stop) {
    let status = indexers[0].status.clone();
    let mut recorder =
        Recorder { name, camera, status, indexers, boot, stop, began: Time::ZERO, hardware_faults: 0 };
    recorder.run();
    if let Err(error) = recorder.each(Writer::seal) {
        tracing::error!(camera = %name, "{error:#}");
    }
}

impl Recorder<'_> {
    fn run(&mut self) {
        let mut retry = FIRST_RETRY;
        loop {
            let started = time::uptime();
            let failure = match self.attempt().unwrap_or_else(|error| Outcome::Failed(error.into())) {
                Outcome::Stopped => return,
                Outcome::Finished => return self.enter(CameraState::Finished, None),
                Outcome::Failed(failure) => failure,
            };
            self.report(&failure);
            self.interrupt(if failure.stalled { Reason::Stalled } else { Reason::CameraDown });
            retry =
                if time::uptime() - started > STEADY { FIRST_RETRY } else { (2 * retry).min(LONGEST_RETRY) };
            // The jitter keeps the cameras behind one switch from all calling at once.
            if !self.stop.sleep(time::duration(fastrand::i64(retry * 3 / 4..=retry))) {
                return;
            }
            self.status.update(|status| status.reconnects += 1);
        }
    }

    fn each(&mut self, step: impl Fn(&mut Writer) -> Result<()>) -> Result<()> {
        all(self.indexers.iter_mut().map(|indexer| {
            // Even while no frames come, so that the old encoder's segment closes and can be indexed again.
            indexer.follow_encoder();
            step(&mut indexer.writer)
        }))
    }

    fn interrupt(&mut self, reason: Reason) {
        self.indexers.iter_mut().for_each(|indexer| indexer.writer.interrupt(reason));
    }

    /// Logs only changes, so that a camera which is down for days does not fill the journal.
    fn enter(&self, state: CameraState, error: Option<String>) {
        if self.status.enter(state, error.clone()) {
            match error {
                Some(error) => tracing::warn!(camera = %self.name, "{error}"),
                None => tracing::info!(camera = %self.name, "{}", format!("{state:?}").to_lowercase()),
            }
        }
    }

    fn attempt(&mut self) -> Result<Outcome> {
        let (source, decoder) = (&self.camera.source, self.camera.decoder);
        match source {
            Source::File { path, realtime: false } => {
                let placed = BootTime { boot: self.boot, uptime: time::uptime() };
                let status = self.status.clone();
                let progress = |done, length: Option<Nanos>| {
                    status.update(|status| status.remaining = length.unwrap_or(done) - done)
                };
                let mut job = FileJob {
                    path,
                    sha256: &reading(path, &fingerprint(path)?, self.camera.frame_rate)?,
                    decoder,
                    placed,
                    stop: self.stop,
                    progress: &progress,
                };
                for indexer in &mut self.indexers {
                    index_file(indexer, &job, self.camera.frame_rate)?;
                    // Zones are dated as the whole picture is, whichever run indexed that.
                    let newest = indexer.writer.ring().segments().pop();
                    job.placed = newest.and_then(|segment| segment.recorded()).unwrap_or(job.placed);
                }
                return Ok(if self.stop.requested() { Outcome::Stopped } else { Outcome::Finished });
            }
            Source::File { path, .. } => check_readable(path)?,
            _ => {}
        }
        let mut decoders = decoders::to_try(source, decoder)?;
        if decoders.len() > 1 && self.hardware_faults >= HARDWARE_FAULTS {
            decoders.remove(0);
        }
        let (frame_rate, stop, has_choice) = (self.camera.frame_rate, self.stop, decoders.len() > 1);
        let outcome = connect(source, &decoders, frame_rate, stop, |plan| {
            let (frames, started) = (self.status.get().counts.frames, time::uptime());
            let outcome = self.stream(plan)?;
            let gave_frames = self.status.get().counts.frames > frames;
            if has_choice && plan.decoder == Decoder::Nvidia {
                self.judge_hardware(&outcome, time::uptime() - started);
            }
            match outcome {
                Outcome::Failed(failure) if !gave_frames => Err(failure),
                outcome => Ok(outcome),
            }
        });
        Ok(outcome.unwrap_or_else(Outcome::Failed))
    }

    fn judge_hardware(&mut self, outcome: &Outcome, lasted: Nanos) {
        if lasted > LONG_RUN {
            self.hardware_faults = 0;
        }
        if matches!(outcome, Outcome::Failed(failure) if failure.is_the_decoders(&self.camera.source)) {
            self.hardware_faults += 1;
            if self.hardware_faults == HARDWARE_FAULTS {
                tracing::warn!(camera = %self.name, "the hardware decoder keeps failing, so the CPU decodes from now on");
            }
        }
    }

    fn report(&self, failure: &Failure) {
        let state = if failure.stalled { CameraState::Stalled } else { CameraState::Error };
        self.enter(state, Some(advice::explain(&self.camera.source, failure)));
    }

    fn stream(&mut self, plan: &Plan) -> Result<Outcome> {
        let capture = Capture::start(&self.camera.source, plan.clone(), Indexer::scaler(&self.indexers))?;
        let outcome = self.read(&capture);
        // Before the pipeline is torn down, which a dead camera can hold up.
        if let Ok(Outcome::Failed(failure)) = &outcome {
            let state = self.status.get().state;
            if state == CameraState::Streaming || (failure.stalled && state == CameraState::Connecting) {
                self.report(failure);
            }
        }
        // A daemon that stops has only seconds to close its files.
        let portraits = if self.stop.requested() { 2 } else { usize::MAX };
        if let Err(error) = self.note(capture.last_of_subjects(), portraits) {
            tracing::warn!(camera = %self.name, "{error:#}");
        }
        match outcome {
            Ok(Outcome::Stopped) => self.each(Writer::seal)?,
            _ => self.each(|writer| writer.rest(time::uptime()))?,
        }
        outcome
    }

    fn read(&mut self, capture: &Capture) -> Result<Outcome> {
        let (mut heard, mut next_slot) = (time::uptime(), None);
        while !self.stop.requested() {
            match capture.next(Duration::from_millis(200)) {
                Event::Frame(sample, waiting) => {
                    if next_slot.replace(sample.pick.slot + 1).is_none() {
                        self.status.update(|status| status.decoder = Some(decoders::used(&capture.seen())));
                    } else if sample.after_overflow {
                        self.interrupt(Reason::Overload);
                    }
                    // A full disk or a failed frame is no reason to hang up on the camera.
                    match self.add(sample, waiting) {
                        Ok(()) => self.enter(CameraState::Streaming, None),
                        Err(error) => self.enter(CameraState::Error, Some(format!("{error:#}"))),
                    }
                    heard = time::uptime();
                }
                Event::Quiet => {
                    self.each(Writer::sync_if_due)?;
                    let timeout = if next_slot.is_some() {
                        self.camera.stall_timeout
                    } else {
                        self.camera.first_frame_timeout
                    };
                    if time::uptime() - heard > timeout {
                        return Ok(Outcome::Failed(Failure::silence(capture, time::duration(timeout))));
                    }
                }
                Event::Ended(ending) => {
                    let played = next_slot.is_some() && matches!(self.camera.source, Source::File { .. });
                    return Ok(match ending.error {
                        None if played => Outcome::Finished,
                        error => Outcome::Failed(Failure::end(capture, &self.camera.source, error)),
                    });
                }
            }
        }
        Ok(Outcome::Stopped)
    }

    fn timebase(&self) -> Timebase {
        let is_file = matches!(self.camera.source, Source::File { .. });
        Timebase::Boot { boot: self.boot, file_start_ns: is_file.then_some(self.began) }
    }

    fn note(&mut self, followed: Followed, portraits: usize) -> Result<()> {
        let origin = Origin { timebase: &self.timebase(), began: self.began };
        self.indexers[0].note(&origin, followed, portraits)
    }

    /// `waiting` frames have come since this one.
    fn add(&mut self, sample: Sample, waiting: usize) -> Result<()> {
        let Sample { frames, followed, pick, began, after_overflow } = sample;
        self.began = began;
        let (timebase, late) = (self.timebase(), waiting > LONGEST_BACKLOG);
        let add = |indexer: &mut Indexer, frame| {
            // After an overflow, the frame that these slots showed is one of those dropped.
            for slot in pick.repeated.clone().filter(|_| !after_overflow) {
                indexer.add(&timebase, coverage(slot).placed(began), Input::SameFrame, false)?;
            }
            if pick.repeated.end < pick.slot {
                indexer.writer.interrupt(Reason::NoFrames);
            }
            let input = if late { Input::LateFrame(frame) } else { Input::Frame(frame) };
            indexer.add(&timebase, coverage(pick.slot).placed(began), input, false)
        };
        let added = all(self.indexers.iter_mut().zip(frames).map(|(indexer, frame)| add(indexer, frame)));
        // Portraits can wait and frames cannot, so a burst of them is spread over the ticks that follow.
        added.and(self.note(followed, if waiting == 0 { 2 } else { usize::from(!late) }))
    }
}
