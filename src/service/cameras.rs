//! A device's stored footage: the rings of its cameras and their zones, and its imports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::answer::{Code, Gap, Problem, Stretch};
use super::footage::{Footage, Reel, Tail};
use super::layout::{Layout, check_known};
use super::request::Request;
use crate::config::Config;
use crate::name::Name;
use crate::question::Places;
use crate::store::{self, Import, Imports, Kept, Reason, Ring, Segment, Shelf, Space};
use crate::sync::{Current, lock};
use crate::time::{BootTime, Mapping, Span, TICK, Time, Wall};

pub(super) struct Cameras {
    pub layout: Current<Layout>,
    imports: Mutex<Imports>,
}

/// Any one ring.
pub(super) struct Stored {
    pub camera: Name,
    pub ring: Arc<Ring>,
    pub import: Option<Arc<Import>>,
}

impl Stored {
    /// The wall time at which a segment's clock read zero.
    pub fn zero(&self, segment: &Segment, mapping: &Mapping) -> Time<Wall> {
        self.import.as_ref().map_or_else(|| segment.header.timebase.zero(mapping), |import| import.start)
    }

    pub fn segments_in(&self, range: Span<Wall>, mapping: &Mapping) -> Vec<Arc<Segment>> {
        let mut segments = self.ring.segments();
        segments.retain(|segment| {
            segment
                .span()
                .is_some_and(|span| span.placed(self.zero(segment, mapping)).within(range).is_some())
        });
        segments
    }
}

/// What a search of the footage reads.
#[derive(Clone, Copy)]
pub(super) struct Survey<'a> {
    /// It selects the cameras and zones.
    pub request: &'a Request,
    pub range: Span<Wall>,
    pub space: &'a Space,
    pub mapping: &'a Mapping,
    /// A camera with no footage yet was watched from then.
    pub started: BootTime,
}

impl Cameras {
    pub fn open(config: &Config) -> Result<Self> {
        Ok(Self {
            layout: Current::new(Arc::new(Layout::open(config, None)?)),
            imports: Mutex::new(Imports::new(&config.data_dir)),
        })
    }

    /// When each segment was last written.
    pub fn recorded(&self) -> Vec<BootTime> {
        self.layout
            .get()
            .rings()
            .flat_map(|(_, ring)| ring.segments())
            .filter_map(|segment| segment.recorded())
            .collect()
    }

    fn shelves(&self, mapping: &Mapping) -> BTreeMap<Name, Shelf> {
        let mut imports = lock(&self.imports);
        imports.refresh(mapping.current());
        imports.shelves.clone()
    }

    pub fn all_rings(&self, mapping: &Mapping) -> Vec<Stored> {
        let stored = |camera: &Name, ring: &Arc<Ring>, import| Stored {
            camera: camera.clone(),
            ring: ring.clone(),
            import,
        };
        let mut rings =
            Vec::from_iter(self.layout.get().rings().map(|(camera, ring)| stored(camera, ring, None)));
        for (camera, shelf) in self.shelves(mapping) {
            for import in shelf.imports() {
                rings.extend(import.rings.values().map(|ring| stored(&camera, ring, Some(import.clone()))));
            }
        }
        rings
    }

    /// Those of the cameras `named`, or of all if none is, even if they are no longer in the settings.
    pub fn rings_of(&self, named: &[String], mapping: &Mapping) -> Result<Vec<Stored>, Problem> {
        let mut rings = self.all_rings(mapping);
        check_known(named, rings.iter().map(|stored| &stored.camera), Code::UnknownCamera)?;
        rings.retain(|stored| named.is_empty() || named.contains(&stored.camera.to_string()));
        Ok(rings)
    }

    /// The names that a question may use: the cameras, and the zones of those `chosen`, or of all if none is.
    pub fn places(&self, chosen: &[String], mapping: &Mapping) -> Places {
        let layout = self.layout.get();
        let cameras =
            BTreeSet::from_iter(layout.cameras.keys().cloned().chain(self.shelves(mapping).into_keys()));
        let among = cameras.iter().filter(|name| chosen.is_empty() || chosen.contains(&name.to_string()));
        Places {
            zones: among.flat_map(|name| layout.zones_of(name)).cloned().collect(),
            cameras: Vec::from_iter(cameras),
        }
    }

    /// All that is stored of one view: the camera's own, which may be empty, and then its imports.
    pub fn reels(&self, name: &Name, zone: Option<&Name>, mapping: &Mapping) -> Vec<Reel> {
        let own = self
            .layout
            .get()
            .cameras
            .get(name)
            .and_then(|camera| Some(Reel::of(camera.rings.get(&zone.cloned())?)));
        let imports = self.shelves(mapping).get(name).map(Shelf::imports).unwrap_or_default();
        let imported = imports
            .iter()
            .filter_map(|import| Some(Reel::of(import.rings.get(&zone.cloned())?).dated(import.start)));
        [own.unwrap_or_default()].into_iter().chain(imported).collect()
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
        let reels = self.reels(name, zone, mapping);
        let mut footage = Footage::gather(name, zone, &reels[0], space, mapping, range);
        reels[1..].iter().for_each(|reel| footage.overlay(reel, Span::ALWAYS, space, mapping));
        read(&footage, &|row| {
            reels.iter().flat_map(Reel::segments).find_map(|segment| segment.picture_of(row))
        })
    }

    /// `held` gives the segments of a ring that must stay.
    pub fn expire(&self, mapping: &Mapping, held: impl Fn(&Ring) -> BTreeSet<u64>) -> Result<()> {
        let (layout, mut cameras) = (self.layout.get(), BTreeMap::<Name, Vec<Kept>>::new());
        for Stored { camera, ring, import } in self.all_rings(mapping) {
            let (retention, imported) = (layout.retention(&camera), import.map(|import| import.first_seen));
            cameras.entry(camera).or_default().push(Kept { held: held(&ring), ring, retention, imported });
        }
        store::enforce(
            &Vec::from_iter(cameras.into_values()),
            layout.config.retention(None).max_bytes,
            mapping,
        )?;
        lock(&self.imports).sweep()
    }

    /// Visits each view in turn, so that only one is in memory. Gives the gaps that belong to no view.
    pub fn survey(
        &self,
        survey: &Survey,
        mut visit: impl FnMut(&mut Footage) -> Result<()>,
    ) -> Result<Vec<Gap>, Problem> {
        let &Survey { request, range, space, mapping, started } = survey;
        let [cameras, zones] =
            [&request.cameras, &request.zones].map(|list| list.as_deref().unwrap_or_default());
        let among = |wanted: &[String], name: Option<&Name>| {
            wanted.is_empty() || name.is_some_and(|name| wanted.iter().any(|text| text == name.as_str()))
        };
        let (layout, shelves, mut lost) = (self.layout.get(), self.shelves(mapping), Vec::new());
        let mut names: BTreeSet<&Name> = layout.cameras.keys().chain(shelves.keys()).collect();
        check_known(cameras, names.iter().copied(), Code::UnknownCamera)?;
        names.retain(|name| among(cameras, Some(name)));
        check_known(zones, names.iter().flat_map(|name| layout.zones_of(name)), Code::UnknownZone)?;

        for name in names {
            let camera = layout.cameras.get(name);
            for zone in
                [None].into_iter().chain(layout.zones_of(name).map(Some)).filter(|zone| among(zones, *zone))
            {
                // The state first: a camera that has finished by now has all its ticks in the ring.
                let state = camera.map(|camera| camera.status.get().state);
                let reels = self.reels(name, zone, mapping);
                let whole = zone.map(|_| self.reels(name, None, mapping)).unwrap_or_default();
                let mut footage = Footage::gather(name, zone, &reels[0], space, mapping, range);
                if let Some(tail) =
                    camera.zip(state).and_then(|(c, state)| c.tail(state, mapping, footage.end()))
                {
                    footage.finish(&tail, mapping.wall(started));
                }
                reels[1..].iter().for_each(|reel| footage.overlay(reel, Span::ALWAYS, space, mapping));
                if camera.is_none() && range != Span::ALWAYS {
                    let tail = Tail { end: mapping.now(), reason: Reason::NotRecorded, in_flight: 0 };
                    footage.finish(&tail, mapping.now());
                }
                if let Some(crop) =
                    camera.zip(zone).and_then(|(camera, zone)| camera.settings.zones.get(zone))
                {
                    footage.take_subjects_from(&whole, mapping, crop.rect());
                }
                visit(&mut footage)?;
            }
            let is_damaged = |import: &Arc<Import>| {
                import.start < range.end && import.rings.values().any(|ring| !ring.damaged().is_empty())
            };
            if shelves
                .get(name)
                .is_some_and(|shelf| !shelf.failures.is_empty() || shelf.imports().iter().any(is_damaged))
            {
                // The time that an unreadable import holds is not known, so one tick stands for it.
                let span = Span { start: mapping.now() - TICK, end: mapping.now() };
                lost.push(Gap { stretch: Stretch::new(name, None, span, None), reason: Reason::Damaged });
            }
        }
        Ok(lost)
    }
}
