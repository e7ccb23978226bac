//! Expires all that is due, and makes room on the disks.

mod report;
mod video;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

pub use report::{DaysKept, ExpiryReport};

use super::cache::forget_files;
use super::catalog::Catalog;
use super::coverage::Stretch;
use super::holds::HoldSet;
use super::store::{Cut, Disk, ExpiringRing, Expiry, History, Loss, StoredSpan};
use super::upkeep::{Failures, Upkeep};
use crate::name::Name;
use crate::sync::lock;
use crate::time::{Nanos, Span};
use video::VideoExpiry;

/// In one spell of a full disk, footage shrinks by at most this many times the disk's headroom. Otherwise a program
/// that takes every byte that is freed would have all of it deleted.
const MOST_GIVEN: u64 = 4;

fn make_room(
    catalog: &Catalog,
    report: &mut ExpiryReport,
    expiry: &mut Expiry,
    video: &mut VideoExpiry,
    rings: &[ExpiringRing],
) {
    let mut floors = BTreeMap::new();
    report.full.clear();
    for folder in catalog.cameras.folders() {
        let Some(disk) = Disk::of(folder).filter(|disk| disk.free < 2 * disk.headroom) else { continue };
        let measure = || rings.iter().map(|expiring| expiring.ring.bytes()).sum::<u64>();
        let used = measure();
        let most = MOST_GIVEN * disk.headroom;
        let floor = report.floors.get(&disk.device).copied().unwrap_or(used.saturating_sub(most));
        floors.insert(disk.device, floor);
        // Old footage makes way only for new footage.
        if catalog.cameras.values().any(|camera| camera.wants_room()) {
            // It comes in so fast that it must make way before the disk is short.
            let lack = (disk.headroom * 3 / 2).saturating_sub(disk.free);
            video.make_room(disk.device, lack.min(used.saturating_sub(floor)));
            let (lack, used) = (Disk::of(folder).map_or(0, |disk| disk.lack()), measure());
            let bytes = lack.min(used.saturating_sub(floor));
            expiry.make_room(rings, disk.device, bytes, used > most);
        }
        if let Some(still_short) = Disk::of(folder).filter(|disk| disk.lack() > 0) {
            report.full.push((folder.clone(), still_short.free));
        }
    }
    report.floors = floors;
}

/// Gives the hashes of the files whose footage went.
fn expire_footage(
    catalog: &Catalog,
    holds: &HoldSet,
    history: &History,
    report: &mut ExpiryReport,
    failures: &mut Failures,
) -> BTreeSet<String> {
    let mut by_camera = BTreeMap::<&Name, Vec<ExpiringRing>>::new();
    for listed in &catalog.rings {
        by_camera.entry(&listed.camera).or_default().push(listed.expiring(&catalog.cameras));
    }
    let by_camera = Vec::from_iter(by_camera.into_values());

    let mut sources = BTreeSet::new();
    let mut thinned = BTreeSet::new();
    let mut note = |Loss { ring, segment, is_whole, early }: Loss| {
        let Some(listed) = catalog.rings.iter().find(|listed| listed.ring.folder() == ring.folder()) else {
            return;
        };
        thinned.insert(&listed.camera);
        if let Some((early_ns, shortage)) = early.filter(|(early, _)| *early > 0) {
            history.was_cut(&listed.camera, Cut { at: catalog.mapping.current(), early_ns, shortage });
        }
        if is_whole {
            for span in segment.stretches() {
                history.expired(&listed.camera, listed.zone.as_ref(), listed.stored_span(segment, span));
                sources.extend(segment.header.timebase.source());
            }
        }
    };
    let mut video = VideoExpiry::enforce(catalog, holds);
    let mut expiry = Expiry::new(&catalog.mapping, &mut note);
    expiry.enforce(&by_camera, catalog.cameras.budget());
    make_room(catalog, report, &mut expiry, &mut video, &by_camera.concat());
    failures.pass(expiry.finish().and(video.finish()));
    report.swept.retain(|camera| !thinned.contains(camera));
    sources
}

impl Upkeep {
    /// A sample keeps its pictures for as long as the footage does, whether that ends by age, budget or erasure.
    pub(super) fn expire_sample_pictures(&self, catalog: &Catalog, camera: &Name) -> Result<()> {
        if catalog.unreadable.contains_key(camera) {
            return Ok(());
        }
        self.derived.samples.keep_only_pictures(camera, &|| {
            let segments = catalog.rings_of(camera).flat_map(|listed| listed.ring.segments());
            segments.flat_map(|segment| segment.picture_checksums()).collect()
        })
    }

    fn expire_imports(&self, catalog: &Catalog) -> Result<()> {
        let Catalog { cameras, mapping, .. } = catalog;
        for import in catalog.unfinished_imports() {
            // It is of use only to carry on from, and goes whole when its pictures are due.
            let retention = cameras.retention(&import.camera);
            let limit = if retention.pictures > 0 {
                retention.pictures.min(retention.index)
            } else {
                retention.index
            };
            import.remove_if(mapping.current(), |seen| mapping.age(seen) > limit)?;
        }
        let history = &self.archive.history;
        lock(&self.archive.imports).sweep(|camera, import| {
            let span = Span { start: import.start, end: import.start + import.length.unwrap_or(1) };
            if mapping.age(import.first_seen) > cameras.retention(camera).index {
                history.expired(camera, None, StoredSpan::Dated(span));
                return true;
            }
            history.of_view(camera, None, mapping).expired.iter().any(|gone| gone.within(span).is_some())
        })
    }

    fn expire_derived(&self, catalog: &Catalog, holds: &HoldSet, report: &mut ExpiryReport) {
        let Catalog { cameras, mapping, .. } = catalog;
        // Their databases report their own faults, and a full disk is reported as such.
        let log = |error: anyhow::Error| tracing::debug!("{error:#}");
        for camera in self.derived.samples.cameras_with_pictures().unwrap_or_default() {
            if !report.swept.contains(&camera) {
                match self.expire_sample_pictures(catalog, &camera) {
                    Ok(()) => _ = report.swept.insert(camera),
                    Err(error) => log(error),
                }
            }
        }
        self.derived
            .answers
            .forget_answers(mapping.now() - cameras.config.retention(None).index)
            .unwrap_or_else(log);
        let is_due = |stretch: &Stretch, moved: Nanos, age: Nanos| {
            let is_held = |span| holds.at(&stretch.camera, span).is_some();
            age > cameras.retention(&stretch.camera).index
                && !is_held(stretch.span())
                && !is_held(stretch.span().shifted(moved))
        };
        self.derived.events.expire(mapping, &is_due).unwrap_or_else(log);
    }

    fn expire_all(&self, report: &mut ExpiryReport) -> Result<()> {
        let (holds, catalog) = self.archive.lock_holds()?;
        let mut failures = Failures::default();
        let sources = expire_footage(&catalog, &holds, &self.archive.history, report, &mut failures);
        failures.pass(self.expire_imports(&catalog));
        self.expire_derived(&catalog, &holds, report);
        report.measure(&catalog, &holds, &self.archive.history);
        drop(holds);
        failures.pass(forget_files(&catalog.cameras.config.video_cache(), &sources));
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
        self.archive.reserve.replenish();
        for (camera, kept) in &report.days {
            if kept.is_cut() && !before.days.get(camera).is_some_and(DaysKept::is_cut) {
                tracing::warn!(%camera, "footage goes before its time, for want of room or of retention.max_bytes");
            }
        }
        self.report.set(Arc::new(report));
    }
}
