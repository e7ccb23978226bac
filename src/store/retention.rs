//! Expires footage by age and by size.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::album;
use super::format::Timebase;
use super::ring::Ring;
use super::segment::{INDEX, PICTURES, Segment};
use super::writer::SegmentLimits;
use crate::time::{BootTime, Mapping, Nanos, SECOND};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub index: Nanos,
    pub pictures: Nanos,
    pub max_bytes: u64,
}

/// A ring and its limits.
#[derive(Clone)]
pub struct Kept {
    pub ring: Arc<Ring>,
    pub retention: Retention,
    /// For an import, when its age counts from.
    pub imported: Option<BootTime>,
    /// The segments that a hold keeps.
    pub held: BTreeSet<u64>,
}

impl Kept {
    fn may_expire(&self) -> impl Iterator<Item = Arc<Segment>> {
        self.ring.sealed().into_iter().filter(|segment| !self.held.contains(&segment.sequence))
    }

    fn age(&self, segment: &Segment, mapping: &Mapping) -> Nanos {
        self.imported.or(segment.recorded()).map_or(Nanos::MAX, |time| mapping.age(time))
    }
}

impl Retention {
    /// Segments small enough that expiring one takes a small share of the ring.
    pub fn segment_limits(&self, share_of_budget: u64) -> SegmentLimits {
        SegmentLimits {
            length: (self.index / 8).clamp(5 * SECOND, SegmentLimits::LARGEST.length),
            bytes: (share_of_budget / 8).min(SegmentLimits::LARGEST.bytes),
        }
    }
}

/// Applies each ring's own limits, then those of its camera, then `budget` to them all.
pub fn enforce(cameras: &[Vec<Kept>], budget: u64, mapping: &Mapping) -> Result<()> {
    for rings in cameras {
        for kept in rings {
            for segment in kept.may_expire() {
                // A camera's file is indexed once and is still there to be asked about, so its index does not age.
                let ages =
                    kept.imported.is_some() || matches!(segment.header.timebase, Timebase::Boot { .. });
                let age = kept.age(&segment, mapping);
                if ages && age > kept.retention.index {
                    kept.ring.remove(segment.sequence)?;
                } else if age > kept.retention.pictures {
                    album::remove(&segment.file(PICTURES))?;
                }
            }
        }
        if let Some(own) = rings.first().map(|kept| kept.retention.max_bytes).filter(|own| *own < budget) {
            fit(rings, own, mapping)?;
        }
    }
    fit(&cameras.concat(), budget, mapping)
}

/// Deletes the oldest pictures until `rings` fit in `budget`, and only then the oldest index.
fn fit(rings: &[Kept], budget: u64, mapping: &Mapping) -> Result<()> {
    let segments = rings.iter().flat_map(|kept| kept.ring.segments());
    let mut used: u64 = segments.map(|segment| segment.all_bytes()).sum();
    if used <= budget {
        return Ok(());
    }
    let mut sealed: Vec<_> =
        rings.iter().flat_map(|kept| kept.may_expire().map(move |s| (kept, s))).collect();
    sealed.sort_by_cached_key(|(kept, segment)| std::cmp::Reverse(kept.age(segment, mapping)));
    for kind in [PICTURES, INDEX] {
        for (Kept { ring, .. }, segment) in &sealed {
            if used <= budget {
                return Ok(());
            }
            used = used.saturating_sub(if kind == INDEX { segment.all_bytes() } else { segment.bytes(kind) });
            match kind {
                INDEX => ring.remove(segment.sequence)?,
                _ => album::remove(&segment.file(kind))?,
            }
        }
    }
    Ok(())
}
