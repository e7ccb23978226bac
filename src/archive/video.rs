//! Finds the stored video of some time, and where the scene stood still.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Archive;
use super::catalog::CatalogRing;
use super::coverage::Place;
use super::scan::Selection;
use super::store::{Chunk, Kind, Reason, Record, VideoFormat};
use crate::api::Problem;
use crate::inference::Space;
use crate::time::{Mapping, Nanos, SECOND, Span, Time, Wall};

/// A frame stands for the scene for at most this long, which suits a 1 FPS camera.
pub const LONGEST_FRAME: Nanos = SECOND * 6 / 5;
/// For a frame with none before it to tell by.
const USUAL_FRAME: Nanos = SECOND / 10;

/// A stored frame of video or of sound.
#[derive(Clone)]
pub struct StoredFrame {
    pub time: Time<Wall>,
    record: Record,
    chunk: Arc<Chunk>,
}

impl StoredFrame {
    pub fn is_key(&self) -> bool {
        self.record.kind.is_key()
    }

    pub fn bytes(&self) -> u32 {
        self.record.bytes
    }

    pub fn format(&self) -> &VideoFormat {
        &self.chunk.header.video
    }

    pub fn matches(&self, data: &[u8]) -> bool {
        crc32fast::hash(data) == self.record.checksum
    }
}

/// Keeps one file open, as a long clip has hundreds.
#[derive(Default)]
pub struct FrameReader(Option<(Arc<Chunk>, File)>);

impl FrameReader {
    pub fn read(&mut self, StoredFrame { record, chunk, .. }: &StoredFrame) -> Result<Vec<u8>> {
        const GONE: &str = "the video has expired or been erased meanwhile, or cannot be read";
        let file = match self.0.take().filter(|(open, _)| Arc::ptr_eq(open, chunk)) {
            Some((_, file)) => file,
            None => File::open(chunk.data()).context(GONE)?,
        };
        let mut data = vec![0; record.bytes as usize];
        file.read_exact_at(&mut data, record.offset.into()).context(GONE)?;
        self.0 = Some((chunk.clone(), file));
        Ok(data)
    }
}

/// Frames that can be decoded in this order, from a key frame on. None is earlier than the first.
#[derive(Clone)]
pub struct Run {
    pub frames: Vec<StoredFrame>,
    pub span: Span<Wall>,
}

impl Run {
    /// Leaves out the frames that refer to what came before the first.
    fn new(mut frames: Vec<StoredFrame>) -> Option<Self> {
        let start = frames.first()?.time;
        frames.retain(|frame| frame.time >= start);
        let last = frames.iter().map(|frame| frame.time).max()?;
        let step = if last > start { (last - start) / (frames.len() as Nanos - 1) } else { USUAL_FRAME };
        Some(Self { span: Span { start, end: last + step.min(LONGEST_FRAME) }, frames })
    }

    /// As few of its frames as show all of `range`. The first may lie before it.
    fn around(&self, range: Span<Wall>) -> Option<Self> {
        let end = self.span.within(range)?.end;
        let first = self.frames.iter().rposition(|frame| frame.is_key() && frame.time <= range.start);
        let last = self.frames.iter().rposition(|frame| frame.time < range.end)?;
        let run = Self::new(self.frames.get(first.unwrap_or(0)..=last)?.to_vec())?;
        Some(Self { span: Span { end, ..run.span }, ..run })
    }

    /// Those of its frames that lie wholly in `room`, from a key frame on.
    fn inside(&self, room: Span<Wall>) -> Option<Self> {
        let frames = self.frames.iter().skip_while(|frame| !frame.is_key() || frame.time < room.start);
        let run = Self::new(frames.take_while(|frame| frame.time < room.end).cloned().collect())?;
        Some(Self { span: run.span.within(room)?, ..run })
    }
}

/// The video of one camera in a range.
#[derive(Default)]
pub struct Recorded {
    /// In order, and never overlapping.
    pub runs: Vec<Run>,
    /// In order.
    pub sound: Vec<StoredFrame>,
}

impl Recorded {
    /// A run fills only the time that earlier ones leave, but may cut short one that it starts near the end of.
    fn add(&mut self, run: Run) {
        let is_near_end = |other: &&mut Run| {
            (other.span.start + 1..other.span.end).contains(&run.span.start)
                && other.span.end - run.span.start < LONGEST_FRAME
                && run.span.end > other.span.end
        };
        if let Some(before) = self.runs.iter_mut().find(is_near_end)
            && let Some(shorter) = before.inside(Span { start: Time::MIN, end: run.span.start })
        {
            *before = shorter;
        }
        let starts = [Time::MIN].into_iter().chain(self.runs.iter().map(|other| other.span.end));
        let ends = self.runs.iter().map(|other| other.span.start).chain([Time::MAX]);
        let rooms = starts.zip(ends).map(|(start, end)| Span { start, end });
        let parts = rooms.filter(|room| room.within(run.span).is_some()).filter_map(|room| run.inside(room));
        self.runs.extend(Vec::from_iter(parts));
        self.runs.sort_by_key(|run| run.span.start);
    }

    /// With `checker`, every frame is read, and one that fails its checksum counts as missing.
    fn read(
        &mut self,
        listed: &CatalogRing,
        range: Span<Wall>,
        mapping: &Mapping,
        mut checker: Option<FrameReader>,
    ) {
        let mut runs: Vec<Vec<StoredFrame>> = Vec::new();
        let (mut is_broken, mut latest, mut next_chunk) = (true, Time::MIN, 0);
        let wanted = Span { start: range.start - LONGEST_FRAME, ..range };
        for chunk in listed.video_in(wanted, mapping).into_iter().filter(|chunk| chunk.data().exists()) {
            is_broken |= std::mem::replace(&mut next_chunk, chunk.sequence + 1) != chunk.sequence;
            let zero = listed.zero_of(&chunk.header.timebase, mapping);
            let stored = |record: Record| StoredFrame {
                time: zero + record.time.nanos(),
                record,
                chunk: chunk.clone(),
            };
            let mut is_intact = |frame: &StoredFrame| {
                checker
                    .as_mut()
                    .is_none_or(|reader| reader.read(frame).is_ok_and(|data| frame.matches(&data)))
            };
            let records =
                chunk.records().into_iter().filter(|record| record.is_none_or(|record| record.bytes > 0));
            for frame in records.map(|record| record.map(stored)) {
                let Some(frame) = frame.filter(&mut is_intact) else {
                    is_broken = true;
                    continue;
                };
                match frame.record.kind {
                    Kind::Sound => {
                        self.sound.extend((range.start..range.end).contains(&frame.time).then_some(frame));
                        continue;
                    }
                    Kind::Delta if is_broken => continue,
                    Kind::Delta => {}
                    Kind::Key if !is_broken && frame.time - latest <= LONGEST_FRAME => {}
                    Kind::Key | Kind::First => {
                        (is_broken, latest) = (false, frame.time);
                        runs.push(Vec::new());
                    }
                }
                latest = latest.max(frame.time);
                runs.last_mut().expect("a key frame came first").push(frame);
            }
        }
        runs.into_iter().filter_map(|frames| Run::new(frames)?.around(range)).for_each(|run| self.add(run));
    }
}

impl Archive {
    /// Of the whole picture. Imports fill the time that the camera's own video leaves.
    pub fn video(&self, place: &Place, mapping: &Mapping, checks_every_frame: bool) -> Recorded {
        let mut recorded = Recorded::default();
        for listed in self.catalog(mapping).rings_of(&place.camera) {
            recorded.read(listed, place.span, mapping, checks_every_frame.then(FrameReader::default));
        }
        recorded.sound.sort_by_key(|frame| frame.time);
        recorded
    }

    /// The stretches in which the whole picture was examined and did not change.
    pub fn stills(&self, place: &Place, mapping: &Mapping) -> Vec<Span<Wall>> {
        let mut stills: Vec<(Span<Wall>, [u32; 2])> = Vec::new();
        let catalog = self.catalog(mapping);
        for listed in catalog.rings_of(&place.camera).filter(|listed| listed.zone.is_none()) {
            for segment in listed.segments_in(place.span, mapping) {
                let zero = listed.zero(&segment, mapping);
                for tick in segment.ticks() {
                    let Some((span, seen)) = tick.span.placed(zero).within(place.span).zip(tick.location())
                    else {
                        continue;
                    };
                    let scene = [seen.row_checksum, seen.picture_checksum];
                    match stills.last_mut() {
                        Some((last, same)) if last.end == span.start && *same == scene => last.end = span.end,
                        _ => stills.push((span, scene)),
                    }
                }
            }
        }
        stills.into_iter().map(|(span, _)| span).filter(|span| span.length() > LONGEST_FRAME).collect()
    }

    /// The time that an answer would list as gaps, whatever its encoder.
    pub fn outages(&self, place: &Place, mapping: &Mapping) -> Result<Vec<(Span<Wall>, Reason)>, Problem> {
        let space = &Space { encoder: String::new(), preprocessing: String::new(), dimensions: 0 };
        let selection =
            Selection { cameras: &[place.camera.to_string()], zones: &[], range: place.span, space, mapping };
        let mut outages = Vec::new();
        self.scan(&selection, |footage| {
            if footage.zone == place.zone.as_ref() {
                outages.extend(footage.missing().filter(|(_, reason)| *reason != Reason::OtherEncoder));
            }
            Ok(())
        })?;
        Ok(outages)
    }
}
