//! Every ring of a device at one instant: the cameras' own and those of imports, placed on the wall clock.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::cameras::{Cameras, check_known};
use super::footage::Snapshot;
use super::store::{Chunk, ExpiringRing, Import, Imports, Ring, Segment, StoredSpan, Timebase, Unfinished};
use crate::api::{Code, Problem};
use crate::files::FolderLock;
use crate::name::Name;
use crate::time::{Mapping, Span, Stream, Time, Wall};

pub struct Catalog {
    pub(super) cameras: Arc<Cameras>,
    pub(super) mapping: Mapping,
    /// The cameras' own first, and then each camera's imports in order of time.
    pub rings: Vec<CatalogRing>,
    /// By camera, why one of its imports cannot be opened.
    pub(super) unreadable: BTreeMap<Name, String>,
}

impl Catalog {
    pub(super) fn new(cameras: Arc<Cameras>, imports: &Imports, mapping: &Mapping) -> Self {
        let listed = |camera: &Name, zone: &Option<Name>, ring: &Arc<Ring>, import| CatalogRing {
            camera: camera.clone(),
            zone: zone.clone(),
            ring: ring.clone(),
            key: ring.folder().strip_prefix(&cameras.config.data_dir).unwrap_or(ring.folder()).into(),
            import,
        };
        let mut rings =
            Vec::from_iter(cameras.rings().map(|(camera, zone, ring)| listed(camera, zone, ring, None)));
        let mut unreadable = BTreeMap::new();
        for (camera, own) in &imports.cameras {
            for import in own.imports() {
                for (zone, ring) in &import.rings {
                    rings.push(listed(camera, zone, ring, Some(import.clone())));
                }
            }
            if let Some(why) = own.failures.values().next() {
                unreadable.insert(camera.clone(), why.clone());
            }
        }
        Self { cameras, mapping: mapping.clone(), rings, unreadable }
    }

    pub(super) fn rings_of(&self, camera: &Name) -> impl Iterator<Item = &CatalogRing> {
        self.rings.iter().filter(move |listed| listed.camera == *camera)
    }

    /// Each camera, with its zones. One that has left the settings is there for as long as it has footage.
    pub fn views(&self) -> BTreeMap<Name, BTreeSet<Name>> {
        let mut views =
            BTreeMap::from_iter(self.unreadable.keys().map(|camera| (camera.clone(), BTreeSet::new())));
        for (name, camera) in &self.cameras.config.cameras {
            views.insert(name.clone(), camera.zones.keys().cloned().collect());
        }
        for CatalogRing { camera, zone, ring, import, .. } in &self.rings {
            if import.is_some() || !ring.is_empty() {
                views.entry(camera.clone()).or_default().extend(zone.clone());
            }
        }
        views
    }

    /// They are read from the disk, as they have no rings to list.
    pub(super) fn unfinished_imports(&self) -> Vec<Unfinished> {
        Unfinished::list(&self.cameras.config.data_dir)
    }

    /// The cameras `named`, or all if none is, of those that are in the settings or have anything on the disk.
    pub(super) fn select(&self, named: &[String]) -> Result<BTreeSet<Name>, Problem> {
        let mut known = BTreeSet::from_iter(self.rings.iter().map(|listed| listed.camera.clone()));
        known.extend(self.unreadable.keys().chain(self.cameras.config.cameras.keys()).cloned());
        known.extend(self.unfinished_imports().into_iter().map(|import| import.camera));
        check_known(named, known.iter(), Code::UnknownCamera)?;
        known.retain(|camera| named.is_empty() || named.contains(&camera.to_string()));
        Ok(known)
    }
}

/// One ring, and whose it is.
pub struct CatalogRing {
    pub camera: Name,
    pub zone: Option<Name>,
    pub ring: Arc<Ring>,
    /// Its folder under `data_dir`.
    pub key: PathBuf,
    pub import: Option<Arc<Import>>,
}

impl CatalogRing {
    /// The wall time at which a segment's clock read zero.
    pub fn zero(&self, segment: &Segment, mapping: &Mapping) -> Time<Wall> {
        self.zero_of(&segment.header.timebase, mapping)
    }

    pub fn zero_of(&self, timebase: &Timebase, mapping: &Mapping) -> Time<Wall> {
        self.import.as_ref().map_or_else(|| timebase.zero(mapping), |import| import.start)
    }

    /// The chunks of video that have anything of `range`.
    pub fn video_in(&self, range: Span<Wall>, mapping: &Mapping) -> Vec<Arc<Chunk>> {
        let mut chunks = self.ring.video.chunks();
        chunks.retain(|chunk| {
            chunk.span.placed(self.zero_of(&chunk.header.timebase, mapping)).within(range).is_some()
        });
        chunks
    }

    /// A part of a segment, in terms that outlast a step of the clock.
    pub fn stored_span(&self, segment: &Segment, span: Span<Stream>) -> StoredSpan {
        match (&self.import, &segment.header.timebase) {
            (Some(import), _) => StoredSpan::Dated(span.placed(import.start)),
            (None, Timebase::Boot { boot, .. }) => StoredSpan::Boot(*boot, span),
            (None, Timebase::Media { placed, .. }) => {
                StoredSpan::Boot(placed.boot, span.placed(placed.uptime))
            }
        }
    }

    /// The hash of the file that it was indexed from, if it was.
    pub fn source(&self) -> Option<String> {
        self.ring.segments().iter().find_map(|segment| segment.header.timebase.source())
    }

    pub fn snapshot(&self) -> Snapshot {
        match &self.import {
            Some(import) => Snapshot::imported(&self.ring, import),
            None => Snapshot::of(&self.ring),
        }
    }

    pub fn expiring(&self, cameras: &Cameras) -> ExpiringRing {
        ExpiringRing {
            ring: self.ring.clone(),
            retention: cameras.retention(&self.camera),
            imported: self.import.as_ref().map(|import| (import.first_seen, import.start)),
        }
    }

    /// If it is an import's, keeps `momentd import` out of it until the lock is dropped.
    pub(super) fn claim(&self) -> anyhow::Result<Option<FolderLock>> {
        self.import.as_ref().map(|import| import.claim()).transpose()
    }

    pub(super) fn placed(&self, segment: &Segment, mapping: &Mapping) -> Option<Span<Wall>> {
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
