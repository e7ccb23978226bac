//! A device's stored footage: the rings of its cameras and their zones, and its imports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::answer::{Code, Gap, Problem, Stretch};
use super::engine::Inquiry;
use super::footage::{Footage, Reel, Tail};
use super::request::Request;
use crate::config::{Config, Source};
use crate::files;
use crate::ingest::{State, Status};
use crate::name::{Name, excerpt};
use crate::store::{self, Import, Imports, Kept, Reason, Retention, Ring, Shelf, Space};
use crate::sync::lock;
use crate::time::{BootTime, Mapping, Nanos, SECOND, Span, TICK, Time, Wall};

/// How far the ring of a healthy camera may trail the clock.
const IN_FLIGHT: Nanos = 6 * SECOND;

pub struct Camera {
    /// By zone; `None` is the whole picture, and comes first.
    pub rings: BTreeMap<Option<Name>, Arc<Ring>>,
    pub status: Status,
    retention: Retention,
    /// A file that is indexed at full speed, and so is not tied to the clock.
    recording: bool,
}

pub struct Cameras {
    pub configured: BTreeMap<Name, Camera>,
    /// The rings of cameras and zones since removed, whose footage must still expire.
    retired: Vec<(Name, Arc<Ring>)>,
    imports: Mutex<Imports>,
    retention: Retention,
}

/// All that is stored of one view of a camera.
struct Reels {
    own: Reel,
    imported: Vec<Reel>,
}

/// Fails on the first of `wanted` that is not `known`.
fn check_known<'a>(
    wanted: &[String],
    known: impl Iterator<Item = &'a Name>,
    kind: &str,
    code: Code,
) -> Result<(), Problem> {
    let known: BTreeSet<&str> = known.map(Name::as_str).collect();
    let Some(unknown) = wanted.iter().find(|text| !known.contains(text.as_str())) else { return Ok(()) };
    let known = if known.is_empty() { "none".into() } else { Vec::from_iter(known).join(", ") };
    Err(Problem::new(code, format!("unknown {kind} {:?}; this device has: {known}", excerpt(unknown))))
}

impl Cameras {
    pub fn open(config: &Config) -> Result<Self> {
        let folder = config.data_dir.join("rings");
        let mut unused: BTreeSet<_> = files::entries(&folder).map(|entry| entry.path()).collect();
        let mut configured = BTreeMap::new();
        for (name, camera) in &config.cameras {
            let mut rings = BTreeMap::new();
            for zone in camera.zones.keys().map(Some).chain([None]) {
                let path = folder.join(zone.map_or(name.to_string(), |zone| format!("{name}.{zone}")));
                rings.insert(zone.cloned(), Ring::open(&path)?);
                unused.remove(&path);
            }
            let recording = matches!(camera.source, Source::File { realtime: false, .. });
            let retention = config.retention(Some(camera));
            configured
                .insert(name.clone(), Camera { rings, status: Status::default(), retention, recording });
        }
        let mut retired = Vec::new();
        for path in unused.into_iter().filter(|path| path.is_dir()) {
            if let Some(camera) = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok()) {
                retired.push((camera, Ring::open(&path)?));
            }
        }
        let imports = Mutex::new(Imports::new(&config.data_dir));
        Ok(Self { configured, retired, imports, retention: config.retention(None) })
    }

    /// Each ring that a daemon wrote, with its camera.
    fn rings(&self) -> impl Iterator<Item = (&Name, &Arc<Ring>)> {
        (self
            .configured
            .iter()
            .flat_map(|(name, camera)| camera.rings.values().map(move |ring| (name, ring))))
        .chain(self.retired.iter().map(|(name, ring)| (name, ring)))
    }

    /// When each segment was last written.
    pub fn recorded(&self) -> Vec<BootTime> {
        self.rings().flat_map(|(_, ring)| ring.segments()).filter_map(|segment| segment.recorded()).collect()
    }

    fn shelves(&self, mapping: &Mapping) -> BTreeMap<Name, Shelf> {
        let mut imports = lock(&self.imports);
        imports.refresh(mapping.current());
        imports.shelves.clone()
    }

    /// Every ring, with the import that it belongs to.
    pub(super) fn all_rings(&self, mapping: &Mapping) -> Vec<(Arc<Ring>, Option<Arc<Import>>)> {
        let mut rings: Vec<_> = self.rings().map(|(_, ring)| (ring.clone(), None)).collect();
        for import in self.shelves(mapping).values().flat_map(Shelf::imports) {
            rings.extend(import.rings.values().map(|ring| (ring.clone(), Some(import.clone()))));
        }
        rings
    }

    fn reels(&self, name: &Name, zone: Option<&Name>, imports: &[Arc<Import>]) -> Reels {
        let own = self.configured.get(name).and_then(|camera| camera.rings.get(&zone.cloned()));
        let imported =
            imports.iter().filter_map(|i| Some(Reel::of(i.rings.get(&zone.cloned())?).dated(i.start)));
        Reels { own: own.map(|ring| Reel::of(ring)).unwrap_or_default(), imported: imported.collect() }
    }

    /// Gives `read` one view's footage in a range, and a way to get the picture of a frame's embedding.
    pub(super) fn with_footage<T>(
        &self,
        (name, zone): (&Name, Option<&Name>),
        range: Span<Wall>,
        space: &Space,
        mapping: &Mapping,
        read: impl FnOnce(&Footage, &dyn Fn(&[i8]) -> Option<Vec<u8>>) -> T,
    ) -> T {
        let imports = self.shelves(mapping).get(name).map(Shelf::imports).unwrap_or_default();
        let Reels { own, imported } = self.reels(name, zone, &imports);
        let mut footage = Footage::gather(name, zone, &own, space, mapping, range);
        imported.iter().for_each(|reel| footage.overlay(reel, Span::ALWAYS, space, mapping));
        read(&footage, &|row| {
            imported.iter().chain([&own]).flat_map(Reel::segments).find_map(|segment| segment.picture_of(row))
        })
    }

    pub fn expire(&self, mapping: &Mapping) -> Result<()> {
        let mut cameras: BTreeMap<Name, Vec<Kept>> = BTreeMap::new();
        let mut keep = |name: &Name, ring: &Arc<Ring>, imported| {
            let retention = self.configured.get(name).map_or(self.retention, |camera| camera.retention);
            cameras.entry(name.clone()).or_default().push(Kept { ring: ring.clone(), retention, imported });
        };
        self.rings().for_each(|(name, ring)| keep(name, ring, None));
        for (name, shelf) in self.shelves(mapping) {
            for import in shelf.imports() {
                import.rings.values().for_each(|ring| keep(&name, ring, Some(import.first_seen)));
            }
        }
        store::enforce(&Vec::from_iter(cameras.into_values()), self.retention.max_bytes, mapping)?;
        lock(&self.imports).sweep()
    }

    /// Searches each view that `request` selects. A camera with no footage yet was watched from `started`.
    pub(super) fn search(
        &self,
        inquiry: &mut Inquiry,
        request: &Request,
        mapping: &Mapping,
        started: BootTime,
    ) -> Result<(), Problem> {
        let [cameras, zones] =
            [&request.cameras, &request.zones].map(|list| list.as_deref().unwrap_or_default());
        let among = |wanted: &[String], name: Option<&Name>| {
            wanted.is_empty() || name.is_some_and(|name| wanted.iter().any(|text| text == name.as_str()))
        };
        let (shelves, no_imports) = (self.shelves(mapping), Shelf::default());
        let mut names: BTreeSet<&Name> = self.configured.keys().chain(shelves.keys()).collect();
        check_known(cameras, names.iter().copied(), "camera", Code::UnknownCamera)?;
        names.retain(|name| among(cameras, Some(name)));
        let zones_of =
            |name: &Name| self.configured.get(name).into_iter().flat_map(|c| c.rings.keys().flatten());
        check_known(zones, names.iter().flat_map(|name| zones_of(name)), "zone", Code::UnknownZone)?;

        for name in names {
            let (camera, shelf) = (self.configured.get(name), shelves.get(name).unwrap_or(&no_imports));
            let imports = shelf.imports();
            for zone in [None].into_iter().chain(zones_of(name).map(Some)).filter(|zone| among(zones, *zone))
            {
                // The state first: a camera that has finished by now has all its ticks in the ring.
                let state = camera.map(|camera| camera.status.get().state);
                let (Reels { own, imported }, space) = (self.reels(name, zone, &imports), inquiry.space());
                let mut footage = Footage::gather(name, zone, &own, space, mapping, inquiry.range);
                if let Some(tail) =
                    camera.zip(state).and_then(|(c, state)| c.tail(state, mapping, footage.end()))
                {
                    footage.finish(&tail, mapping.wall(started));
                }
                imported.iter().for_each(|reel| footage.overlay(reel, Span::ALWAYS, space, mapping));
                if camera.is_none() && inquiry.range != Span::ALWAYS {
                    let tail = Tail { end: mapping.now(), reason: Reason::NotRecorded, in_flight: 0 };
                    footage.finish(&tail, mapping.now());
                }
                inquiry.search(&footage)?;
            }
            let begun = imports.iter().filter(|import| import.start < inquiry.range.end);
            if !shelf.failures.is_empty()
                || begun.flat_map(|i| i.rings.values()).any(|r| !r.damaged().is_empty())
            {
                // The time that an unreadable import holds is not known, so one tick stands for it.
                let span = Span { start: mapping.now() - TICK, end: mapping.now() };
                inquiry.miss(Gap { stretch: Stretch::new(name, None, span, None), reason: Reason::Damaged });
            }
        }
        Ok(())
    }
}

impl Camera {
    /// What is missing after the footage that ends at `end`.
    fn tail(&self, state: State, mapping: &Mapping, end: Option<Time<Wall>>) -> Option<Tail> {
        let (reason, in_flight) = match state {
            State::Finished => return None,
            State::Connecting | State::Streaming if self.recording => (Reason::Indexing, 0),
            State::Error if self.recording => (Reason::Unreadable, 0),
            State::Streaming => (Reason::NoFrames, IN_FLIGHT),
            State::Stalled => (Reason::Stalled, 0),
            State::Connecting | State::Error => (Reason::CameraDown, 0),
        };
        // A file is indexed faster than the clock runs, so the rest of it lies ahead of now.
        let ahead = end.filter(|_| self.recording).map(|end| end + self.status.get().remaining.max(TICK));
        Some(Tail { end: ahead.unwrap_or(mapping.now()), reason, in_flight })
    }
}
