//! Expires footage by age and by size.

use std::sync::Arc;

use anyhow::Result;

use super::format::Timebase;
use super::ring::Ring;
use super::segment::{INDEX, PICTURES, Segment};
use super::writer::SegmentLimits;
use crate::files;
use crate::time::{Mapping, Nanos, SECOND};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub index: Nanos,
    pub pictures: Nanos,
    pub max_bytes: u64,
}

/// A ring and its limits.
pub type Kept = (Arc<Ring>, Retention);

impl Retention {
    /// Segments small enough that expiring one takes a small share of the ring.
    pub fn segment_limits(&self, share_of_budget: u64) -> SegmentLimits {
        SegmentLimits {
            length: (self.index / 8).clamp(5 * SECOND, SegmentLimits::LARGEST.length),
            bytes: (self.max_bytes.min(share_of_budget) / 8).min(SegmentLimits::LARGEST.bytes),
        }
    }
}

/// Applies each ring's own limits, then `budget` to them all.
pub fn enforce(rings: &[Kept], budget: u64, mapping: &Mapping) -> Result<()> {
    let age = |segment: &Segment| segment.recorded().map_or(Nanos::MAX, |time| mapping.age(time));
    for (ring, retention) in rings {
        for segment in ring.sealed() {
            // A file is indexed once and is still there to be asked about, so its index does not age.
            let ages = matches!(segment.header.timebase, Timebase::Boot { .. });
            if ages && age(&segment) > retention.index {
                ring.remove(segment.sequence)?;
            } else if age(&segment) > retention.pictures {
                files::remove_if_there(&segment.file(PICTURES))?;
            }
        }
        if retention.max_bytes < budget {
            fit(&[ring], retention.max_bytes, age)?;
        }
    }
    fit(&rings.iter().map(|(ring, _)| ring).collect::<Vec<_>>(), budget, age)
}

/// Deletes the oldest pictures until `rings` fit in `budget`, and only then the oldest index.
fn fit(rings: &[&Arc<Ring>], budget: u64, age: impl Fn(&Segment) -> Nanos) -> Result<()> {
    let segments = rings.iter().flat_map(|ring| ring.segments());
    let mut used: u64 = segments.map(|segment| segment.bytes(INDEX) + segment.bytes(PICTURES)).sum();
    if used <= budget {
        return Ok(());
    }
    let mut sealed: Vec<_> =
        rings.iter().flat_map(|ring| ring.sealed().into_iter().map(move |s| (ring, s))).collect();
    sealed.sort_by_cached_key(|(_, segment)| std::cmp::Reverse(age(segment)));
    for kind in [PICTURES, INDEX] {
        for (ring, segment) in &sealed {
            if used <= budget {
                return Ok(());
            }
            used = used.saturating_sub(segment.bytes(kind));
            match kind {
                INDEX => ring.remove(segment.sequence)?,
                _ => files::remove_if_there(&segment.file(kind))?,
            }
        }
    }
    Ok(())
}
