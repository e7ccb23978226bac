//! A device's stored footage: the rings of its cameras and their zones, its imports, and its history.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::coverage::{Gap, Stretch};
use super::footage::{Footage, Snapshot};
use super::layout::{Camera, Layout, check_known};
use super::pauses::Pauses;
use super::store::{History, Import, Imports, Reason, Reserve, Ring, Shelf, Space, Timebase, Unfinished};
use super::stored::Stored;
use crate::api::{Code, Problem};
use crate::config::Config;
use crate::name::Name;
use crate::sync::{Current, lock};
use crate::time::{BootTime, Mapping, Span, Stream, TICK, Wall};
use crate::tracking::Rect;

pub struct Cameras {
    pub layout: Current<Layout>,
    pub history: History,
    pub pauses: Pauses,
    pub reserve: Reserve,
    imports: Mutex<Imports>,
}

/// What a search of the footage reads.
#[derive(Clone, Copy)]
pub struct Survey<'a> {
    /// All, if none is named.
    pub cameras: &'a [String],
    /// The whole picture and every zone, if none is named.
    pub zones: &'a [String],
    pub range: Span<Wall>,
    pub space: &'a Space,
    pub mapping: &'a Mapping,
}

/// All that is stored of one view: the camera's own, which may be empty, and then its imports.
fn snapshots(rings: &[Stored], name: &Name, zone: Option<&Name>) -> Vec<Snapshot> {
    let view = || rings.iter().filter(|stored| stored.camera == *name && stored.zone.as_ref() == zone);
    let own = view().find(|stored| stored.import.is_none()).map(Stored::snapshot);
    let imported = view().filter(|stored| stored.import.is_some()).map(Stored::snapshot);
    [own.unwrap_or_default()].into_iter().chain(imported).collect()
}

/// The part of the picture that a zone's latest footage shows.
fn stored_crop(snapshots: &[Snapshot]) -> Option<Rect> {
    let zone = snapshots.iter().find_map(|snapshot| snapshot.segments().last()?.header.zone.as_ref())?;
    let [left, top, right, bottom] = zone.crop.map(|millionths| millionths as f32 / 1e6);
    Some(Rect { left, top, right, bottom })
}

impl Cameras {
    pub fn open(config: &Config) -> Result<Self> {
        let pauses = Pauses::open(&config.data_dir);
        Ok(Self {
            layout: Current::new(Arc::new(Layout::open(config, &pauses, None)?)),
            pauses,
            history: History::open(&config.data_dir)?,
            reserve: Reserve::new(&config.data_dir, config.retention(None).max_bytes),
            imports: Mutex::new(Imports::new(&config.data_dir)),
        })
    }

    /// Times at which the machine is known to have run.
    pub fn recorded(&self) -> Vec<BootTime> {
        let layout = self.layout.get();
        let segments = layout.rings().flat_map(|(.., ring)| ring.segments());
        segments.filter_map(|segment| segment.recorded()).chain(self.history.instants()).collect()
    }

    /// Notes in the history what each camera is doing.
    pub fn observe(&self, now: BootTime) {
        let present = || {
            let doing = |(name, camera): (&Name, &Arc<Camera>)| {
                (name.clone(), (camera.doing(), camera.settings.zones.keys().cloned().collect()))
            };
            self.layout.get().cameras.iter().map(doing).collect()
        };
        self.history.observe(now, present, &|name| self.last_tick(name));
    }

    /// Notes in the history that the daemon stops.
    pub fn close(&self, now: BootTime) {
        self.history.close(now, &|name| self.last_tick(name));
    }

    fn last_tick(&self, name: &Name) -> Option<(u32, Span<Stream>)> {
        let layout = self.layout.get();
        let (.., ring) = layout.rings().find(|(camera, zone, _)| *camera == name && zone.is_none())?;
        let newest = ring.segments().pop()?;
        let Timebase::Boot { boot, .. } = newest.header.timebase else { return None };
        Some((boot, newest.last()?.span))
    }

    fn shelves(&self, mapping: &Mapping) -> BTreeMap<Name, Shelf> {
        let mut imports = lock(&self.imports);
        imports.refresh(mapping.current());
        imports.shelves.clone()
    }

    /// Why each of a camera's imports that cannot be opened cannot.
    pub fn unreadable_imports(&self, camera: &Name, mapping: &Mapping) -> Vec<String> {
        self.shelves(mapping)
            .remove(camera)
            .into_iter()
            .flat_map(|shelf| shelf.failures.into_values())
            .collect()
    }

    pub fn unfinished(&self) -> Vec<Unfinished> {
        lock(&self.imports).unfinished()
    }

    pub fn sweep_imports(&self, has_expired: impl Fn(&Name, &Import) -> bool) -> Result<()> {
        lock(&self.imports).sweep(has_expired)
    }

    /// Each camera's own first, and its imports in order of time.
    pub fn all_rings(&self, mapping: &Mapping) -> Vec<Stored> {
        let layout = self.layout.get();
        let stored = |camera: &Name, zone: &Option<Name>, ring: &Arc<Ring>, import| Stored {
            camera: camera.clone(),
            zone: zone.clone(),
            ring: ring.clone(),
            key: ring.folder().strip_prefix(&layout.config.data_dir).unwrap_or(ring.folder()).into(),
            import,
        };
        let mut rings =
            Vec::from_iter(layout.rings().map(|(camera, zone, ring)| stored(camera, zone, ring, None)));
        for (camera, shelf) in self.shelves(mapping) {
            for import in shelf.imports() {
                rings.extend(
                    import.rings.iter().map(|(zone, ring)| stored(&camera, zone, ring, Some(import.clone()))),
                );
            }
        }
        rings
    }

    /// Each camera, with its zones. One that has left the settings is there for as long as it has footage.
    pub fn views(&self, rings: &[Stored]) -> BTreeMap<Name, BTreeSet<Name>> {
        let (layout, mut views) = (self.layout.get(), BTreeMap::<Name, BTreeSet<Name>>::new());
        for Stored { camera, zone, ring, import, .. } in rings {
            let is_set = layout.cameras.get(camera).is_some_and(|camera| camera.rings.contains_key(zone));
            if is_set || import.is_some() || !ring.is_empty() {
                views.entry(camera.clone()).or_default().extend(zone.clone());
            }
        }
        lock(&self.imports).shelves.keys().for_each(|camera| _ = views.entry(camera.clone()).or_default());
        views
    }

    /// The cameras `named`, or all if none is, of those that have anything at all on the disk.
    pub fn chosen(&self, named: &[String], rings: &[Stored]) -> Result<BTreeSet<Name>, Problem> {
        let mut known = BTreeSet::from_iter(rings.iter().map(|stored| stored.camera.clone()));
        known.extend(
            self.views(rings).into_keys().chain(self.unfinished().into_iter().map(|import| import.camera)),
        );
        check_known(named, known.iter(), Code::UnknownCamera)?;
        known.retain(|camera| named.is_empty() || named.contains(&camera.to_string()));
        Ok(known)
    }

    /// Those of the cameras `named`, or of all if none is, even if they are no longer in the settings.
    pub fn rings_of(&self, named: &[String], mapping: &Mapping) -> Result<Vec<Stored>, Problem> {
        let mut rings = self.all_rings(mapping);
        let chosen = self.chosen(named, &rings)?;
        rings.retain(|stored| chosen.contains(&stored.camera));
        Ok(rings)
    }

    /// All that is stored of one view: the camera's own, which may be empty, and then its imports.
    pub fn snapshots(&self, name: &Name, zone: Option<&Name>, mapping: &Mapping) -> Vec<Snapshot> {
        snapshots(&self.all_rings(mapping), name, zone)
    }

    /// Gives `read` one view's footage in a range, and a way to get the picture of a frame's embedding.
    pub fn with_footage<T>(
        &self,
        (name, zone): (&Name, Option<&Name>),
        range: Span<Wall>,
        space: &Space,
        mapping: &Mapping,
        read: impl FnOnce(&Footage, &dyn Fn(&[i8]) -> Option<Vec<u8>>) -> T,
    ) -> T {
        let snapshots = self.snapshots(name, zone, mapping);
        let mut footage = Footage::gather(name, zone, &snapshots[0], space, mapping, range);
        snapshots[1..].iter().for_each(|snapshot| footage.overlay(snapshot, Span::ALWAYS, space, mapping));
        read(&footage, &|row| {
            snapshots.iter().flat_map(Snapshot::segments).find_map(|segment| segment.picture_of(row))
        })
    }

    /// `started` is when the daemon did.
    pub(super) fn survey(
        &self,
        survey: &Survey,
        started: BootTime,
        mut visit: impl FnMut(&mut Footage) -> Result<()>,
    ) -> Result<Vec<Gap>, Problem> {
        let &Survey { cameras, zones, range, space, mapping } = survey;
        let among = |wanted: &[String], name: Option<&Name>| {
            wanted.is_empty() || name.is_some_and(|name| wanted.iter().any(|text| text == name.as_str()))
        };
        self.observe(mapping.current());
        let (layout, rings, mut lost) = (self.layout.get(), self.all_rings(mapping), Vec::new());
        let mut views = self.views(&rings);
        check_known(cameras, views.keys(), Code::UnknownCamera)?;
        views.retain(|name, _| among(cameras, Some(name)));
        check_known(zones, views.values().flatten(), Code::UnknownZone)?;

        for (name, own_zones) in &views {
            let configured = layout.cameras.get(name);
            for zone in
                [None].into_iter().chain(own_zones.iter().map(Some)).filter(|zone| among(zones, *zone))
            {
                let camera = configured.filter(|camera| camera.rings.contains_key(&zone.cloned()));
                // The state first: a camera that has finished by now has all its ticks in the ring.
                let state = camera.map(|camera| camera.status.get().state);
                let own = snapshots(&rings, name, zone);
                let whole = zone.map(|_| snapshots(&rings, name, None)).unwrap_or_default();
                let mut footage = Footage::gather(name, zone, &own[0], space, mapping, range);
                if let Some(tail) =
                    camera.zip(state).and_then(|(c, state)| c.tail(state, mapping, footage.end()))
                {
                    footage.finish(&tail, mapping.wall(started));
                }
                own[1..].iter().for_each(|snapshot| footage.overlay(snapshot, Span::ALWAYS, space, mapping));
                // A zone that is gone leaves no gap: its time is in the whole picture.
                if zone.is_some() && camera.is_none() && zones.is_empty() && footage.runs.is_empty() {
                    continue;
                }
                let recent = mapping.now() - layout.retention(name).index;
                footage.explain(
                    &self.history.story(name, zone, mapping),
                    Span { start: recent, end: mapping.now() },
                );
                let crop = camera.zip(zone).and_then(|(camera, zone)| camera.settings.zones.get(zone));
                if let Some(crop) = crop.map(|crop| crop.rect()).or_else(|| stored_crop(&own)) {
                    footage.take_subjects_from(&whole, mapping, crop);
                }
                visit(&mut footage)?;
            }
            if !self.unreadable_imports(name, mapping).is_empty() {
                // The time that an unreadable import holds is not known, so one tick stands for it.
                let span = Span { start: mapping.now() - TICK, end: mapping.now() };
                lost.push(Gap { stretch: Stretch::new(name, None, span, None), reason: Reason::Damaged });
            }
        }
        Ok(lost)
    }
}
