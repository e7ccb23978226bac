//! Destroys footage by overwriting it where it lies, which needs no free space.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};

use super::album;
use super::format::{Content, Place, Reason, Tick};
use super::notes::{Note, Notes, PARTIAL, SLOT};
use super::ring::Ring;
use super::segment::{INDEX, PICTURES, SUBJECTS, Segment};
use crate::sync::lock;
use crate::time::{Nanos, Span, Stream};

/// Zeroes all of `file` from the offset `from` on, but for the ranges `kept`, which are in order.
fn blank(file: &File, mut from: u64, kept: impl Iterator<Item = Range<u64>>) -> std::io::Result<()> {
    let (length, zeroes) = (file.metadata()?.len(), vec![0; 1 << 16]);
    for range in kept.chain(std::iter::once(length..length)) {
        let end = range.start.min(length);
        for offset in (from..end).step_by(zeroes.len()) {
            file.write_all_at(&zeroes[..zeroes.len().min((end - offset) as usize)], offset)?;
        }
        from = from.max(range.end);
    }
    file.sync_data()
}

impl Segment {
    /// Blanks each note but those about a tick that is still there, and gives the thumbnails of those.
    fn erase_notes(&self, ticks: &[Tick]) -> Result<Vec<Place>> {
        let file = match File::options().read(true).write(true).open(self.file(SUBJECTS)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            file => file?,
        };
        let mut bytes = Vec::new();
        (&file).read_to_end(&mut bytes)?;
        let notes = Notes::decode(&bytes);
        let stays = |note: &Note| {
            let tick = ticks.get(ticks.partition_point(|tick| tick.span.end <= note.time));
            tick.is_some_and(|tick| {
                tick.span.start <= note.time && tick.content != Content::Unexamined(Reason::Erased)
            })
        };
        let kept = || notes.list.iter().zip(&notes.places).filter(|(note, _)| stays(note));
        if !notes.whole {
            // Blanking takes the damage away, but not the loss.
            file.write_all_at(PARTIAL, 0)?;
        }
        blank(&file, SLOT as u64, kept().map(|(_, place)| place.clone()))?;
        Ok(kept().filter_map(|(note, _)| Some(note.look()?.thumbnail)).collect())
    }

    /// The ticks go first, and then whatever no tick refers to, so that running it again completes it.
    fn erase(&self, range: Span<Stream>) -> Result<Nanos> {
        let (header, index, mut erased) =
            (&self.header, File::options().write(true).open(self.file(INDEX))?, 0);
        let (reading, content) = (lock(&self.checked), Content::Unexamined(Reason::Erased));
        for slot in 0..self.len() {
            let Some(tick) =
                self.tick(slot).filter(|tick| tick.content != content && tick.span.within(range).is_some())
            else {
                continue;
            };
            index.write_all_at(
                &Tick { content, ..tick }.encode(header.salt, slot),
                header.tick_offset(slot) as u64,
            )?;
            erased += tick.span.length();
        }
        drop(reading);
        index.sync_data()?;
        let ticks = self.ticks();
        let (mut kept, row) = (Vec::from_iter(ticks.iter().filter_map(Tick::place)), |row: u32| {
            header.row_offset(row as usize) as u64
        });
        blank(&index, row(0), kept.iter().map(|place| row(place.row)..row(place.row + 1)))?;
        kept.extend(self.erase_notes(&ticks)?);
        kept.sort_by_key(|place| place.picture_offset);
        let jpegs = kept.iter().map(|place| {
            place.picture_offset.into()..u64::from(place.picture_offset) + u64::from(place.picture_bytes)
        });
        ensure!(!album::is_away(&self.file(PICTURES)), "the disk with its pictures is not there");
        match File::options().write(true).open(self.file(PICTURES)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            pictures => blank(&pictures?, 0, jpegs)?,
        }
        Ok(erased)
    }
}

impl Ring {
    /// Erases each tick of a segment that touches `range`, and gives how long they were.
    pub fn erase(&self, sequence: u64, range: Span<Stream>) -> Result<Nanos> {
        let mut must_seal = lock(&self.editing);
        let Some(segment) = self.segments().into_iter().find(|segment| segment.sequence == sequence) else {
            return Ok(0);
        };
        *must_seal |= self.newest().is_some_and(|newest| newest.sequence == sequence);
        crate::files::remove_if_there(&self.folder().join("recoded"))?;
        segment.erase(range).with_context(|| format!("cannot erase in {}", segment.file(INDEX).display()))
    }
}
