//! Writes what is known of subjects, beside the ticks that show them.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use bytemuck::Zeroable;

use super::Writer;
use crate::archive::store::format::{Location, Timebase};
use crate::archive::store::notes::{Look, Note, Shows, SubjectId};
use crate::archive::store::segment::{PICTURES, SUBJECTS, Segment};
use crate::grounding::quantise;
use crate::sync::lock;
use crate::time::{Stream, Time};
use crate::tracking::Rect;
use crate::watchdog::Task;

impl Writer {
    /// Stores each note with its tick. One whose tick was never stored, or has been erased, is dropped.
    pub fn note(&mut self, timebase: &Timebase, mut notes: Vec<Note>) -> Result<()> {
        let _task = Task::quick("writing subjects");
        let _editing = lock(&self.ring.editing);
        notes.sort_by_key(|note| note.time);
        for notes in notes.chunk_by(|a, b| a.time == b.time) {
            if let Some(segment) = self.ring.showing(timebase, notes[0].time) {
                self.write_notes(&segment, notes)?;
            }
        }
        Ok(())
    }

    /// As [`Self::note`], for a subject's look. `jpeg` is empty if pictures are not kept.
    pub fn portray(
        &mut self,
        timebase: &Timebase,
        (id, time, rect): (SubjectId, Time<Stream>, Rect),
        embedding: &[f32],
        jpeg: &[u8],
    ) -> Result<()> {
        let _task = Task::quick("writing subjects");
        let ring = self.ring.clone();
        let _editing = lock(&ring.editing);
        let Some(segment) = ring.showing(timebase, time) else { return Ok(()) };
        let thumbnail = self.write_thumbnail(&segment, jpeg).unwrap_or(Location::zeroed());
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
    fn write_thumbnail(&mut self, segment: &Segment, jpeg: &[u8]) -> Option<Location> {
        if jpeg.is_empty() || !self.pictures.allows(jpeg.len()) {
            return None;
        }
        let file = File::options().write(true).open(segment.file(PICTURES)).ok()?;
        let picture_offset = u32::try_from(file.metadata().ok()?.len()).ok()?;
        let picture_bytes = jpeg.len() as u32;
        self.quota.spend(jpeg.len());
        file.write_all_at(jpeg, picture_offset.into()).ok()?;
        if let Some(open) = self.open.as_mut().filter(|open| open.segment.sequence == segment.sequence) {
            open.picture_bytes = picture_offset + picture_bytes;
        }
        Some(Location {
            picture_checksum: crc32fast::hash(jpeg),
            picture_offset,
            picture_bytes,
            ..Location::zeroed()
        })
    }
}
