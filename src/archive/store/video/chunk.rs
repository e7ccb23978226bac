//! A few minutes of video in one format: a file of frames end to end, and a table of where each lies.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::format::{Header, Kind, RECORD_BYTES, Record};
use crate::archive::store::erase::blank_outside;
use crate::archive::store::{Timebase, pictures};
use crate::time::{BootTime, Span, Stream, Time};

pub const TABLE: &str = "frames";
pub const DATA: &str = "video";
/// So much of either end of a table has its header and its first and last times.
const END_BYTES: u64 = 8192;
const ERASED_SOUND: Record = Record { time: Time::MIN, kind: Kind::Sound, offset: 0, bytes: 0, checksum: 0 };

#[derive(Clone, Debug)]
pub struct Chunk {
    pub sequence: u64,
    pub header: Header,
    pub(super) header_bytes: usize,
    /// That of its table.
    pub(super) path: PathBuf,
    /// From its first frame's time to just after its last one's.
    pub span: Span<Stream>,
    /// The disk space that it takes.
    pub bytes: u64,
}

/// What a pair of files turns out to be.
pub(super) enum Found {
    Chunk(Chunk),
    Empty,
    Damaged,
}

fn decode(table: &[u8]) -> impl Iterator<Item = Option<Record>> {
    table.as_chunks().0.iter().map(Record::decode)
}

fn has_data(record: &Record) -> bool {
    record.bytes > 0
}

pub(super) fn hull(records: &[Record]) -> Option<Span<Stream>> {
    let times = || records.iter().map(|record| record.time);
    Some(Span { start: times().min()?, end: times().max()? + 1 })
}

pub(super) fn disk_space(table: &Path) -> u64 {
    let space = |kind| fs::metadata(table.with_extension(kind)).map_or(0, |file| file.blocks() * 512);
    space(TABLE) + space(DATA)
}

/// The table last: nothing would ever find the data without it. So it stays while the data's disk is away.
pub(super) fn delete(table: &Path) -> Result<()> {
    let data = table.with_extension(DATA);
    anyhow::ensure!(!pictures::is_away(&data), "the disk with {} is not there", data.display());
    pictures::remove(&data)
        .and_then(|()| crate::files::remove_if_there(table))
        .with_context(|| format!("cannot delete {}", table.display()))
}

impl Chunk {
    /// It reads only the ends of the table, as a device has thousands. An error means a newer format.
    pub(super) fn open(path: &Path, sequence: u64) -> Result<Found> {
        let read = |from: u64, most: u64| {
            let file = File::open(path).ok()?;
            let mut bytes = vec![0; file.metadata().ok()?.len().saturating_sub(from).min(most) as usize];
            file.read_exact_at(&mut bytes, from).ok().map(|()| bytes)
        };
        let Some(head) = read(0, END_BYTES) else { return Ok(Found::Damaged) };
        let Some((header, header_bytes)) =
            Header::decode(&head).with_context(|| format!("cannot open {}", path.display()))?
        else {
            // A crash may leave a table with nothing in it yet.
            return Ok(if head.iter().all(|byte| *byte == 0) { Found::Empty } else { Found::Damaged });
        };
        let length = fs::metadata(path).map_or(0, |file| file.len());
        let skipped = length.saturating_sub(header_bytes as u64 + END_BYTES) / RECORD_BYTES as u64;
        let Some(tail) = read(header_bytes as u64 + skipped * RECORD_BYTES as u64, u64::MAX) else {
            return Ok(Found::Damaged);
        };
        let ends = [&head[header_bytes..], &tail]
            .map(|part| Vec::from_iter(decode(part).flatten().filter(has_data)));
        let mut chunk =
            Self { sequence, header, header_bytes, path: path.into(), span: Span::ALWAYS, bytes: 0 };
        let records = match ends.iter().any(Vec::is_empty) {
            true => chunk.records().into_iter().flatten().filter(has_data).collect(),
            false => ends.concat(),
        };
        let (Some(span), Some(last)) = (hull(&records), records.last()) else { return Ok(Found::Empty) };
        // Frames that a crash left with no record could never be erased.
        if let Ok(data) = File::options().write(true).open(chunk.data())
            && data.metadata().is_ok_and(|data| data.len() > last.range().end)
        {
            drop(data.set_len(last.range().end));
        }
        (chunk.span, chunk.bytes) = (span, disk_space(path));
        Ok(Found::Chunk(chunk))
    }

    /// The clock and the times of a table. It changes nothing, so another process may be writing that.
    pub fn extent(table: &Path) -> Option<(Timebase, Span<Stream>)> {
        let bytes = fs::read(table).ok()?;
        let (header, header_bytes) = Header::decode(&bytes).ok()??;
        Some((header.timebase, hull(&Vec::from_iter(decode(&bytes[header_bytes..]).flatten()))?))
    }

    pub fn data(&self) -> PathBuf {
        self.path.with_extension(DATA)
    }

    /// Whether its data is on a disk that is not there now.
    pub fn is_away(&self) -> bool {
        pictures::is_away(&self.data())
    }

    /// When its newest frame came in.
    pub fn recorded(&self) -> BootTime {
        match self.header.timebase {
            Timebase::Boot { boot, .. } => BootTime { boot, uptime: self.span.end },
            Timebase::Media { placed, .. } => placed,
        }
    }

    /// Each is `None` if it is damaged or erased. There are none once the chunk has expired.
    pub fn records(&self) -> Vec<Option<Record>> {
        let table = fs::read(&self.path).unwrap_or_default();
        decode(table.get(self.header_bytes..).unwrap_or_default()).collect()
    }

    /// The records that erasing `range` takes, by their places: those in it, and the frames that need one of them.
    pub fn touched_by(&self, range: Span<Stream>) -> Vec<(usize, Record)> {
        let (mut touched, mut is_broken) = (Vec::new(), false);
        for (place, record) in self.records().into_iter().enumerate() {
            let Some(record) = record else {
                is_broken = true;
                continue;
            };
            let is_inside = (range.start..range.end).contains(&record.time);
            if record.kind != Kind::Sound {
                is_broken = is_inside || is_broken && !record.kind.is_key();
            }
            if is_inside || is_broken && record.kind != Kind::Sound {
                touched.push((place, record));
            }
        }
        touched
    }

    /// Blanks those records, and then all the data that no record names, so that running it again completes it.
    pub(super) fn erase(&self, range: Span<Stream>) -> Result<()> {
        let table = File::options().write(true).open(&self.path)?;
        for (place, record) in self.touched_by(range) {
            // A blank record would say that the frames after it cannot be decoded.
            let blank = if record.kind == Kind::Sound { ERASED_SOUND.encode() } else { [0; RECORD_BYTES] };
            table.write_all_at(&blank, (self.header_bytes + place * RECORD_BYTES) as u64)?;
        }
        table.sync_data()?;
        blank_outside(
            &self.data(),
            self.records().into_iter().flatten().filter(has_data).map(|record| record.range()),
        )
    }
}
