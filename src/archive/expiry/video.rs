//! Expires video. It has whatever room the index and the pictures leave, so it is the first to make way.

use std::cmp::Reverse;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::archive::catalog::{Catalog, CatalogRing};
use crate::archive::holds::HoldSet;
use crate::archive::store::Chunk;
use crate::archive::upkeep::Failures;
use crate::time::{self, Nanos, Span};

/// An import's counts from when it was made, so that an old recording can still be played and exported.
pub fn age(catalog: &Catalog, listed: &CatalogRing, chunk: &Chunk) -> Nanos {
    catalog.mapping.age(listed.import.as_ref().map_or(chunk.recorded(), |import| import.first_seen))
}

/// The chunks that may go, the oldest first.
pub struct VideoExpiry<'a> {
    free: Vec<(&'a CatalogRing, Arc<Chunk>)>,
    failures: Failures,
}

impl<'a> VideoExpiry<'a> {
    /// Applies the limits of age, each camera's budget, and then the device's.
    pub fn enforce(catalog: &'a Catalog, holds: &HoldSet) -> Self {
        let mut expiry = Self { free: Vec::new(), failures: Failures::default() };
        let (now, holds_fit) = (catalog.mapping.now(), holds.fits(catalog));
        for listed in &catalog.rings {
            let (video, limit) = (&listed.ring.video, catalog.cameras.retention(&listed.camera).video);
            // Otherwise a hold on the days to come would push out all other footage.
            video
                .suspend(!holds_fit && holds.at(&listed.camera, Span { start: now, end: now + 1 }).is_some());
            let is_old = |table: &Path| {
                let written = fs::metadata(table).and_then(|file| file.modified());
                written.is_ok_and(|written| written.elapsed().is_ok_and(|age| age > time::duration(limit)))
            };
            if !holds.names(&listed.camera) {
                expiry.failures.pass(video.discard_damaged(is_old));
            }
            let is_free = |chunk: &Arc<Chunk>| {
                !video.is_being_written(chunk) && holds.of_chunk(listed, chunk).is_none()
            };
            expiry.free.extend(video.chunks().into_iter().filter(is_free).map(|chunk| (listed, chunk)));
        }
        expiry.free.sort_by_cached_key(|(listed, chunk)| Reverse(age(catalog, listed, chunk)));
        expiry.evict(u64::MAX, |listed, chunk| {
            age(catalog, listed, chunk) > catalog.cameras.retention(&listed.camera).video
        });
        let budget = catalog.cameras.budget();
        for camera in catalog.cameras.config.cameras.keys() {
            let own = catalog.cameras.retention(camera).max_bytes;
            if own < budget && !expiry.free.is_empty() {
                let used: u64 = catalog.rings_of(camera).map(|listed| listed.ring.bytes()).sum();
                expiry.evict(used.saturating_sub(own), |listed, _| listed.camera == *camera);
            }
        }
        if !expiry.free.is_empty() {
            let used: u64 = catalog.rings.iter().map(|listed| listed.ring.bytes()).sum();
            expiry.evict(used.saturating_sub(budget), |_, _| true);
        }
        expiry
    }

    /// Frees `bytes` of a disk.
    pub fn make_room(&mut self, device: u64, bytes: u64) {
        self.evict(bytes, |_, chunk| fs::metadata(chunk.data()).is_ok_and(|file| file.dev() == device));
    }

    fn evict(&mut self, mut excess: u64, may_go: impl Fn(&CatalogRing, &Chunk) -> bool) {
        let Self { free, failures } = self;
        free.retain(|(listed, chunk)| {
            // One on a disk that is away goes when that is back.
            let goes = excess > 0 && may_go(listed, chunk) && !chunk.is_away();
            if goes {
                excess = excess.saturating_sub(
                    failures.pass(listed.ring.video.remove(chunk.sequence).map(|()| chunk.bytes)),
                );
            }
            !goes
        });
    }

    pub fn finish(self) -> Result<()> {
        self.failures.first()
    }
}
