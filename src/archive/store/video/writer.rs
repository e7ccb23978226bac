//! Appends frames to a ring's video. A frame is on the disk before its record is, so a crash costs only the last few.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::chunk::{self, Chunk, DATA};
use super::format::{Header, Kind, Record, VERSION, VideoFormat};
use super::{Editing, VideoStore};
use crate::archive::store::{Disk, Quota, Ring, Timebase, pictures};
use crate::config::Retention;
use crate::files;
use crate::sync::lock;
use crate::time::{self, Nanos, SECOND, Span, Stream, Time};
use crate::watchdog::Task;

const FLUSH_EVERY: Duration = Duration::from_secs(1);
/// Offsets have 32 bits, so a stream that sends no key frame for this many bytes is cut off until its next.
const MOST_BYTES: u64 = 1 << 31;

/// One compressed frame.
#[derive(Clone)]
pub struct Packet {
    pub time: Time<Stream>,
    pub kind: Kind,
    pub format: Arc<VideoFormat>,
    pub data: Arc<[u8]>,
}

/// A chunk ends at the first key frame past either of these. Video expires a chunk at a time.
#[derive(Clone, Copy)]
pub struct ChunkLimits {
    pub length: Nanos,
    pub bytes: u64,
}

impl ChunkLimits {
    pub const LARGEST: Self = Self { length: 300 * SECOND, bytes: 64 << 20 };

    pub fn new(retention: Retention, share_of_budget: u64) -> Self {
        Self {
            length: (retention.video / 8).clamp(SECOND, Self::LARGEST.length),
            bytes: (share_of_budget / 16).min(Self::LARGEST.bytes),
        }
    }
}

pub(super) struct OpenChunk {
    /// As far as it is flushed.
    chunk: Chunk,
    table: File,
    data: File,
    /// The flushed bytes of each.
    table_bytes: u64,
    data_bytes: u64,
    unflushed: Vec<Record>,
    opened: Instant,
    flushed: Instant,
}

impl OpenChunk {
    fn end(&self) -> u64 {
        self.unflushed.last().map_or(self.data_bytes, |last| last.range().end)
    }

    fn append(&mut self, packet: &Packet, kind: Kind) -> Result<()> {
        let Packet { time, data, .. } = packet;
        let offset = self.end();
        self.data.write_all_at(data, offset)?;
        let (offset, bytes) = (offset.try_into()?, data.len().try_into()?);
        self.unflushed.push(Record { time: *time, kind, offset, bytes, checksum: crc32fast::hash(data) });
        Ok(())
    }

    pub(super) fn flush(&mut self, store: &VideoStore) -> Result<()> {
        self.flushed = Instant::now();
        let Some(added) = chunk::hull(&self.unflushed) else { return Ok(()) };
        let records = Vec::from_iter(self.unflushed.iter().flat_map(Record::encode));
        self.data.sync_data()?;
        self.table.write_all_at(&records, self.table_bytes)?;
        self.table.sync_data()?;
        (self.table_bytes, self.data_bytes) = (self.table_bytes + records.len() as u64, self.end());
        self.unflushed.clear();
        let Span { start, end } = self.chunk.span;
        self.chunk.span = Span { start: start.min(added.start), end: end.max(added.end) };
        self.chunk.bytes = chunk::disk_space(&self.chunk.path);
        lock(&store.listing).chunks.insert(self.chunk.sequence, Arc::new(self.chunk.clone()));
        Ok(())
    }

    /// If it cannot be flushed, it keeps what was.
    pub(super) fn close(mut self, store: &VideoStore) -> Result<()> {
        let flushed = self.flush(store);
        if self.data_bytes == 0 {
            chunk::delete(&self.chunk.path)?;
        } else {
            self.table.set_len(self.table_bytes).and(self.data.set_len(self.data_bytes))?;
        }
        flushed
    }
}

pub struct VideoWriter {
    ring: Arc<Ring>,
    timebase: Timebase,
    limits: ChunkLimits,
    /// Where the data goes, if not beside the table.
    other_disk: Option<PathBuf>,
    quota: Quota,
    /// The last frame was not written, so those up to the next key frame are of no use.
    is_broken: bool,
}

impl VideoWriter {
    pub fn new(ring: Arc<Ring>, timebase: Timebase, limits: ChunkLimits) -> Self {
        Self { ring, timebase, limits, other_disk: None, quota: Quota::new(u64::MAX), is_broken: true }
    }

    pub fn on(self, other_disk: Option<PathBuf>) -> Self {
        Self { other_disk, ..self }
    }

    /// It fails once that is exceeded.
    pub fn within(self, quota: Quota) -> Self {
        Self { quota, ..self }
    }

    pub fn store(&self) -> &VideoStore {
        &self.ring.video
    }

    /// Says that frames have been left out here.
    pub fn interrupt(&mut self) {
        self.is_broken = true;
    }

    /// Video leaves the last of a disk to the index and the pictures.
    fn check_room(&self) -> Result<()> {
        let is_suspended = self.store().is_suspended.load(Ordering::Relaxed);
        ensure!(!is_suspended, "holds take over half of retention.max_bytes");
        ensure!(!self.quota.is_exceeded(), "it does not fit in retention.max_bytes or on the disk");
        let disk = Disk::of(self.other_disk.as_deref().unwrap_or(self.ring.folder()));
        ensure!(disk.is_none_or(|disk| disk.free > disk.headroom / 2), "the disk is full");
        Ok(())
    }

    fn create(&self, first: &Packet) -> Result<OpenChunk> {
        let store = self.store();
        files::create_dir(&store.folder)?;
        let sequence = lock(&store.listing).next;
        let header =
            Header { format: VERSION, timebase: self.timebase.clone(), video: (*first.format).clone() };
        let (path, encoded) = (store.table(sequence), header.encode());
        let create = || {
            let table = File::create(&path)?;
            table.write_all_at(&encoded, 0)?;
            let data = path.with_extension(DATA);
            let data =
                pictures::create(self.other_disk.as_deref(), self.ring.folder(), &data, fastrand::u32(..))?;
            File::open(&store.folder)?.sync_all().map(|()| (table, data))
        };
        let (table, data) = create().inspect_err(|_| drop(chunk::delete(&path)))?;
        let mut listing = lock(&store.listing);
        (listing.active, listing.next) = (Some(sequence), sequence + 1);
        let span = Span { start: first.time, end: first.time };
        Ok(OpenChunk {
            chunk: Chunk { sequence, header, header_bytes: encoded.len(), path, span, bytes: 0 },
            table,
            data,
            table_bytes: encoded.len() as u64,
            data_bytes: 0,
            unflushed: Vec::new(),
            opened: Instant::now(),
            flushed: Instant::now(),
        })
    }

    /// Says whether it was written.
    fn write(&self, editing: &mut Editing, packet: &Packet) -> Result<bool> {
        let is_erased = |(timebase, span): &(Timebase, Span<Stream>)| {
            timebase.is_on_the_clock_of(&self.timebase) && (span.start..span.end).contains(&packet.time)
        };
        if editing.erased.iter().any(is_erased) {
            return Ok(false);
        }
        if packet.kind.is_key() {
            self.check_room()?;
            let is_full = |open: &OpenChunk| {
                packet.time - open.chunk.span.start >= self.limits.length
                    || open.end() >= self.limits.bytes
                    || open.chunk.header.video != *packet.format
            };
            if editing.open.as_ref().is_none_or(is_full) {
                self.store().close(editing)?;
                editing.open = Some(self.create(packet)?);
            }
        } else if self.is_broken {
            return Ok(false);
        }
        let Some(open) = editing.open.as_mut().filter(|open| open.end() < MOST_BYTES) else {
            return Ok(false);
        };
        open.append(packet, if self.is_broken { Kind::First } else { packet.kind })?;
        self.quota.spend(packet.data.len());
        Ok(true)
    }

    /// Says whether the frame was written. One that could not be decoded without a missing one is not.
    pub fn append(&mut self, packet: &Packet) -> Result<bool> {
        let _task = Task::quick("writing video");
        let written = self.edit(|editing| self.write(editing, packet));
        if packet.kind != Kind::Sound || written.is_err() {
            self.is_broken = !matches!(written, Ok(true));
        }
        written
    }

    /// A chunk that has failed is closed, and the next key frame starts another.
    fn edit<T>(&self, change: impl FnOnce(&mut Editing) -> Result<T>) -> Result<T> {
        let mut editing = lock(&self.store().editing);
        change(&mut editing).inspect_err(|_| drop(self.store().close(&mut editing)))
    }

    /// Flushes what has waited long enough, and closes a chunk that has stood idle, so that it can expire.
    pub fn rest(&mut self) -> Result<()> {
        let _task = Task::quick("writing video");
        let rest = |editing: &mut Editing| match &mut editing.open {
            Some(open) if self.is_broken && open.opened.elapsed() > time::duration(self.limits.length) => {
                self.store().close(editing)
            }
            Some(open) if open.flushed.elapsed() >= FLUSH_EVERY => open.flush(self.store()),
            _ => Ok(()),
        };
        self.edit(rest).context("cannot write it")
    }

    pub fn seal(&mut self) -> Result<()> {
        self.is_broken = true;
        self.edit(|editing| self.store().close(editing))
    }
}
