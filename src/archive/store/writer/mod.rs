//! Appends ticks to a ring, starting a new segment when one is full.

mod limits;
mod open_segment;
mod subjects;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub use limits::{Quota, SegmentLimits};

use super::format::{Content, Header, Reason, TICK_BYTES, Tick, Timebase, Zone};
use super::pictures::PictureStore;
use super::ring::Ring;
use super::room::Disk;
use super::segment::Segment;
use crate::grounding::quantise;
use crate::inference::Space;
use crate::sync::lock;
use crate::time::{Span, Stream, TICK, Time};
use crate::watchdog::Task;
use open_segment::{Frame, OpenSegment};

const SYNC_EVERY: Duration = Duration::from_secs(4);

/// What the encoder made of one tick.
pub enum Entry<'a> {
    Encoded {
        embedding: &'a [f32],
        picture: Vec<u8>,
    },
    /// The same as the last encoded entry.
    Repeated,
    /// So like it that they share an embedding, but with a picture of its own, which later repeated entries share.
    Redrawn {
        picture: Vec<u8>,
    },
    Unexamined(Reason),
}

pub struct Writer {
    ring: Arc<Ring>,
    camera: String,
    zone: Option<Zone>,
    space: Space,
    limits: SegmentLimits,
    pictures: PictureStore,
    quota: Quota,
    follows_subjects: bool,
    open: Option<OpenSegment>,
    last_frame: Option<Frame>,
    gap_before: Option<Reason>,
}

impl Writer {
    pub fn new(ring: Arc<Ring>, camera: &str, space: Space, limits: SegmentLimits) -> Self {
        let gap_before = ring.newest().map(|_| Reason::DaemonStopped);
        Self {
            ring,
            camera: camera.into(),
            zone: None,
            space,
            limits,
            pictures: PictureStore::default(),
            quota: Quota::new(u64::MAX),
            follows_subjects: false,
            open: None,
            last_frame: None,
            gap_before,
        }
    }

    pub fn for_zone(self, zone: Option<Zone>) -> Self {
        Self { zone, ..self }
    }

    pub fn with(self, pictures: PictureStore) -> Self {
        Self { pictures, ..self }
    }

    /// It fails once that is exceeded.
    pub fn within(self, quota: Quota) -> Self {
        Self { quota, ..self }
    }

    /// Says that every subject in its footage will be noted.
    pub fn following_subjects(self, follows_subjects: bool) -> Self {
        Self { follows_subjects, ..self }
    }

    /// Says why there was no footage until now.
    pub fn after(self, reason: Reason) -> Self {
        Self { gap_before: self.gap_before.and(Some(reason)), ..self }
    }

    pub fn camera(&self) -> &str {
        &self.camera
    }

    pub fn zone(&self) -> Option<&Zone> {
        self.zone.as_ref()
    }

    pub fn ring(&self) -> &Arc<Ring> {
        &self.ring
    }

    pub fn space(&self) -> &Space {
        &self.space
    }

    /// Closes the segment, as one never has the embeddings of two encoders.
    pub fn change_space(&mut self, space: Space) -> Result<()> {
        self.space = space;
        self.last_frame = None;
        self.seal()
    }

    /// Whether `segment` was made as this writer would make it.
    pub fn would_write(&self, segment: &Segment) -> bool {
        (&segment.header.space, &segment.header.zone) == (&self.space, &self.zone)
    }

    /// Says why footage stops here. The first reason given stands for the whole gap.
    pub fn interrupt(&mut self, reason: Reason) {
        self.gap_before.get_or_insert(reason);
    }

    /// Appends a tick. What overlaps earlier ticks is cut off, so that the ring stays in order.
    pub fn append(
        &mut self,
        timebase: &Timebase,
        mut span: Span<Stream>,
        entry: Entry,
        last_of_file: bool,
    ) -> Result<()> {
        let unexamined = self.take(entry);
        let newest = self.ring.newest().filter(|segment| segment.header.timebase == *timebase);
        if let Some(last) = newest.and_then(|segment| segment.last()) {
            span.start = span.start.max(last.span.end);
        }
        if span.length() <= 0 {
            return Ok(());
        }
        let _task = Task::quick("writing footage");
        let ring = self.ring.clone();
        let mut editing = lock(&ring.editing);
        let erased = std::mem::take(&mut *editing);
        if !erased.pictures.is_empty()
            && let Some(frame) = &mut self.last_frame
            && erased.pictures.contains(&crc32fast::hash(&frame.picture))
        {
            frame.picture.clear();
        }
        let sealed = if erased.in_newest { self.seal() } else { Ok(()) };
        let written = sealed.and_then(|()| self.write(timebase, span, unexamined, last_of_file));
        match &written {
            Ok(()) => ring.set_fault(self.open.as_ref().and_then(|open| open.fault.clone())),
            Err(error) => {
                self.interrupt(Reason::StorageError);
                ring.set_fault(Some(format!("{error:#}")));
            }
        }
        written.with_context(|| format!("cannot write to {}", ring.folder().display()))
    }

    /// Takes in the entry's frame, and says why its tick is unexamined, if it is.
    fn take(&mut self, entry: Entry) -> Option<Reason> {
        match (entry, &mut self.last_frame) {
            (Entry::Unexamined(reason), _) => return Some(reason),
            (Entry::Repeated | Entry::Redrawn { .. }, None) => return Some(Reason::EncoderError),
            (Entry::Repeated, Some(_)) => {}
            (Entry::Redrawn { picture }, Some(frame)) => {
                frame.picture = picture;
                self.open.iter_mut().for_each(OpenSegment::picture_changed);
            }
            (Entry::Encoded { embedding, picture }, _) => {
                let (codes, scale) = quantise(embedding);
                self.last_frame = Some(Frame { codes, scale, picture });
                self.open.iter_mut().for_each(OpenSegment::frame_changed);
            }
        }
        None
    }

    fn write(
        &mut self,
        timebase: &Timebase,
        span: Span<Stream>,
        unexamined: Option<Reason>,
        last_of_file: bool,
    ) -> Result<()> {
        ensure!(!self.quota.is_exceeded(), "it has no more room");
        if self.open.as_ref().is_some_and(|open| !open.has_room(self.limits, timebase, span.start)) {
            self.seal()?;
        }
        let open = match self.open.take() {
            Some(open) => open,
            None => OpenSegment::create(
                &self.ring,
                self.header(timebase),
                span.start,
                &self.pictures,
                self.follows_subjects,
            )?,
        };
        let open = self.open.insert(open);
        let before = open.frame_bytes();
        let content = match unexamined {
            Some(reason) => Content::Unexamined(reason),
            None => open.store(self.last_frame.as_ref().expect("`take` checked"), &mut self.pictures)?,
        };
        self.quota.spend(TICK_BYTES + open.frame_bytes() - before);
        let gap_before = self.gap_before.unwrap_or(Reason::NotRecorded);
        open.push(Tick { span, content, gap_before, last_of_file })?;
        self.gap_before = None;
        self.sync_if_due()
    }

    /// For a new segment, as large as its limits and the disk allow.
    fn header(&self, timebase: &Timebase) -> Header {
        let free = Disk::of(self.ring.folder()).map_or(u64::MAX, |disk| disk.free);
        let affordable = self.limits.bytes.min(free / 2) as usize / 2 / (TICK_BYTES + self.space.dimensions);
        Header {
            camera: self.camera.clone(),
            zone: self.zone.clone(),
            space: self.space.clone(),
            timebase: timebase.clone(),
            capacity: affordable.min((self.limits.length / TICK) as usize).max(1),
            salt: fastrand::u32(..),
            redrawn: true,
        }
    }

    /// Flushes what has waited long enough. Call it when no ticks come, too.
    pub fn sync_if_due(&mut self) -> Result<()> {
        match &mut self.open {
            Some(open) if open.unsynced_since.is_some_and(|since| since.elapsed() >= SYNC_EVERY) => {
                open.sync()
            }
            _ => Ok(()),
        }
    }

    /// Flushes, and closes the segment if it has stood open for its whole length, so that it can expire.
    pub fn rest(&mut self, now: Time<Stream>) -> Result<()> {
        match &mut self.open {
            Some(open) if now - open.start >= self.limits.length => self.seal(),
            Some(open) if open.unsynced_since.is_some() => open.sync(),
            _ => Ok(()),
        }
    }

    /// Flushes and closes the segment.
    pub fn seal(&mut self) -> Result<()> {
        let Some(open) = self.open.take() else { return Ok(()) };
        self.ring.end();
        open.close()
    }
}
