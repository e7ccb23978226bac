//! Says how much footage is really kept, and what is damaged.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{MOST_GIVEN, video};
use crate::archive::catalog::{Catalog, CatalogRing};
use crate::archive::holds::HoldSet;
use crate::archive::store::{Disk, History, Segment, Shortage};
use crate::config::VideoMode;
use crate::name::Name;
use crate::time::{Nanos, Span, seconds};

/// How far back a camera's footage reaches, beside what the settings ask for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DaysKept {
    #[schemars(range(min = 0))]
    pub index_days: f64,
    #[schemars(range(min = 0))]
    pub pictures_days: f64,
    /// It has only the room that the rest leaves, so less than is wanted is not a problem.
    #[schemars(range(min = 0))]
    #[serde(default)]
    pub video_days: f64,
    #[schemars(range(min = 0))]
    #[serde(default)]
    pub wanted_video_days: f64,
    #[schemars(range(min = 0))]
    pub wanted_index_days: f64,
    #[schemars(range(min = 0))]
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
    pub(super) floors: BTreeMap<u64, u64>,
    /// The cameras whose samples have no picture that their footage lacks.
    pub(super) swept: BTreeSet<Name>,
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

/// The age of a camera's oldest footage, of the segments that `count`.
fn reach(catalog: &Catalog, camera: &Name, counts: impl Fn(&Segment) -> bool) -> Nanos {
    let whole = || catalog.rings_of(camera).filter(|listed| listed.zone.is_none());
    // Imports and held footage say nothing of how long a camera's own footage lasts.
    let has_own = whole().any(|listed| listed.import.is_none() && !listed.ring.is_empty());
    let mut reach = 0;
    for listed in whole().filter(|listed| listed.import.is_none() == has_own) {
        let mut segments = listed.ring.segments().into_iter();
        if let Some(oldest) =
            segments.find(|segment| !listed.ring.is_held(segment.sequence) && counts(segment))
        {
            let is_live = !oldest.header.timebase.is_media();
            let length = oldest.span().filter(|_| is_live).map_or(0, Span::length);
            let age = listed.expiring(&catalog.cameras).age(&oldest, &catalog.mapping);
            reach = reach.max(age.saturating_add(length));
        }
    }
    reach
}

fn video_reach(catalog: &Catalog, camera: &Name, holds: &HoldSet) -> Nanos {
    let oldest = |listed: &CatalogRing| {
        let chunk =
            listed.ring.video.chunks().into_iter().find(|chunk| holds.of_chunk(listed, chunk).is_none())?;
        let length = if chunk.header.timebase.is_media() { 0 } else { chunk.span.length() };
        Some(video::age(catalog, listed, &chunk).saturating_add(length))
    };
    // The camera's own comes first.
    catalog.rings_of(camera).find_map(oldest).unwrap_or(0)
}

fn days_kept(catalog: &Catalog, camera: &Name, holds: &HoldSet, history: &History) -> DaysKept {
    let Catalog { cameras, mapping, .. } = catalog;
    let index = reach(catalog, camera, |_| true);
    let pictures = reach(catalog, camera, Segment::has_pictures);
    let wanted = cameras.retention(camera);
    let is_recorded = cameras.config.video_mode(cameras.config.cameras.get(camera)) != VideoMode::None;
    let wanted_pictures = wanted.pictures.min(wanted.index);
    let is_short = index < wanted.index || pictures < wanted_pictures;
    let cut = history.cut(camera).filter(|cut| is_short && mapping.age(cut.at) < cut.early_ns);
    let shortage = cut.map(|cut| cut.shortage);
    let is_tight =
        |folder: &PathBuf| Disk::of(folder).is_some_and(|disk| disk.free < MOST_GIVEN * disk.headroom);
    DaysKept {
        index_days: days(index),
        pictures_days: days(pictures),
        video_days: days(video_reach(catalog, camera, holds)),
        wanted_video_days: if is_recorded { days(wanted.video) } else { 0.0 },
        wanted_index_days: days(wanted.index),
        wanted_pictures_days: days(wanted_pictures),
        cut_by_budget: matches!(shortage, Some(Shortage::Budget(then)) if then == cameras.budget() || then == wanted.max_bytes),
        cut_by_disk: shortage == Some(Shortage::Disk) && cameras.folders().any(is_tight),
    }
}

fn damage(catalog: &Catalog, camera: &Name) -> Option<String> {
    if let Some(why) = catalog.unreadable.get(camera) {
        return Some(why.clone());
    }
    let damaged = catalog.rings_of(camera).map(|listed| &listed.ring).find(|ring| {
        !ring.damaged().is_empty()
            || ring.video.is_damaged()
            || ring.segments().iter().any(|segment| segment.is_found_damaged())
    })?;
    Some(format!("part of {} cannot be read", damaged.folder().display()))
}

impl ExpiryReport {
    pub(super) fn measure(&mut self, catalog: &Catalog, holds: &HoldSet, history: &History) {
        self.days.clear();
        self.damaged.clear();
        for camera in catalog.views().into_keys() {
            if let Some(why) = damage(catalog, &camera) {
                self.damaged.insert(camera.clone(), why);
            }
            self.days.insert(camera.clone(), days_kept(catalog, &camera, holds, history));
        }
        self.holds_are_too_large = !holds.fits(catalog);
    }
}
