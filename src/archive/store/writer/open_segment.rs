//! The segment that a writer is filling.
//!
//! Writes go through the file and never through the map, so a full disk is an error and not a SIGBUS. A
//! segment is never reopened to append to it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use bytemuck::Zeroable;
use rustix::fs::{FallocateFlags, fallocate};

use super::SegmentLimits;
use crate::archive::store::format::{Content, Header, Location, Tick, Timebase};
use crate::archive::store::pictures::PictureStore;
use crate::archive::store::ring::Ring;
use crate::archive::store::segment::{INDEX, PICTURES, SUBJECTS, Segment};
use crate::archive::store::subjects;
use crate::time::{Stream, Time};

/// The last frame that was encoded, which repeated ticks share.
pub struct Frame {
    pub codes: Vec<i8>,
    pub scale: f32,
    pub picture: Vec<u8>,
}

/// How much of that frame a segment has.
#[derive(Clone, Copy)]
enum Stored {
    Nothing,
    /// The frame has since got a newer picture.
    Embedding(Location),
    All(Location),
}

pub struct OpenSegment {
    pub segment: Arc<Segment>,
    pub start: Time<Stream>,
    index: File,
    pictures: io::Result<File>,
    subjects: Option<File>,
    rows: usize,
    pub picture_bytes: u32,
    stored: Stored,
    /// Why its latest picture could not be written.
    pub fault: Option<String>,
    /// A segment says only once that pictures are being lost.
    has_warned: bool,
    pub unsynced_since: Option<Instant>,
}

impl OpenSegment {
    /// Adds a segment to the ring. Its index gets its name only once it has its header, and all the room it needs.
    pub fn create(
        ring: &Ring,
        header: Header,
        start: Time<Stream>,
        store: &PictureStore,
        follows_subjects: bool,
    ) -> Result<Self> {
        let sequence = ring.next_sequence();
        let draft = ring.folder().join("draft");
        let index = File::create(&draft)?;
        let size = header.row_offset(header.capacity);
        match fallocate(&index, FallocateFlags::empty(), 0, size as u64) {
            Err(rustix::io::Errno::OPNOTSUPP) => index.write_all_at(&vec![0; size], 0)?,
            other => other.map_err(io::Error::from)?,
        }
        index.write_all_at(&header.encode()?, 0)?;
        index.sync_all()?;
        let path = ring.path(sequence, INDEX);
        fs::rename(&draft, &path)?;

        let pictures = store.create(&ring.path(sequence, PICTURES), header.salt);
        let warn =
            |error: io::Error| tracing::warn!(camera = header.camera, "subjects are not stored: {error}");
        let subjects = if follows_subjects {
            subjects::create(&ring.path(sequence, SUBJECTS)).map_err(warn).ok()
        } else {
            None
        };
        File::open(ring.folder())?.sync_all()?;
        let segment = Arc::new(Segment::open(&path, sequence)?.context("a new segment did not read back")?);
        ring.begin(segment.clone());
        Ok(Self {
            segment,
            start,
            index,
            pictures,
            subjects,
            rows: 0,
            picture_bytes: 0,
            stored: Stored::Nothing,
            fault: None,
            has_warned: false,
            unsynced_since: None,
        })
    }

    pub fn has_room(&self, limits: SegmentLimits, timebase: &Timebase, start: Time<Stream>) -> bool {
        let header = &self.segment.header;
        header.timebase == *timebase
            && self.segment.len() < header.capacity
            && start - self.start < limits.length
            && u64::from(self.picture_bytes) < limits.bytes / 2
            // On a full disk it is closed, so that its pictures can make way for new ones.
            && (self.fault.is_none() || self.picture_bytes == 0)
    }

    /// What its embeddings and pictures take.
    pub fn frame_bytes(&self) -> usize {
        self.rows * self.segment.header.space.dimensions + self.picture_bytes as usize
    }

    pub fn frame_changed(&mut self) {
        self.stored = Stored::Nothing;
    }

    pub fn picture_changed(&mut self) {
        if let Stored::All(location) = self.stored {
            self.stored = Stored::Embedding(location);
        }
    }

    /// Writes what the segment lacks of `frame`. Even a repeated one is written anew at the start of a segment, so
    /// that each stands alone.
    pub fn store(&mut self, frame: &Frame, store: &mut PictureStore) -> Result<Content> {
        Ok(match self.stored {
            Stored::All(location) => Content::Repeated(location),
            Stored::Embedding(location) => {
                Content::Repeated(self.store_picture(location, &frame.picture, store))
            }
            Stored::Nothing => {
                let location = self.store_embedding(frame)?;
                Content::Encoded(self.store_picture(location, &frame.picture, store))
            }
        })
    }

    fn store_embedding(&mut self, frame: &Frame) -> Result<Location> {
        let bytes: &[u8] = bytemuck::cast_slice(&frame.codes);
        self.index.write_all_at(bytes, self.segment.header.row_offset(self.rows) as u64)?;
        let row = self.rows as u32;
        self.rows += 1;
        Ok(Location { row, scale: frame.scale, row_checksum: crc32fast::hash(bytes), ..Location::zeroed() })
    }

    /// The index has its room already, so a full disk costs the picture but not the frame.
    fn store_picture(&mut self, embedding: Location, jpeg: &[u8], store: &mut PictureStore) -> Location {
        let is_capped = !jpeg.is_empty() && !store.allows(jpeg.len());
        if !jpeg.is_empty() && !is_capped {
            self.fault = match &self.pictures {
                Ok(file) => {
                    file.write_all_at(jpeg, self.picture_bytes.into()).err().map(|error| error.to_string())
                }
                Err(error) => Some(error.to_string()),
            };
        }
        let loss = self.fault.as_deref().or(is_capped.then_some("they are over retention.pictures_per_day"));
        if let Some(why) = loss.filter(|_| !self.has_warned) {
            tracing::warn!(camera = self.segment.header.camera, "some pictures are not stored: {why}");
            self.has_warned = true;
        }
        let written = if loss.is_none() { jpeg } else { &[] };
        let location = Location {
            picture_checksum: crc32fast::hash(written),
            picture_offset: self.picture_bytes,
            picture_bytes: written.len() as u32,
            ..embedding
        };
        self.picture_bytes += location.picture_bytes;
        self.stored = Stored::All(location);
        location
    }

    pub fn push(&mut self, tick: Tick) -> Result<()> {
        let header = &self.segment.header;
        let index = self.segment.len();
        self.index.write_all_at(&tick.encode(header.salt, index), header.tick_offset(index) as u64)?;
        self.segment.publish(index + 1);
        self.unsynced_since.get_or_insert_with(Instant::now);
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        self.unsynced_since = None;
        // The index is flushed even if the pictures' disk has failed.
        let others = self.subjects.iter().chain(&self.pictures).try_for_each(File::sync_data);
        Ok(others.and(self.index.sync_data())?)
    }

    /// Gives back the room that it did not use.
    pub fn close(mut self) -> Result<()> {
        self.index.set_len(self.segment.header.row_offset(self.rows) as u64)?;
        self.sync()
    }
}
