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

    fn erase(&self, range: Span<Stream>) -> Result<Nanos> {
        self.rewrite(range, |_| Content::Unexamined(Reason::Erased))
    }

    fn drop_pictures(&self, range: Span<Stream>) -> Result<Nanos> {
        let bare = |place| Place { picture_checksum: 0, picture_bytes: 0, ..place };
        self.rewrite(range, |content| match content {
            Content::Encoded(place) => Content::Encoded(bare(place)),
            Content::Held(place) => Content::Held(bare(place)),
            unexamined => unexamined,
        })
    }

    /// Changes the ticks that touch `range`, and gives how long they are. Then it blanks whatever no tick refers to,
    /// so that running it again completes it.
    fn rewrite(&self, range: Span<Stream>, change: impl Fn(Content) -> Content) -> Result<Nanos> {
        let (header, index, mut erased) =
            (&self.header, File::options().write(true).open(self.file(INDEX))?, 0);
        let reading = lock(&self.checked);
        for slot in 0..self.len() {
            let changes =
                |tick: &Tick| change(tick.content) != tick.content && tick.span.within(range).is_some();
            let Some(tick) = self.tick(slot).filter(changes) else { continue };
            index.write_all_at(
                &Tick { content: change(tick.content), ..tick }.encode(header.salt, slot),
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
        kept.retain(|place| place.picture_bytes > 0);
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

/// A picture that was taken in some time, and stands for later time too.
pub struct Echo {
    checksum: u32,
    /// The later time.
    pub span: Span<Stream>,
    /// The sequence numbers of the segments that show it.
    segments: Vec<u64>,
}

impl Ring {
    /// The last picture that a segment took in `range`, if it is shown after that.
    pub fn echo(&self, segment: &Segment, range: Span<Stream>) -> Option<Echo> {
        let shown = |segment: &Segment| {
            let pictured =
                |tick: Tick| Some((tick.span, tick.place().filter(|place| place.picture_bytes > 0)?));
            Vec::from_iter(segment.ticks().into_iter().filter_map(pictured))
        };
        let own = shown(segment);
        let &(last, place) = own.iter().rfind(|(span, _)| span.start < range.end)?;
        let (taken, _) = own.iter().find(|(_, other)| other.picture_offset == place.picture_offset)?;
        taken.within(range)?;
        let mut echo = Echo {
            checksum: place.picture_checksum,
            span: Span { start: last.end, end: last.end },
            segments: Vec::new(),
        };
        // A segment that begins in a still scene has a copy of the picture.
        let mut later = self.segments();
        later.retain(|other| {
            other.sequence >= segment.sequence && other.header.timebase == segment.header.timebase
        });
        let ticks = later
            .iter()
            .flat_map(|one| shown(one).into_iter().map(|(span, place)| (one.sequence, span, place)));
        let after = ticks.filter(|(_, span, _)| span.start >= last.end);
        for (sequence, span, _) in
            after.take_while(|(.., other)| other.picture_checksum == place.picture_checksum)
        {
            echo.span.end = span.end;
            echo.segments.push(sequence);
        }
        echo.segments.dedup();
        Some(echo)
    }

    /// Erases each tick of a segment that touches `range`, and gives how long they were. Ticks after it that show a
    /// picture taken in it lose that picture. Of a damaged segment, all goes.
    pub fn erase(&self, sequence: u64, range: Span<Stream>) -> Result<Nanos> {
        let (mut news, segments) = (lock(&self.editing), self.segments());
        let cannot = |sequence| move || format!("cannot erase in {}", self.path(sequence, INDEX).display());
        if self.damaged().contains(&sequence) {
            return self.wipe(sequence).map(|()| 0).with_context(cannot(sequence));
        }
        let Some(segment) = segments.iter().find(|segment| segment.sequence == sequence) else {
            return Ok(0);
        };
        crate::files::remove_if_there(&self.folder().join("recoded"))?;
        let echo = self.echo(segment, range);
        news.pictures.extend(echo.as_ref().map(|echo| echo.checksum));
        let showing = echo.as_ref().map_or(&[][..], |echo| &echo.segments);
        news.in_newest |= showing.iter().chain([&sequence]).any(|one| self.is_being_written(*one));
        // The latest first, so that an erasure that is cut short finds the rest when it is sent again.
        for later in segments.iter().rev().filter(|later| showing.contains(&later.sequence)) {
            let span = echo.as_ref().map_or(range, |echo| echo.span);
            later.drop_pictures(span).with_context(cannot(later.sequence))?;
        }
        segment.erase(range).with_context(cannot(sequence))
    }

    /// Its emptied index stays, as the sign that footage was lost.
    fn wipe(&self, sequence: u64) -> Result<()> {
        ensure!(!album::is_away(&self.path(sequence, PICTURES)), "the disk with its pictures is not there");
        for kind in [PICTURES, SUBJECTS, INDEX] {
            match File::options().write(true).open(self.path(sequence, kind)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => blank(&file?, 0, std::iter::empty())?,
            }
        }
        Ok(())
    }
}
