//! Expires all that is due, makes room on the disks, and says how much is really kept.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cache::forget_files;
use super::holds::{Holds, Settled};
use super::store::{Cut, Disk, Expiry, Kept, Loss, Shortage, When};
use super::stored::Stored;
use super::upkeep::{Failures, Upkeep};
use crate::name::Name;
use crate::time::{Mapping, Nanos, Span, seconds};

/// In one spell of a full disk, footage shrinks by at most this many times the disk's headroom. Otherwise a program
/// that takes every byte that is freed would have all of it deleted.
const MOST_GIVEN: u64 = 4;

/// How far back a camera's footage reaches, beside what the settings ask for.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema, Deserialize)]
pub struct DaysKept {
    pub index_days: f64,
    pub pictures_days: f64,
    pub wanted_index_days: f64,
    pub wanted_pictures_days: f64,
    /// `retention.max_bytes` keeps it shorter than is wanted.
    pub cut_by_budget: bool,
    #[serde(skip)]
    pub cut_by_disk: bool,
}

impl DaysKept {
    pub fn is_cut(&self) -> bool {
        self.cut_by_budget || self.cut_by_disk
    }
}

/// What one round of expiry leaves for the next, and for the status.
#[derive(Clone, Default)]
pub struct ExpiryReport {
    /// By each disk that is short of room, the least that footage is cut to.
    floors: BTreeMap<u64, u64>,
    /// The cameras whose samples have no picture that their footage lacks.
    swept: BTreeSet<Name>,
    pub days: BTreeMap<Name, DaysKept>,
    pub holds_are_too_large: bool,
    /// Each folder whose disk is short of room, with what is free.
    pub full: Vec<(PathBuf, u64)>,
    /// By camera, one sign of damage.
    pub damaged: BTreeMap<Name, String>,
    pub failure: Option<String>,
}

fn days(length: Nanos) -> f64 {
    (seconds(length) / 86_400.0 * 1e5).round() / 1e5
}

impl Upkeep {
    fn kept(&self, stored: &Stored) -> Kept {
        let imported = stored.import.as_ref().map(|import| (import.first_seen, import.start));
        Kept {
            ring: stored.ring.clone(),
            retention: self.archive.cameras.layout.get().retention(&stored.camera),
            imported,
        }
    }

    /// A sample keeps its pictures for as long as the footage does, whether that ends by age, budget or erasure.
    pub fn expire_sample_pictures(&self, camera: &Name, settled: &Settled) -> Result<()> {
        if !self.archive.cameras.unreadable_imports(camera, &settled.mapping).is_empty() {
            return Ok(());
        }
        self.derived.samples.keep_only_pictures(camera, &|| {
            let own = settled.rings.iter().filter(|stored| stored.camera == *camera);
            own.flat_map(|stored| stored.ring.segments())
                .flat_map(|segment| segment.picture_checksums())
                .collect()
        })
    }

    fn make_room(&self, report: &mut ExpiryReport, expiry: &mut Expiry, rings: &[Kept]) {
        let (layout, mut floors) = (self.archive.cameras.layout.get(), BTreeMap::new());
        report.full.clear();
        for folder in [&layout.config.data_dir].into_iter().chain(&layout.config.pictures_dir) {
            let Some(disk) = Disk::of(folder).filter(|disk| disk.free < 2 * disk.headroom) else { continue };
            let (used, most): (u64, _) =
                (rings.iter().map(|kept| kept.ring.bytes()).sum(), MOST_GIVEN * disk.headroom);
            let floor = report.floors.get(&disk.device).copied().unwrap_or(used.saturating_sub(most));
            floors.insert(disk.device, floor);
            // Old footage makes way only for new footage.
            if layout.cameras.values().any(|camera| camera.wants_room()) {
                expiry.make_room(
                    rings,
                    disk.device,
                    disk.lack().min(used.saturating_sub(floor)),
                    used > most,
                );
            }
            let still_short = Disk::of(folder).filter(|disk| disk.lack() > 0);
            report.full.extend(still_short.map(|disk| (folder.clone(), disk.free)));
        }
        report.floors = floors;
    }

    /// Gives the hashes of the files whose footage went.
    fn expire_footage(
        &self,
        report: &mut ExpiryReport,
        settled: &Settled,
        failures: &mut Failures,
    ) -> BTreeSet<String> {
        let (Settled { rings, mapping, .. }, history) = (settled, &self.archive.cameras.history);
        let (mut cameras, mut sources, mut thinned) =
            (BTreeMap::<_, Vec<Kept>>::new(), BTreeSet::new(), BTreeSet::new());
        rings.iter().for_each(|stored| cameras.entry(&stored.camera).or_default().push(self.kept(stored)));
        let mut tell = |Loss { kept, segment, is_whole, early }: Loss| {
            let Some(stored) = rings.iter().find(|stored| stored.ring.folder() == kept.ring.folder()) else {
                return;
            };
            thinned.insert(stored.camera.clone());
            if let Some((early_ns, shortage)) = early.filter(|(early, _)| *early > 0) {
                history.was_cut(&stored.camera, Cut { at: mapping.current(), early_ns, shortage });
            }
            for span in if is_whole { segment.stretches() } else { Vec::new() } {
                history.expired(&stored.camera, stored.zone.as_ref(), stored.when(segment, span));
                sources.extend(segment.header.timebase.source());
            }
        };
        let (cameras, mut expiry) = (Vec::from_iter(cameras.into_values()), Expiry::new(mapping, &mut tell));
        expiry.enforce(&cameras, self.archive.cameras.layout.get().config.retention(None).max_bytes);
        self.make_room(report, &mut expiry, &cameras.concat());
        failures.pass(expiry.finish());
        report.swept.retain(|camera| !thinned.contains(camera));
        sources
    }

    fn expire_imports(&self, mapping: &Mapping) -> Result<()> {
        let (layout, history) = (self.archive.cameras.layout.get(), &self.archive.cameras.history);
        for import in self.archive.cameras.unfinished() {
            // It is of use only to carry on from, and goes whole when its pictures are due.
            let retention = layout.retention(&import.camera);
            let limit = if retention.pictures > 0 {
                retention.pictures.min(retention.index)
            } else {
                retention.index
            };
            import.remove_if(mapping.current(), |seen| mapping.age(seen) > limit)?;
        }
        self.archive.cameras.sweep_imports(|camera, import| {
            let is_due = mapping.age(import.first_seen) > layout.retention(camera).index;
            let span = Span { start: import.start, end: import.start + import.length.unwrap_or(1) };
            if is_due {
                history.expired(camera, None, When::Dated(span));
            }
            is_due
                || history.story(camera, None, mapping).expired.iter().any(|gone| gone.within(span).is_some())
        })
    }

    fn days_kept(&self, camera: &Name, Settled { rings, mapping, .. }: &Settled) -> DaysKept {
        let (layout, mut reach) = (self.archive.cameras.layout.get(), [0; 2]);
        let own =
            Vec::from_iter(rings.iter().filter(|stored| stored.camera == *camera && stored.zone.is_none()));
        // Imports and held footage say nothing of how long a camera's own footage lasts.
        let has_own = own.iter().any(|stored| stored.import.is_none() && !stored.ring.is_empty());
        for stored in own.into_iter().filter(|stored| stored.import.is_none() == has_own) {
            let (kept, mut segments) = (self.kept(stored), stored.ring.segments());
            segments.retain(|segment| !stored.ring.is_held(segment.sequence));
            let oldest = [segments.first(), segments.iter().find(|segment| segment.has_pictures())];
            for (reach, segment) in
                reach.iter_mut().zip(oldest).filter_map(|(reach, one)| Some((reach, one?)))
            {
                let is_live = !segment.header.timebase.is_media();
                let length = segment.span().filter(|_| is_live).map_or(0, Span::length);
                *reach = kept.age(segment, mapping).saturating_add(length).max(*reach);
            }
        }
        let (wanted, budget) = (layout.retention(camera), layout.config.retention(None).max_bytes);
        let cut = self.archive.cameras.history.cut(camera).filter(|cut| mapping.age(cut.at) < cut.early_ns);
        let is_tight =
            |folder: &PathBuf| Disk::of(folder).is_some_and(|disk| disk.free < MOST_GIVEN * disk.headroom);
        let mut folders = [&layout.config.data_dir].into_iter().chain(&layout.config.pictures_dir);
        let is_short = reach[0] < wanted.index || reach[1] < wanted.pictures.min(wanted.index);
        let shortage = cut.filter(|_| is_short).map(|cut| cut.shortage);
        DaysKept {
            index_days: days(reach[0]),
            pictures_days: days(reach[1]),
            wanted_index_days: days(wanted.index),
            wanted_pictures_days: days(wanted.pictures.min(wanted.index)),
            cut_by_budget: matches!(shortage, Some(Shortage::Budget(then)) if then == budget || then == wanted.max_bytes),
            cut_by_disk: shortage == Some(Shortage::Disk) && folders.any(is_tight),
        }
    }

    fn damage(&self, camera: &Name, Settled { rings, mapping, .. }: &Settled) -> Option<String> {
        let is_damaged = |Stored { ring, .. }: &&Stored| {
            !ring.damaged().is_empty() || ring.segments().iter().any(|segment| segment.is_found_damaged())
        };
        let ring = rings.iter().filter(|stored| stored.camera == *camera).find(is_damaged);
        let ring = ring.map(|stored| format!("part of {} cannot be read", stored.ring.folder().display()));
        self.archive.cameras.unreadable_imports(camera, mapping).pop().or(ring)
    }

    fn expire_all(&self, report: &mut ExpiryReport) -> Result<()> {
        let (settled, layout, mut failures) = (
            self.archive.holds.settle(&self.archive)?,
            self.archive.cameras.layout.get(),
            Failures::default(),
        );
        let sources = self.expire_footage(report, &settled, &mut failures);
        failures.pass(self.expire_imports(&settled.mapping));
        // Those two files report their own faults, and a full disk is reported as such.
        let pass = |outcome: Result<()>| outcome.inspect_err(|error| tracing::debug!("{error:#}")).is_ok();
        for camera in self.derived.samples.cameras_with_pictures().unwrap_or_default() {
            if !report.swept.contains(&camera) && pass(self.expire_sample_pictures(&camera, &settled)) {
                report.swept.insert(camera);
            }
        }
        pass(
            self.derived.answers.forget_answers(settled.mapping.now() - layout.config.retention(None).index),
        );
        pass(self.derived.events.expire(&settled.mapping, &|stretch, moved, age| {
            age > layout.retention(&stretch.camera).index
                && [0, moved]
                    .iter()
                    .all(|by| settled.book.all.at(&stretch.camera, stretch.span().shifted(*by)).is_none())
        }));
        let names = self.archive.cameras.views(&settled.rings).into_keys();
        report.days = names.map(|name| (name.clone(), self.days_kept(&name, &settled))).collect();
        let damage = |name: &Name| Some((name.clone(), self.damage(name, &settled)?));
        report.damaged = report.days.keys().filter_map(damage).collect();
        report.holds_are_too_large = !Holds::fit(&self.archive.cameras, &settled.book.all, &settled.rings);
        drop(settled);
        failures.pass(forget_files(&self.archive.config().video_cache(), &sources));
        failures.first()
    }

    /// Runs one round.
    pub fn expire(&self) {
        let before = self.report.get();
        let mut report = (*before).clone();
        report.failure = self.expire_all(&mut report).err().map(|error| format!("{error:#}"));
        if let Some(new) = report.failure.as_ref().filter(|_| report.failure != before.failure) {
            tracing::error!("cannot expire footage: {new}");
        }
        self.archive.cameras.reserve.replenish();
        for (camera, kept) in &report.days {
            if kept.is_cut() && !before.days.get(camera).is_some_and(DaysKept::is_cut) {
                tracing::warn!(%camera, "footage goes before its time, for want of room or of retention.max_bytes");
            }
        }
        self.report.set(Arc::new(report));
    }
}
