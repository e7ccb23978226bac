//! Appends ticks to a ring, starting a new segment when one is full.
//!
//! Writes go through the file and never through the map, so a full disk is an error and not a SIGBUS. A
//! segment is never reopened to append to it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytemuck::Zeroable;
use rustix::fs::{FallocateFlags, fallocate};

use super::album::Album;
use super::format::{Content, Header, Place, Reason, Space, TICK_BYTES, Tick, Timebase, Zone};
use super::notes::{Look, Note, Shows, SubjectId};
use super::ring::Ring;
use super::room::Disk;
use super::segment::{INDEX, PICTURES, SUBJECTS, Segment};
use super::subjects;
use crate::grounding::quantise;
use crate::sync::lock;
use crate::time::{Nanos, SECOND, Span, Stream, TICK, Time};
use crate::tracking::Rect;
use crate::watchdog::Task;

const SYNC_EVERY: Duration = Duration::from_secs(4);

/// The most that one segment holds. A ring expires a segment at a time, so a small ring needs small ones.
#[derive(Clone, Copy, Debug)]
pub struct SegmentLimits {
    pub length: Nanos,
    pub bytes: u64,
}

impl SegmentLimits {
    pub const LARGEST: Self = Self { length: 3600 * SECOND, bytes: 256 << 20 };
}

/// How many more bytes some writers may store between them.
#[derive(Clone)]
pub struct Quota(Arc<AtomicI64>);

impl Quota {
    pub fn new(bytes: u64) -> Self {
        Self(Arc::new(AtomicI64::new(bytes.try_into().unwrap_or(i64::MAX))))
    }

    fn spend(&self, bytes: usize) {
        self.0.fetch_sub(bytes as i64, Ordering::Relaxed);
    }

    /// Gives up at once if `length` more footage cannot fit, even with nothing moving in it.
    pub fn expect(&self, length: Nanos) {
        if self.0.load(Ordering::Relaxed) < length / TICK * TICK_BYTES as i64 {
            self.0.store(-1, Ordering::Relaxed);
        }
    }

    pub fn is_exceeded(&self) -> bool {
        self.0.load(Ordering::Relaxed) < 0
    }
}

/// What the encoder made of one tick.
pub enum Entry<'a> {
    Encoded {
        embedding: &'a [f32],
        picture: Vec<u8>,
    },
    /// The same as the last encoded entry.
    Held,
    /// So like it that they share an embedding, but with a picture of its own, which later held entries share.
    Redrawn {
        picture: Vec<u8>,
    },
    Unexamined(Reason),
}

struct Frame {
    codes: Vec<i8>,
    scale: f32,
    picture: Vec<u8>,
}

struct Active {
    segment: Arc<Segment>,
    index: File,
    pictures: io::Result<File>,
    subjects: Option<File>,
    /// A segment says only once that pictures are being lost.
    has_warned: bool,
    /// Why its latest picture could not be written.
    fault: Option<String>,
    start: Time<Stream>,
    rows: usize,
    picture_bytes: u32,
    /// Where this segment holds the last encoded frame, if it does.
    last_place: Option<Place>,
    /// That frame has a newer picture than the one in that place.
    redrawn: bool,
    unsynced_since: Option<Instant>,
}

pub struct Writer {
    ring: Arc<Ring>,
    camera: String,
    zone: Option<Zone>,
    space: Space,
    limits: SegmentLimits,
    album: Album,
    quota: Quota,
    follows_subjects: bool,
    active: Option<Active>,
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
            album: Album::default(),
            quota: Quota::new(u64::MAX),
            follows_subjects: false,
            active: None,
            last_frame: None,
            gap_before,
        }
    }

    pub fn for_zone(self, zone: Option<Zone>) -> Self {
        Self { zone, ..self }
    }

    pub fn with(self, album: Album) -> Self {
        Self { album, ..self }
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

    pub fn ring(&self) -> &Ring {
        &self.ring
    }

    pub fn space(&self) -> &Space {
        &self.space
    }

    /// Closes the segment, as one never holds the embeddings of two encoders.
    pub fn change_space(&mut self, space: Space) -> Result<()> {
        (self.space, self.last_frame) = (space, None);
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
        let unexamined = match entry {
            Entry::Encoded { embedding, picture } => {
                let (codes, scale) = quantise(embedding);
                self.last_frame = Some(Frame { codes, scale, picture });
                self.active.iter_mut().for_each(|active| active.last_place = None);
                None
            }
            Entry::Held => self.last_frame.is_none().then_some(Reason::EncoderError),
            Entry::Redrawn { picture } => {
                self.active.iter_mut().for_each(|active| active.redrawn = true);
                let redrawn = self.last_frame.as_mut().map(|frame| frame.picture = picture);
                redrawn.is_none().then_some(Reason::EncoderError)
            }
            Entry::Unexamined(reason) => Some(reason),
        };
        let newest = self.ring.newest().filter(|segment| segment.header.timebase == *timebase);
        if let Some(last) = newest.and_then(|segment| segment.last()) {
            span.start = span.start.max(last.span.end);
        }
        if span.length() <= 0 {
            return Ok(());
        }
        let (ring, _task) = (self.ring.clone(), Task::quick("writing footage"));
        let mut editing = lock(&ring.editing);
        let erased = std::mem::take(&mut *editing);
        if let Some(frame) = self.last_frame.as_mut().filter(|_| !erased.pictures.is_empty())
            && erased.pictures.contains(&crc32fast::hash(&frame.picture))
        {
            frame.picture.clear();
        }
        let sealed = if erased.in_newest { self.seal() } else { Ok(()) };
        let written = sealed.and_then(|()| self.write(timebase, span, unexamined, last_of_file));
        if written.is_err() {
            self.interrupt(Reason::StorageError);
        }
        let lost_picture = || self.active.as_ref()?.fault.clone();
        ring.set_fault(written.as_ref().err().map(|error| format!("{error:#}")).or_else(lost_picture));
        written.with_context(|| format!("cannot write to {}", self.ring.folder().display()))
    }

    /// Stores each note with its tick. One whose tick was never stored, or has been erased, is dropped.
    pub fn note(&mut self, timebase: &Timebase, mut notes: Vec<Note>) -> Result<()> {
        let (_task, _editing) = (Task::quick("writing subjects"), lock(&self.ring.editing));
        notes.sort_by_key(|note| note.time);
        notes.chunk_by(|a, b| a.time == b.time).try_for_each(|notes| {
            self.ring
                .showing(timebase, notes[0].time)
                .map_or(Ok(()), |segment| self.write_notes(&segment, notes))
        })
    }

    /// As [`Self::note`], for a subject's look. `jpeg` is empty if pictures are not kept.
    pub fn portray(
        &mut self,
        timebase: &Timebase,
        (id, time, rect): (SubjectId, Time<Stream>, Rect),
        embedding: &[f32],
        jpeg: &[u8],
    ) -> Result<()> {
        let (ring, _task) = (self.ring.clone(), Task::quick("writing subjects"));
        let _editing = lock(&ring.editing);
        let Some(segment) = ring.showing(timebase, time) else { return Ok(()) };
        let thumbnail = self.write_thumbnail(&segment, jpeg).unwrap_or(Place::zeroed());
        let (codes, scale) = quantise(embedding);
        let shows = Shows::Look(Look { space: self.space.tag(), codes, scale, thumbnail });
        self.write_notes(&segment, &[Note { id, time, rect, shows }])
    }

    fn write_notes(&self, segment: &Segment, notes: &[Note]) -> Result<()> {
        self.quota.spend(notes.iter().map(|note| note.encode().len()).sum());
        match segment.append_notes(notes) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(error).with_context(|| format!("cannot write {}", segment.file(SUBJECTS).display()))
            }
            _ => Ok(()),
        }
    }

    /// `None` if it is not stored, as with any other picture that there is no room for.
    fn write_thumbnail(&mut self, segment: &Segment, jpeg: &[u8]) -> Option<Place> {
        (!jpeg.is_empty() && self.album.allows(jpeg.len())).then_some(())?;
        let file = File::options().write(true).open(segment.file(PICTURES)).ok()?;
        let (picture_offset, picture_bytes) =
            (u32::try_from(file.metadata().ok()?.len()).ok()?, jpeg.len() as u32);
        self.quota.spend(jpeg.len());
        file.write_all_at(jpeg, picture_offset.into()).ok()?;
        if let Some(active) =
            self.active.as_mut().filter(|active| active.segment.sequence == segment.sequence)
        {
            active.picture_bytes = picture_offset + picture_bytes;
        }
        Some(Place {
            picture_checksum: crc32fast::hash(jpeg),
            picture_offset,
            picture_bytes,
            ..Place::zeroed()
        })
    }

    fn write(
        &mut self,
        timebase: &Timebase,
        span: Span<Stream>,
        unexamined: Option<Reason>,
        last_of_file: bool,
    ) -> Result<()> {
        ensure!(!self.quota.is_exceeded(), "it has no more room");
        if self.active.as_ref().is_some_and(|active| !self.has_room(active, timebase, span.start)) {
            self.seal()?;
        }
        let active = match self.active.take() {
            Some(active) => active,
            None => self.begin(timebase, span.start)?,
        };
        let active = self.active.insert(active);
        let before = (active.rows, active.picture_bytes);
        let content = match (unexamined, active.last_place) {
            (Some(reason), _) => Content::Unexamined(reason),
            (None, Some(place)) if active.redrawn => Content::Held(active.store_picture(
                place,
                self.last_frame.as_ref().expect("append checked"),
                &mut self.album,
            )),
            (None, Some(place)) => Content::Held(place),
            // Also a held frame at the start of a segment, so that each segment stands alone.
            (None, None) => Content::Encoded(
                active.store(self.last_frame.as_ref().expect("append checked"), &mut self.album)?,
            ),
        };
        let (header, index) = (&active.segment.header, active.segment.len());
        let rows = (active.rows - before.0) * header.space.dimensions;
        self.quota.spend(TICK_BYTES + rows + (active.picture_bytes - before.1) as usize);
        let tick =
            Tick { span, content, gap_before: self.gap_before.unwrap_or(Reason::NotRecorded), last_of_file };
        active.index.write_all_at(&tick.encode(header.salt, index), header.tick_offset(index) as u64)?;
        active.segment.publish(index + 1);
        active.unsynced_since.get_or_insert_with(Instant::now);
        self.gap_before = None;
        self.sync_if_due()
    }

    fn has_room(&self, active: &Active, timebase: &Timebase, start: Time<Stream>) -> bool {
        let header = &active.segment.header;
        header.timebase == *timebase
            && active.segment.len() < header.capacity
            && start - active.start < self.limits.length
            && u64::from(active.picture_bytes) < self.limits.bytes / 2
            // On a full disk it is closed, so that its pictures can make way for new ones.
            && (active.fault.is_none() || active.picture_bytes == 0)
    }

    fn begin(&self, timebase: &Timebase, start: Time<Stream>) -> Result<Active> {
        let free = Disk::of(self.ring.folder()).map_or(u64::MAX, |disk| disk.free);
        let affordable = self.limits.bytes.min(free / 2) as usize / 2 / (TICK_BYTES + self.space.dimensions);
        let header = Header {
            camera: self.camera.clone(),
            zone: self.zone.clone(),
            space: self.space.clone(),
            timebase: timebase.clone(),
            capacity: affordable.min((self.limits.length / TICK) as usize).max(1),
            salt: fastrand::u32(..),
            redrawn: true,
        };
        let sequence = self.ring.next_sequence();
        let (draft, path) = (self.ring.folder().join("draft"), self.ring.path(sequence, INDEX));
        let index = File::create(&draft)?;
        let size = header.row_offset(header.capacity);
        match fallocate(&index, FallocateFlags::empty(), 0, size as u64) {
            Err(rustix::io::Errno::OPNOTSUPP) => index.write_all_at(&vec![0; size], 0)?,
            other => other.map_err(std::io::Error::from)?,
        }
        index.write_all_at(&header.encode()?, 0)?;
        index.sync_all()?;
        fs::rename(&draft, &path)?;
        let pictures = self.album.create(&self.ring.path(sequence, PICTURES), header.salt);
        let subjects = self.follows_subjects.then(|| subjects::create(&self.ring.path(sequence, SUBJECTS)));
        let warn =
            |error: io::Error| tracing::warn!(camera = self.camera, "subjects are not stored: {error}");
        let subjects = subjects.and_then(|file| file.map_err(warn).ok());
        File::open(self.ring.folder())?.sync_all()?;
        let segment = Arc::new(Segment::open(&path, sequence)?.context("a new segment did not read back")?);
        self.ring.begin(segment.clone());
        Ok(Active {
            segment,
            index,
            pictures,
            subjects,
            has_warned: false,
            fault: None,
            start,
            rows: 0,
            picture_bytes: 0,
            last_place: None,
            redrawn: false,
            unsynced_since: None,
        })
    }

    /// Flushes what has waited long enough. Call it when no ticks come, too.
    pub fn sync_if_due(&mut self) -> Result<()> {
        match &mut self.active {
            Some(active) if active.unsynced_since.is_some_and(|since| since.elapsed() >= SYNC_EVERY) => {
                active.sync()
            }
            _ => Ok(()),
        }
    }

    /// Flushes, and closes the segment if it has stood open for its whole length, so that it can expire.
    pub fn rest(&mut self, now: Time<Stream>) -> Result<()> {
        match &mut self.active {
            Some(active) if now - active.start >= self.limits.length => self.seal(),
            Some(active) if active.unsynced_since.is_some() => active.sync(),
            _ => Ok(()),
        }
    }

    /// Flushes and closes the segment, giving back the room that it did not use.
    pub fn seal(&mut self) -> Result<()> {
        let Some(mut active) = self.active.take() else { return Ok(()) };
        self.ring.end();
        active.index.set_len(active.segment.header.row_offset(active.rows) as u64)?;
        active.sync()
    }
}

impl Active {
    fn store(&mut self, frame: &Frame, album: &mut Album) -> Result<Place> {
        let row: &[u8] = bytemuck::cast_slice(&frame.codes);
        self.index.write_all_at(row, self.segment.header.row_offset(self.rows) as u64)?;
        let (row_checksum, scale) = (crc32fast::hash(row), frame.scale);
        let place = Place { row: self.rows as u32, scale, row_checksum, ..Place::zeroed() };
        self.rows += 1;
        Ok(self.store_picture(place, frame, album))
    }

    /// Gives `place` with the frame's picture.
    fn store_picture(&mut self, place: Place, frame: &Frame, album: &mut Album) -> Place {
        // The index has its room already, so a full disk costs the picture but not the frame.
        let is_capped = !frame.picture.is_empty() && !album.allows(frame.picture.len());
        let picture = if is_capped { &[] } else { &frame.picture[..] };
        self.fault = match &self.pictures {
            _ if picture.is_empty() => self.fault.take(),
            Err(error) => Some(error.to_string()),
            Ok(file) => {
                file.write_all_at(picture, self.picture_bytes.into()).err().map(|error| error.to_string())
            }
        };
        let picture = if self.fault.is_none() { picture } else { &[] };
        let why = self.fault.as_deref().or(is_capped.then_some("they are over retention.pictures_per_day"));
        if let Some(why) = why.filter(|_| !std::mem::replace(&mut self.has_warned, true)) {
            tracing::warn!(camera = self.segment.header.camera, "some pictures are not stored: {why}");
        }
        let place = Place {
            picture_checksum: crc32fast::hash(picture),
            picture_offset: self.picture_bytes,
            picture_bytes: picture.len() as u32,
            ..place
        };
        self.picture_bytes += place.picture_bytes;
        (self.last_place, self.redrawn) = (Some(place), false);
        place
    }

    fn sync(&mut self) -> Result<()> {
        self.unsynced_since = None;
        // The index is flushed even if the pictures' disk has failed.
        Ok(self
            .subjects
            .iter()
            .chain(&self.pictures)
            .try_for_each(File::sync_data)
            .and(self.index.sync_data())?)
    }
}
