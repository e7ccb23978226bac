//! Keeps a camera's own compressed video. A frame passes through these, in order:
//!
//! 1. A `tap` copies it on its way to the decoder, and hands it to the recording's thread.
//! 2. The `parser` puts it in the form that MP4 has.
//! 3. The `placer` gives it the time that the index gives the same frame.
//! 4. The `keeper` has it written, if it is near activity or all is kept.

mod keeper;
mod parser;
mod placer;
pub mod second_stream;
pub mod sound;
mod tap;

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;

pub use tap::{Tap, nanos};

use crate::archive::{ChunkLimits, Packet, Quota, SharedStatus, Timebase, VideoWriter, Writer};
use crate::config::{Camera, Config, VideoMode};
use crate::time::{Stream, Time};
use keeper::{Keeper, Verdict};
use parser::Parser;
use placer::Placer;
use tap::Message;

/// About half a minute of a camera, in case the disk stalls.
const QUEUE: usize = 2048;
const REST_EVERY: Duration = Duration::from_millis(250);

/// What is to be kept of one camera, and where.
#[derive(Clone)]
pub struct VideoSettings {
    pub mode: VideoMode,
    pub sound: bool,
    pub limits: ChunkLimits,
    pub other_disk: Option<PathBuf>,
    pub quota: Quota,
}

impl VideoSettings {
    /// `None` if the camera keeps no video. One that is not in the settings has the defaults.
    pub fn of(config: &Config, camera: Option<&Camera>) -> Option<Self> {
        let (mode, retention) = (config.video_mode(camera), config.retention(camera));
        let share = config.retention(None).max_bytes / config.cameras.len().max(1) as u64;
        (mode != VideoMode::None).then(|| Self {
            mode,
            sound: camera.is_some_and(|camera| camera.sound),
            limits: ChunkLimits::new(retention, share.min(retention.max_bytes)),
            other_disk: config.pictures_dir.clone(),
            quota: Quota::new(u64::MAX),
        })
    }
}

/// When it is dropped, it writes what is left and closes its chunk.
pub struct Recording {
    pub tap: Tap,
    thread: Option<JoinHandle<()>>,
}

impl Recording {
    /// It goes into the ring of `ticks`. Frames before `from` are left out, as an earlier run dealt with them.
    pub fn start(
        ticks: &Writer,
        timebase: &Timebase,
        settings: &VideoSettings,
        from: Time<Stream>,
        status: SharedStatus,
    ) -> Result<Self> {
        let VideoSettings { mode, sound, limits, other_disk, quota } = settings.clone();
        let writer =
            VideoWriter::new(ticks.ring().clone(), timebase.clone(), limits).on(other_disk).within(quota);
        let (sender, messages) = mpsc::sync_channel(QUEUE);
        let (keeper, camera) = (Keeper::new(mode), ticks.camera().to_owned());
        let work = move || {
            let (parser, placer) = Default::default();
            Recorder { parser, placer, keeper, writer, from, status, camera, is_failing: false }
                .run(&messages)
        };
        let tap = Tap::new(sender, sound)?;
        Ok(Self { tap, thread: Some(thread::Builder::new().name("video".into()).spawn(work)?) })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.tap.send_patiently(Message::Stop);
        self.thread.take().map(JoinHandle::join);
    }
}

struct Recorder {
    parser: Parser,
    placer: Placer,
    keeper: Keeper,
    writer: VideoWriter,
    from: Time<Stream>,
    status: SharedStatus,
    camera: String,
    is_failing: bool,
}

impl Recorder {
    fn run(mut self, messages: &Receiver<Message>) {
        loop {
            match messages.recv_timeout(REST_EVERY) {
                Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => break,
                Ok(message) => self.take(message),
                Err(RecvTimeoutError::Timeout) => {}
            }
            self.writer.rest().unwrap_or_else(|error| self.fail(&error));
        }
        self.end_stream();
        self.writer.seal().unwrap_or_else(|error| self.fail(&error));
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Frame(frame) => match self.parser.parse(&frame) {
                Ok(parsed) => parsed.into_iter().for_each(|parsed| self.placer.add(&frame, parsed)),
                Err(error) => self.fail(&error),
            },
            Message::Shown(shown) => self.placer.show(shown),
            Message::Sound(stamp, data) => self.placer.hear(stamp, data),
            Message::Tick { time, is_active } => self.keeper.tick(time, is_active),
            Message::End | Message::Stop => self.end_stream(),
        }
        self.pass_on(false);
    }

    fn end_stream(&mut self) {
        self.pass_on(true);
        (self.parser, self.placer) = Default::default();
        self.keeper.end_stream();
        self.writer.interrupt();
    }

    fn pass_on(&mut self, is_ending: bool) {
        while let Some(packet) = self.placer.next(is_ending) {
            if packet.kind.is_key() {
                let format = &packet.format;
                let video = format!("{} {}x{}", format.codec, format.width, format.height);
                self.status.update(|status| status.video = Some(video));
            }
            self.writer.store().show(&packet);
            self.keeper.add(packet);
        }
        while let Some(verdict) = self.keeper.next() {
            match verdict {
                Verdict::Keep(packet) if packet.time >= self.from => self.write(&packet),
                _ => self.writer.interrupt(),
            }
        }
    }

    fn write(&mut self, packet: &Packet) {
        match self.writer.append(packet) {
            Ok(true) if std::mem::take(&mut self.is_failing) => {
                self.status.update(|status| status.video_error = None)
            }
            Ok(_) => {}
            Err(error) => self.fail(&error),
        }
    }

    /// Logs only the first failure of a spell, as each key frame brings another.
    fn fail(&mut self, error: &anyhow::Error) {
        if !std::mem::replace(&mut self.is_failing, true) {
            tracing::warn!(camera = %self.camera, "video is not being kept: {error:#}");
        }
        self.status.update(|status| status.video_error = Some(format!("{error:#}")));
    }
}
