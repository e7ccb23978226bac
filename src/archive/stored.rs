//! Any one ring of a device, placed on the wall clock.

use std::path::PathBuf;
use std::sync::Arc;

use super::footage::Snapshot;
use super::store::{Import, Ring, Segment, Timebase, When};
use crate::name::Name;
use crate::time::{Mapping, Span, Stream, Time, Wall};

#[derive(Clone)]
pub struct Stored {
    pub camera: Name,
    pub zone: Option<Name>,
    pub ring: Arc<Ring>,
    /// Its folder under `data_dir`.
    pub key: PathBuf,
    pub import: Option<Arc<Import>>,
}

impl Stored {
    /// The wall time at which a segment's clock read zero.
    pub fn zero(&self, segment: &Segment, mapping: &Mapping) -> Time<Wall> {
        self.import.as_ref().map_or_else(|| segment.header.timebase.zero(mapping), |import| import.start)
    }

    /// A part of a segment, in terms that outlast a step of the clock.
    pub fn when(&self, segment: &Segment, span: Span<Stream>) -> When {
        match (&self.import, &segment.header.timebase) {
            (Some(import), _) => When::Dated(span.placed(import.start)),
            (None, Timebase::Boot { boot, .. }) => When::Boot(*boot, span),
            (None, Timebase::Media { placed, .. }) => When::Boot(placed.boot, span.placed(placed.uptime)),
        }
    }

    /// The hash of the file that it was indexed from, if it was.
    pub fn source(&self) -> Option<String> {
        self.ring.segments().iter().find_map(|segment| segment.header.timebase.source())
    }

    pub fn snapshot(&self) -> Snapshot {
        self.import
            .as_ref()
            .map_or_else(|| Snapshot::of(&self.ring), |import| Snapshot::imported(&self.ring, import))
    }

    fn placed(&self, segment: &Segment, mapping: &Mapping) -> Option<Span<Wall>> {
        Some(segment.span()?.placed(self.zero(segment, mapping)))
    }

    pub fn segments_in(&self, range: Span<Wall>, mapping: &Mapping) -> Vec<Arc<Segment>> {
        let mut segments = self.ring.segments();
        segments
            .retain(|segment| self.placed(segment, mapping).is_some_and(|span| span.within(range).is_some()));
        segments
    }

    /// The segments that may have anything of `range`, by number, each with itself unless it is damaged. Ticks can
    /// be lost while their pictures stay, so a segment reaches as far as the readable ones on either side.
    pub fn may_have(&self, range: Span<Wall>, mapping: &Mapping) -> Vec<(u64, Option<Arc<Segment>>)> {
        let whole = self.import.as_ref().map_or(Span::ALWAYS, |import| Span {
            start: import.start,
            end: import.length.map_or(Time::MAX, |length| import.start + length),
        });
        let segments = self.ring.segments();
        let placed = Vec::from_iter(
            segments.iter().filter_map(|one| Some((one.sequence, self.placed(one, mapping)?))),
        );
        let between = |sequence: u64| Span {
            start: placed
                .iter()
                .rfind(|(other, _)| *other < sequence)
                .map_or(whole.start, |(_, span)| span.end),
            end: placed.iter().find(|(other, _)| *other > sequence).map_or(whole.end, |(_, span)| span.start),
        };
        let has_ticks =
            |sequence| placed.iter().any(|(own, span)| *own == sequence && span.within(range).is_some());
        let readable = segments.iter().map(|segment| (segment.sequence, Some(segment.clone())));
        let all = readable.chain(self.ring.damaged().into_iter().map(|sequence| (sequence, None)));
        all.filter(|&(sequence, _)| {
            has_ticks(sequence)
                || !self.ring.is_being_written(sequence) && between(sequence).within(range).is_some()
        })
        .collect()
    }
}
