//! A camera's own compressed video, in chunks beside its ring. Nothing here decodes it.

mod chunk;
mod format;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result};
use tokio::sync::broadcast;

pub use chunk::{Chunk, DATA, TABLE};
pub use format::{Codec, Kind, Record, SOUND_RATE, VideoFormat};
pub use writer::{ChunkLimits, Packet, VideoWriter};

use super::Timebase;
use super::erase::blank_outside;
use crate::files;
use crate::sync::lock;
use crate::time::{Span, Stream};
use chunk::Found;
use writer::OpenChunk;

/// A viewer who is this many frames behind is dropped.
const LIVE_BACKLOG: usize = 256;
const MOST_ERASURES: usize = 16;

#[derive(Default)]
struct Listing {
    chunks: BTreeMap<u64, Arc<Chunk>>,
    /// Those whose times cannot be read, with their disk space.
    damaged: BTreeMap<u64, u64>,
    /// The chunk being written, which must not expire.
    active: Option<u64>,
    next: u64,
}

/// Locked while frames are written or erased.
#[derive(Default)]
struct Editing {
    open: Option<OpenChunk>,
    /// The latest erasures. Frames of those times may still be waiting in memory.
    erased: Vec<(Timebase, Span<Stream>)>,
}

pub struct VideoStore {
    folder: PathBuf,
    listing: Mutex<Listing>,
    editing: Mutex<Editing>,
    is_suspended: AtomicBool,
    live: OnceLock<broadcast::Sender<Packet>>,
}

impl VideoStore {
    /// The folder is made with the first chunk.
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let mut listing = Listing::default();
        for path in files::entries(folder).map(|entry| entry.path()) {
            let Some(sequence) = path.file_stem().and_then(|stem| stem.to_str()?.parse::<u64>().ok()) else {
                continue;
            };
            listing.next = listing.next.max(sequence.saturating_add(1));
            let table = path.with_extension(TABLE);
            let found = match (path == table, table.exists()) {
                (true, _) => Chunk::open(&table, sequence)?,
                (false, true) => continue,
                (false, false) => Found::Empty,
            };
            match found {
                Found::Chunk(chunk) => _ = listing.chunks.insert(sequence, Arc::new(chunk)),
                Found::Empty => chunk::delete(&table).unwrap_or_else(|error| tracing::warn!("{error:#}")),
                Found::Damaged => {
                    tracing::error!("{} is damaged; its video is lost", table.display());
                    listing.damaged.insert(sequence, chunk::disk_space(&table));
                }
            }
        }
        Ok(Self {
            folder: folder.into(),
            listing: Mutex::new(listing),
            editing: Mutex::default(),
            is_suspended: AtomicBool::new(false),
            live: OnceLock::new(),
        })
    }

    fn table(&self, sequence: u64) -> PathBuf {
        self.folder.join(format!("{sequence:012}.{TABLE}"))
    }

    /// In the order in which they were written.
    pub fn chunks(&self) -> Vec<Arc<Chunk>> {
        lock(&self.listing).chunks.values().cloned().collect()
    }

    pub fn is_being_written(&self, chunk: &Chunk) -> bool {
        lock(&self.listing).active == Some(chunk.sequence)
    }

    pub fn is_damaged(&self) -> bool {
        !lock(&self.listing).damaged.is_empty()
    }

    /// The disk space that it takes.
    pub fn bytes(&self) -> u64 {
        let listing = lock(&self.listing);
        listing.chunks.values().map(|chunk| chunk.bytes).chain(listing.damaged.values().copied()).sum()
    }

    /// While it is suspended, nothing is written.
    pub fn suspend(&self, is_suspended: bool) {
        self.is_suspended.store(is_suspended, Ordering::Relaxed);
    }

    /// The camera's frames from now on, whether or not they are kept.
    pub fn watch(&self) -> broadcast::Receiver<Packet> {
        self.live.get_or_init(|| broadcast::channel(LIVE_BACKLOG).0).subscribe()
    }

    pub fn show(&self, packet: &Packet) {
        // It fails only when nobody is watching.
        drop(self.live.get().map(|live| live.send(packet.clone())));
    }

    pub fn remove(&self, sequence: u64) -> Result<()> {
        chunk::delete(&self.table(sequence))?;
        let mut listing = lock(&self.listing);
        listing.chunks.remove(&sequence);
        listing.damaged.remove(&sequence);
        Ok(())
    }

    /// Destroys the damaged chunks that are due, judging by the path of their table.
    pub fn discard_damaged(&self, is_due: impl Fn(&Path) -> bool) -> Result<()> {
        let damaged = Vec::from_iter(lock(&self.listing).damaged.keys().copied());
        for sequence in damaged.into_iter().filter(|sequence| is_due(&self.table(*sequence))) {
            blank_outside(&self.table(sequence).with_extension(DATA), std::iter::empty())?;
            self.remove(sequence)?;
        }
        Ok(())
    }

    /// Keeps the frames of `span` that are still in memory from being written.
    pub fn forbid(&self, timebase: &Timebase, span: Span<Stream>) {
        let mut editing = lock(&self.editing);
        let surplus = editing.erased.len().saturating_sub(MOST_ERASURES);
        editing.erased.drain(..surplus);
        editing.erased.push((timebase.clone(), span));
    }

    /// Puts every frame that has been written into its table. Those that cannot be are cut off.
    pub fn settle(&self) {
        let mut editing = lock(&self.editing);
        if editing.open.as_mut().is_some_and(|open| open.flush(self).is_err()) {
            drop(self.close(&mut editing));
        }
    }

    fn close(&self, editing: &mut Editing) -> Result<()> {
        let closed = editing.open.take().map_or(Ok(()), |open| open.close(self));
        lock(&self.listing).active = None;
        closed
    }

    /// Erases the frames of `range`, and those after it up to the next key frame, which cannot be shown without them.
    pub fn erase(&self, chunk: &Chunk, range: Span<Stream>) -> Result<()> {
        anyhow::ensure!(!chunk.is_away(), "the disk with its video is not there");
        let erase =
            || chunk.erase(range).with_context(|| format!("cannot erase in {}", chunk.data().display()));
        let mut editing = lock(&self.editing);
        if let Some(open) = editing.open.as_mut().filter(|_| self.is_being_written(chunk)) {
            let flushed = open.flush(self);
            let records = chunk.records();
            let last =
                records.iter().rposition(|record| record.is_none_or(|record| record.kind != Kind::Sound));
            // It carries on, unless the frames to come need one that goes.
            if flushed.is_ok() && chunk.touched_by(range).iter().all(|(place, _)| Some(*place) < last) {
                return erase();
            }
            drop(self.close(&mut editing));
        }
        drop(editing);
        erase()?;
        match Chunk::open(&chunk.path, chunk.sequence)? {
            Found::Chunk(rest) => _ = lock(&self.listing).chunks.insert(rest.sequence, Arc::new(rest)),
            Found::Empty | Found::Damaged => self.remove(chunk.sequence)?,
        }
        Ok(())
    }
}
