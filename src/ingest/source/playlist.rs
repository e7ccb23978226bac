//! Plays several short files into one decoder, as if they were one recording.
//!
//! Only one file is open at a time. GStreamer's `splitmuxsrc` opens them all, and closes up the time between them.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use gstreamer::{self as gst, prelude::*};
use gstreamer_app::{AppSink, AppSrc, AppSrcCallbacks};
use serde::{Deserialize, Serialize};

use super::matroska;
use super::packets::PacketReader;
use crate::files;
use crate::ingest::recording::{Tap, sound};
use crate::sync::lock;
use crate::time::{Nanos, SECOND};

const FILE: &str = "files.playlist";
/// One thread reads all tracks, so neither the video nor the sound may wait for the other to start.
const DEMUXER: &str = "filesrc name=source ! parsebin name=tracks ! video/x-h264;video/x-h265;image/jpeg \
                       ! queue max-size-buffers=0 max-size-time=0 max-size-bytes=16000000 \
                       ! appsink name=sink sync=false async=false max-buffers=8 enable-last-sample=false";
const PATIENCE: Duration = Duration::from_secs(60);
/// Added to every time, as a frame may be decoded before the first is shown.
const LEAD: Nanos = 10 * SECOND;
/// A file may claim this much more than its video has, or hide this much at its start.
const SLACK: Nanos = 3 * SECOND / 2;

fn nanos(time: Option<gst::ClockTime>) -> Option<Nanos> {
    Nanos::try_from(time?.nseconds()).ok()
}

fn clock_time(time: Nanos) -> gst::ClockTime {
    gst::ClockTime::from_nseconds(time.max(0).unsigned_abs())
}

/// The compressed frames of one file.
struct Demuxer {
    pipeline: gst::Pipeline,
    sink: AppSink,
    has_sound: bool,
}

impl Demuxer {
    /// Its sound goes to `listener`.
    fn open(path: &Path, listener: Option<Tap>) -> Result<Self> {
        gst::init()?;
        let pipeline: gst::Pipeline =
            gst::parse::launch(DEMUXER)?.downcast().expect("it has several elements");
        let element = |name| pipeline.by_name(name).expect("the description names it");
        element("source").set_property("location", path.to_str().context("the path is not valid UTF-8")?);
        listener.iter().for_each(|tap| sound::listen(&element("tracks"), tap));
        let sink = element("sink").downcast().expect("it is an appsink");
        let demuxer = Self { pipeline, sink, has_sound: listener.is_some() };
        demuxer.pipeline.set_state(gst::State::Playing).context("it cannot be opened")?;
        Ok(demuxer)
    }

    fn next(&self) -> Result<Option<gst::Sample>> {
        let (bus, began) = (self.pipeline.bus().context("the pipeline has no bus")?, Instant::now());
        loop {
            if let Some(sample) = self.sink.try_pull_sample(gst::ClockTime::from_mseconds(50)) {
                return Ok(Some(sample));
            }
            // A demuxer that fails may also end the stream.
            let has_ended = self.sink.is_eos();
            // The last of the sound comes after the end of the video.
            let wait = gst::ClockTime::from_mseconds(if has_ended && self.has_sound { 500 } else { 0 });
            let kinds = [gst::MessageType::Error, gst::MessageType::Eos];
            if let Some(message) = bus.timed_pop_filtered(wait, &kinds)
                && let gst::MessageView::Error(error) = message.view()
            {
                let mut makers = std::iter::successors(error.src().cloned(), |maker| maker.parent());
                ensure!(makers.any(|maker| maker.name() == sound::BIN), "{}", error.error());
                tracing::warn!("sound is not being kept: {}", error.error());
            } else if has_ended {
                return Ok(None);
            }
            ensure!(began.elapsed() < PATIENCE, "it gave no frame for {PATIENCE:?}");
        }
    }

    fn is_rotated(&self) -> bool {
        let Some(pad) = self.sink.static_pad("sink") else { return false };
        let mut tags = (0..).map_while(|index| pad.sticky_event::<gst::event::Tag>(index));
        tags.any(|tag| {
            tag.tag().get::<gst::tags::ImageOrientation>().is_some_and(|turn| turn.get() != "rotate-0")
        })
    }
}

impl Drop for Demuxer {
    fn drop(&mut self) {
        let _ = self.pipeline.set_state(gst::State::Null);
    }
}

/// What must be known of a file to play it after another.
#[derive(Clone, Debug)]
pub struct Shape {
    /// Files can follow each other only if this is the same.
    pub format: String,
    /// The timestamp of its first frame.
    pub first: Nanos,
    /// The timestamp of its video at which all its tracks start to play.
    pub zero: Nanos,
    pub length: Nanos,
}

impl Shape {
    /// Reads the file without decoding it. It fails for one that is best read alone.
    pub fn of(path: &Path) -> Result<Self> {
        let mut head = [0; 189];
        File::open(path)?.read_exact(&mut head)?;
        // MP4, Matroska and MPEG-TS. A parser would make up times for a bare stream.
        let is_timed = &head[4..8] == b"ftyp"
            || head.starts_with(b"\x1a\x45\xdf\xa3")
            || [head[0], head[188]] == [0x47; 2];
        ensure!(
            is_timed && !matroska::is_joined(path) && PacketReader::open(path)?.is_none(),
            "its container"
        );
        let demuxer = Demuxer::open(path, None)?;
        let first = demuxer.next()?.context("it has no video")?;
        let is_key =
            first.buffer().is_some_and(|buffer| !buffer.flags().contains(gst::BufferFlags::DELTA_UNIT));
        ensure!(is_key && !demuxer.is_rotated(), "it is rotated, or does not start with a key frame");
        let caps = first.caps().and_then(|caps| caps.structure(0)).context("its video has no format")?;
        let size = ["width", "height"].map(|side| caps.get::<i32>(side).ok());
        let format = format!("{} {size:?} {:?}", caps.name(), caps.get::<&str>("stream-format").ok());
        let segment = first.segment().and_then(|segment| segment.downcast_ref::<gst::ClockTime>());
        let zero =
            segment.and_then(|segment| Some(nanos(segment.start())? - nanos(segment.base())?)).unwrap_or(0);

        let (mut start, mut last, mut frames, mut next) = (Nanos::MAX, (0, None), 0, Some(first));
        while let Some(sample) = next {
            let buffer = sample.buffer().context("a frame has no data")?;
            let time = nanos(buffer.pts()).context("a frame has no time")?;
            ensure!(time >= last.0 - 2 * SLACK, "its times go back");
            (start, last, frames) = (start.min(time), last.max((time, nanos(buffer.duration()))), frames + 1);
            next = demuxer.next()?;
        }
        ensure!(frames > 1 && zero <= start + SLACK, "it has one frame, or hides some");
        let length = last.0 - start + last.1.unwrap_or((last.0 - start) / (frames - 1));
        let claimed = nanos(demuxer.pipeline.query_duration());
        ensure!(
            length > 0 && claimed.is_none_or(|claimed| claimed <= length + SLACK),
            "its video ends early"
        );
        Ok(Self { format, first: start, zero, length })
    }
}

/// It is saved as a file, which then stands wherever a video's path would.
#[derive(Serialize, Deserialize)]
pub struct Playlist {
    /// Each with what to add to its timestamps, and its [`Shape::zero`].
    pub files: Vec<(PathBuf, Nanos, Nanos)>,
    pub length: Nanos,
}

impl Playlist {
    pub fn save_in(&self, folder: &Path) -> Result<PathBuf> {
        files::write_whole(&folder.join(FILE), &serde_json::to_vec(self)?).map(|()| folder.join(FILE))
    }

    /// `None` for any other file.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        path.ends_with(FILE).then(|| Ok(serde_json::from_slice(&fs::read(path)?)?)).transpose()
    }

    pub fn attach(self, source: gst::Element, tap: Option<&Tap>) -> Result<()> {
        let source = source.downcast::<AppSrc>().map_err(|_| anyhow!("the source is not an appsrc"))?;
        source.set_duration(clock_time(self.length));
        let listener = tap.filter(|tap| tap.takes_sound()).cloned();
        let player = Mutex::new(Player { waiting: self.files.into_iter(), playing: None, listener });
        let need_data = move |source: &AppSrc, _| {
            // These fail only while the pipeline shuts down.
            let _ = match lock(&player).next() {
                Ok(Some(sample)) => source.push_sample(&sample),
                Ok(None) => source.end_of_stream(),
                Err(error) => {
                    gst::element_error!(source, gst::ResourceError::Read, ("{error:#}"));
                    source.end_of_stream()
                }
            };
        };
        source.set_callbacks(AppSrcCallbacks::builder().need_data(need_data).build());
        Ok(())
    }
}

struct Player {
    waiting: std::vec::IntoIter<(PathBuf, Nanos, Nanos)>,
    listener: Option<Tap>,
    playing: Option<(Demuxer, Nanos)>,
}

impl Player {
    fn next(&mut self) -> Result<Option<gst::Sample>> {
        loop {
            if let Some((demuxer, shift)) = &self.playing
                && let Some(sample) = demuxer.next()?
            {
                return shifted(&sample, *shift).map(Some).context("a frame has no data");
            }
            self.playing = None;
            let Some((path, shift, zero)) = self.waiting.next() else { return Ok(None) };
            let listener = self.listener.as_ref().map(|tap| tap.with_sound_later_by(zero + shift + LEAD));
            self.playing = Some((Demuxer::open(&path, listener)?, shift));
        }
    }
}

fn shifted(sample: &gst::Sample, shift: Nanos) -> Option<gst::Sample> {
    let (mut buffer, mut caps) = (sample.buffer_owned()?, sample.caps_owned()?);
    let [pts, dts] = [buffer.pts(), buffer.dts()].map(|time| Some(clock_time(nanos(time)? + shift + LEAD)));
    let frame = buffer.make_mut();
    frame.set_pts(pts);
    frame.set_dts(dts);
    // A demuxer estimates the rate of each file, and new caps would restart the decoder.
    caps.make_mut().structure_mut(0)?.remove_field("framerate");
    frame.unset_flags(gst::BufferFlags::DISCONT);
    Some(gst::Sample::builder().buffer(&buffer).caps(&caps).build())
}
