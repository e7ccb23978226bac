//! Footage that must not expire or be erased. A hold is pinned to the clocks that its footage is stored by, so neither
//! a step of the wall clock nor a new date for an import can move it off.

mod backup;
mod file;
pub(super) mod requests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use backup::{StatedHold, held_tables, stated_holds};
pub use file::{Holds, check_holds, hold_on};
pub use requests::{HoldList, HoldRange, ListHolds, SetHold};

use super::catalog::{Catalog, CatalogRing};
use super::store::{Chunk, Timebase};
use crate::name::Name;
use crate::time::{Mapping, Span, Stream, Wall};

/// A boot's number, or a file's hash.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Clock {
    Boot(u32),
    Media(String),
}

impl Clock {
    fn of(timebase: &Timebase) -> Self {
        match timebase {
            Timebase::Boot { boot, .. } => Self::Boot(*boot),
            media => Self::Media(media.source().unwrap_or_default()),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Hold {
    cameras: BTreeSet<Name>,
    span_ns: Span<Wall>,
    note: String,
    /// The segments that stay, by each ring's folder under `data_dir`.
    segments: BTreeMap<PathBuf, BTreeSet<u64>>,
    /// The time in them that may not be erased.
    #[serde(default)]
    pins: BTreeMap<PathBuf, Vec<(Clock, Span<Stream>)>>,
}

impl Hold {
    fn pins(&self, listed: &CatalogRing, timebase: &Timebase) -> impl Iterator<Item = Span<Stream>> {
        let clock = Clock::of(timebase);
        let all = self.pins.get(&listed.key).into_iter().flatten();
        all.filter(move |(other, _)| *other == clock).map(|(_, span)| *span)
    }

    fn pin(&mut self, listed: &CatalogRing, timebase: &Timebase, span: Span<Stream>) {
        let clock = Clock::of(timebase);
        let pins = self.pins.entry(listed.key.clone()).or_default();
        match pins.iter_mut().find(|(other, pinned)| *other == clock && pinned.within(span).is_some()) {
            Some((_, pinned)) => {
                *pinned = Span { start: pinned.start.min(span.start), end: pinned.end.max(span.end) }
            }
            None => pins.push((clock, span)),
        }
    }

    fn keeps(&self, listed: &CatalogRing, sequence: u64) -> bool {
        self.segments.get(&listed.key).is_some_and(|kept| kept.contains(&sequence))
    }

    /// Takes in whatever lies in its range now, and lets go of nothing.
    fn gather(&mut self, listed: &CatalogRing, mapping: &Mapping) {
        let had_pins = self.pins.contains_key(&listed.key);
        for segment in listed.ring.segments() {
            let Some(own) = segment.span() else { continue };
            let wanted = self.span_ns.counted_from(listed.zero(&segment, mapping));
            if own.within(wanted).is_some() {
                self.pin(listed, &segment.header.timebase, wanted);
            } else if !had_pins && self.keeps(listed, segment.sequence) {
                // It was held by its number alone, and has moved since. Which part was meant is not known.
                self.pin(listed, &segment.header.timebase, own);
            }
            if self.pins(listed, &segment.header.timebase).any(|pinned| pinned.within(own).is_some()) {
                self.segments.entry(listed.key.clone()).or_default().insert(segment.sequence);
            }
        }
        // A second stream may have been recorded while the indexed one was down.
        for chunk in listed.video_in(self.span_ns, mapping) {
            let timebase = &chunk.header.timebase;
            self.pin(listed, timebase, self.span_ns.counted_from(listed.zero_of(timebase, mapping)));
        }
    }

    fn keeps_video(&self, listed: &CatalogRing, chunk: &Chunk) -> bool {
        self.pins(listed, &chunk.header.timebase).any(|pinned| pinned.within(chunk.span).is_some())
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HoldSet {
    holds: BTreeMap<Name, Hold>,
}

impl HoldSet {
    fn gather(&mut self, catalog: &Catalog) {
        for hold in self.holds.values_mut() {
            for listed in &catalog.rings {
                if hold.cameras.contains(&listed.camera) {
                    hold.gather(listed, &catalog.mapping);
                }
            }
        }
    }

    fn protect(&self, catalog: &Catalog) {
        for listed in &catalog.rings {
            let kept = self.holds.values().filter_map(|hold| hold.segments.get(&listed.key));
            listed.ring.hold(kept.flatten().copied().collect());
        }
    }

    /// Whether the holds leave half of each budget to new footage.
    pub fn fits(&self, catalog: &Catalog) -> bool {
        let mut held = BTreeMap::<&Name, u64>::new();
        for listed in &catalog.rings {
            *held.entry(&listed.camera).or_default() += bytes(listed, &Vec::from_iter(self.holds.values()));
        }
        held.iter().all(|(camera, bytes)| *bytes <= catalog.cameras.retention(camera).max_bytes / 2)
            && held.values().sum::<u64>() <= catalog.cameras.budget() / 2
    }

    fn first(&self, covers: impl Fn(&Hold) -> bool) -> Option<&Name> {
        self.holds.iter().find(|(_, hold)| covers(hold)).map(|(name, _)| name)
    }

    /// A hold whose stated range has some of this time.
    pub fn at(&self, camera: &Name, span: Span<Wall>) -> Option<&Name> {
        self.first(|hold| hold.cameras.contains(camera) && hold.span_ns.within(span).is_some())
    }

    /// A hold that keeps some of this time, on one of a ring's clocks.
    pub fn on(&self, listed: &CatalogRing, timebase: &Timebase, span: Span<Stream>) -> Option<&Name> {
        self.first(|hold| hold.pins(listed, timebase).any(|pinned| pinned.within(span).is_some()))
    }

    pub fn names(&self, camera: &Name) -> bool {
        self.first(|hold| hold.cameras.contains(camera)).is_some()
    }

    pub fn of_chunk(&self, listed: &CatalogRing, chunk: &Chunk) -> Option<&Name> {
        self.first(|hold| hold.keeps_video(listed, chunk))
    }

    pub fn of_segment(&self, listed: &CatalogRing, sequence: u64) -> Option<&Name> {
        self.first(|hold| hold.keeps(listed, sequence))
    }
}

/// The disk space of what `holds` keep of a ring.
fn bytes(listed: &CatalogRing, holds: &[&Hold]) -> u64 {
    let (mut segments, mut chunks) = (listed.ring.segments(), listed.ring.video.chunks());
    segments.retain(|segment| holds.iter().any(|hold| hold.keeps(listed, segment.sequence)));
    chunks.retain(|chunk| holds.iter().any(|hold| hold.keeps_video(listed, chunk)));
    segments.iter().map(|segment| segment.all_bytes()).chain(chunks.iter().map(|chunk| chunk.bytes)).sum()
}
