//! Expires footage by age, by the byte budget, and for want of room on a disk.

use std::cmp::Reverse;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::format::Timebase;
use super::pictures;
use super::ring::Ring;
use super::segment::{INDEX, PICTURES, Segment};
use crate::config::Retention;
use crate::time::{BootTime, Mapping, Nanos, Time, Wall};

/// Why footage goes before its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shortage {
    /// With the budget that it was over.
    Budget(u64),
    Disk,
}

/// A ring and its limits.
#[derive(Clone)]
pub struct ExpiringRing {
    pub ring: Arc<Ring>,
    pub retention: Retention,
    /// For an import: when its age counts from, and when it was filmed.
    pub imported: Option<(BootTime, Time<Wall>)>,
}

/// What has just been deleted.
pub struct Loss<'a> {
    pub ring: &'a Ring,
    pub segment: &'a Segment,
    /// Otherwise only its pictures went.
    pub is_whole: bool,
    /// If it was not due: how much longer it was to be kept, and why it was not.
    pub early: Option<(Nanos, Shortage)>,
}

impl ExpiringRing {
    pub fn age(&self, segment: &Segment, mapping: &Mapping) -> Nanos {
        let since = self.imported.map(|(seen, _)| seen).or(segment.recorded());
        since.map_or(Nanos::MAX, |time| mapping.age(time))
    }

    /// What makes way first is what was filmed first, so an old recording never outlasts today's footage.
    fn seniority(&self, segment: &Segment, mapping: &Mapping) -> Nanos {
        let filmed = self.imported.zip(segment.span()).map(|((_, start), span)| span.placed(start).end);
        self.age(segment, mapping).max(filmed.map_or(0, |filmed| mapping.now() - filmed))
    }

    /// Nothing in a damaged segment gives its age. It is as old as its file, and as the segment after it.
    fn damaged_age(&self, sequence: u64, mapping: &Mapping) -> Nanos {
        let file = fs::metadata(self.ring.path(sequence, INDEX)).and_then(|file| file.modified());
        let written = file.ok().and_then(|time| time.elapsed().ok()?.as_nanos().try_into().ok());
        let next = self.ring.segments().into_iter().find(|segment| segment.sequence > sequence);
        written.max(next.map(|next| self.age(&next, mapping))).unwrap_or(0)
    }
}

/// One round of expiry. It goes on past a file that cannot be deleted.
pub struct Expiry<'a> {
    mapping: &'a Mapping,
    tell: &'a mut dyn FnMut(Loss),
    outcome: Result<()>,
}

impl<'a> Expiry<'a> {
    pub fn new(mapping: &'a Mapping, tell: &'a mut dyn FnMut(Loss)) -> Self {
        Self { mapping, tell, outcome: Ok(()) }
    }

    /// The first failure, if there was one.
    pub fn finish(self) -> Result<()> {
        self.outcome
    }

    fn note(&mut self, outcome: Result<()>) -> bool {
        let is_done = outcome.is_ok();
        if self.outcome.is_ok() {
            self.outcome = outcome;
        }
        is_done
    }

    /// Gives the bytes that it freed.
    fn delete(
        &mut self,
        expiring: &ExpiringRing,
        segment: &Segment,
        kind: &str,
        shortage: Option<Shortage>,
    ) -> u64 {
        let is_whole = kind == INDEX;
        let (bytes, limit) = match is_whole {
            true => (segment.all_bytes(), expiring.retention.index),
            false => (segment.bytes(kind), expiring.retention.pictures.min(expiring.retention.index)),
        };
        let outcome = match is_whole {
            true => expiring.ring.remove(segment.sequence),
            false => pictures::remove(&segment.file(kind)).map_err(Into::into),
        };
        let is_done = self.note(outcome);
        if is_whole || is_done && bytes > 0 {
            let early = shortage
                .map(|shortage| (limit.saturating_sub(expiring.age(segment, self.mapping)), shortage));
            (self.tell)(Loss { ring: &expiring.ring, segment, is_whole, early });
        }
        if is_done { bytes } else { 0 }
    }

    fn by_age(&mut self, expiring: &ExpiringRing) {
        let Retention { index, pictures, .. } = expiring.retention;
        for segment in expiring.ring.free() {
            // A camera's file is indexed once and is still there to be asked about, so its index does not age.
            let ages =
                expiring.imported.is_some() || matches!(segment.header.timebase, Timebase::Boot { .. });
            let age = expiring.age(&segment, self.mapping);
            if ages && age > index {
                self.delete(expiring, &segment, INDEX, None);
            } else if age > pictures {
                self.delete(expiring, &segment, PICTURES, None);
            }
        }
        for sequence in
            expiring.ring.damaged().into_iter().filter(|sequence| !expiring.ring.is_held(*sequence))
        {
            let age = expiring.damaged_age(sequence, self.mapping);
            if age > index {
                self.note(expiring.ring.remove(sequence));
            } else if age > pictures {
                self.note(pictures::remove(&expiring.ring.path(sequence, PICTURES)).map_err(Into::into));
            }
        }
    }

    /// Applies each ring's own limits, then those of its camera, then `budget` to them all.
    pub fn enforce(&mut self, cameras: &[Vec<ExpiringRing>], budget: u64) {
        for rings in cameras {
            rings.iter().for_each(|expiring| self.by_age(expiring));
            if let Some(own) =
                rings.first().map(|expiring| expiring.retention.max_bytes).filter(|own| *own < budget)
            {
                self.fit(rings, own);
            }
        }
        self.fit(&cameras.concat(), budget)
    }

    fn fit(&mut self, rings: &[ExpiringRing], budget: u64) {
        let excess = rings.iter().map(|expiring| expiring.ring.bytes()).sum::<u64>().saturating_sub(budget);
        self.evict(rings, &[PICTURES, INDEX], excess, None, Shortage::Budget(budget))
    }

    /// Frees `bytes` of a disk. The index is spared unless `even_index`.
    pub fn make_room(&mut self, rings: &[ExpiringRing], device: u64, bytes: u64, even_index: bool) {
        let kinds = if even_index { &[PICTURES, INDEX][..] } else { &[PICTURES] };
        self.evict(rings, kinds, bytes, Some(device), Shortage::Disk)
    }

    /// Deletes the oldest files of the first kind until `excess` bytes are gone, and only then those of the next.
    fn evict(
        &mut self,
        rings: &[ExpiringRing],
        kinds: &[&str],
        mut excess: u64,
        device: Option<u64>,
        why: Shortage,
    ) {
        if excess == 0 {
            return;
        }
        let mut free =
            Vec::from_iter(rings.iter().flat_map(|expiring| {
                expiring.ring.free().into_iter().map(move |segment| (expiring, segment))
            }));
        free.sort_by_cached_key(|(expiring, segment)| Reverse(expiring.seniority(segment, self.mapping)));
        for (kind, (expiring, segment)) in
            kinds.iter().flat_map(|kind| free.iter().map(move |one| (kind, one)))
        {
            if excess == 0 {
                return;
            }
            let is_on = |device| fs::metadata(segment.file(kind)).is_ok_and(|file| file.dev() == device);
            if device.is_none_or(is_on) {
                excess = excess.saturating_sub(self.delete(expiring, segment, kind, Some(why)));
            }
        }
    }
}
