//! One camera's segments, oldest first.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};

use super::album;
use super::segment::{INDEX, PICTURES, SUBJECTS, Segment};
use crate::files;
use crate::sync::lock;

#[derive(Default)]
struct State {
    segments: Vec<Arc<Segment>>,
    /// Segments whose header cannot be read. They stay on disk until the ring rolls past them.
    damaged: Vec<u64>,
    /// The segment being written, which must not expire.
    active: Option<u64>,
    next: u64,
}

pub struct Ring {
    folder: PathBuf,
    state: Mutex<State>,
    /// Held while ticks are written or erased. It is true if the writer must begin a new segment, as what it would
    /// refer to in this one may be gone.
    pub(super) editing: Mutex<bool>,
}

/// Takes the folder for this process, for as long as the returned file stays open.
pub fn claim(folder: &Path, wait: bool) -> Result<File> {
    files::create_dir(folder)?;
    let path = folder.join("lock");
    let file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    let taken = if wait { file.lock().map_err(TryLockError::Error) } else { file.try_lock() };
    match taken {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!("another momentd is using {}", folder.display()),
        Err(TryLockError::Error(error)) => {
            Err(error).with_context(|| format!("cannot lock {}", path.display()))
        }
    }
}

impl Ring {
    /// The caller must have [`claim`]ed the folder, or one above it.
    pub fn open(folder: &Path) -> Result<Arc<Self>> {
        files::create_dir(folder)?;
        let ring = Self { folder: folder.into(), state: Mutex::default(), editing: Mutex::default() };
        let mut sequences = Vec::new();
        for entry in fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))? {
            let name = entry?.file_name();
            let stem = name.to_str().and_then(|name| name.strip_suffix(INDEX)?.strip_suffix('.'));
            sequences.extend(stem.and_then(|stem| stem.parse::<u64>().ok()));
        }
        // Left by a power cut, or by a disk that was away when their index expired.
        for path in files::entries(folder).map(|entry| entry.path()) {
            if path.extension().is_some_and(|kind| kind == PICTURES || kind == SUBJECTS)
                && !path.with_extension(INDEX).exists()
            {
                album::remove(&path)
                    .unwrap_or_else(|error| tracing::warn!("cannot delete {}: {error}", path.display()));
            }
        }
        sequences.sort_unstable();
        let mut state = State { next: sequences.last().map_or(0, |last| last + 1), ..State::default() };
        for sequence in sequences {
            let path = ring.path(sequence, INDEX);
            match Segment::open(&path, sequence)? {
                Some(segment) if segment.len() > 0 => state.segments.push(Arc::new(segment)),
                Some(_) => ring.delete(sequence)?,
                None => {
                    tracing::error!("{} is damaged; its footage is lost", path.display());
                    state.damaged.push(sequence);
                }
            }
        }
        *lock(&ring.state) = state;
        Ok(Arc::new(ring))
    }

    pub fn segments(&self) -> Vec<Arc<Segment>> {
        lock(&self.state).segments.clone()
    }

    pub(super) fn newest(&self) -> Option<Arc<Segment>> {
        lock(&self.state).segments.last().cloned()
    }

    pub(super) fn newest_that(&self, fits: impl Fn(&Segment) -> bool) -> Option<Arc<Segment>> {
        lock(&self.state).segments.iter().rfind(|segment| fits(segment)).cloned()
    }

    /// The sequence numbers of the segments that cannot be read at all.
    pub fn damaged(&self) -> Vec<u64> {
        lock(&self.state).damaged.clone()
    }

    pub(super) fn sealed(&self) -> Vec<Arc<Segment>> {
        let state = lock(&self.state);
        state.segments.iter().filter(|segment| Some(segment.sequence) != state.active).cloned().collect()
    }

    pub(super) fn path(&self, sequence: u64, kind: &str) -> PathBuf {
        self.folder.join(format!("{sequence:012}.{kind}"))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn next_sequence(&self) -> u64 {
        lock(&self.state).next
    }

    pub(super) fn begin(&self, segment: Arc<Segment>) {
        let mut state = lock(&self.state);
        (state.active, state.next) = (Some(segment.sequence), segment.sequence + 1);
        state.segments.push(segment);
    }

    pub(super) fn end(&self) {
        lock(&self.state).active = None;
    }

    /// Puts what `make` gives in the place of `old`, unless that has expired.
    pub(super) fn replace(&self, old: &Arc<Segment>, make: impl FnOnce() -> Result<Segment>) -> Result<()> {
        if let Some(place) = lock(&self.state).segments.iter_mut().find(|segment| Arc::ptr_eq(segment, old)) {
            *place = Arc::new(make()?);
        }
        Ok(())
    }

    /// Deletes a segment, and any damaged ones before it.
    pub fn remove(&self, sequence: u64) -> Result<()> {
        lock(&self.state).segments.retain(|segment| segment.sequence != sequence);
        self.delete(sequence)?;
        self.discard_damaged(sequence)
    }

    pub fn discard_damaged(&self, before: u64) -> Result<()> {
        let damaged: Vec<u64> =
            lock(&self.state).damaged.extract_if(.., |damaged| *damaged < before).collect();
        damaged.into_iter().try_for_each(|sequence| self.delete(sequence))
    }

    fn delete(&self, sequence: u64) -> Result<()> {
        // The index last: nothing would ever find the others without it.
        for path in [PICTURES, SUBJECTS, INDEX].map(|kind| self.path(sequence, kind)) {
            album::remove(&path).with_context(|| format!("cannot delete {}", path.display()))?;
        }
        Ok(())
    }
}
