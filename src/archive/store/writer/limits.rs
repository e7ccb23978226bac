//! How much a writer may store.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use crate::archive::store::format::TICK_BYTES;
use crate::config::Retention;
use crate::time::{Nanos, SECOND, TICK};

/// The most that one segment takes. A ring expires a segment at a time, so a small ring needs small ones.
#[derive(Clone, Copy, Debug)]
pub struct SegmentLimits {
    pub length: Nanos,
    pub bytes: u64,
}

impl SegmentLimits {
    pub const LARGEST: Self = Self { length: 3600 * SECOND, bytes: 256 << 20 };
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

/// How many more bytes some writers may store between them.
#[derive(Clone)]
pub struct Quota(Arc<AtomicI64>);

impl Quota {
    pub fn new(bytes: u64) -> Self {
        Self(Arc::new(AtomicI64::new(bytes.try_into().unwrap_or(i64::MAX))))
    }

    pub(in crate::archive::store) fn spend(&self, bytes: usize) {
        self.0.fetch_sub(bytes as i64, Ordering::Relaxed);
    }

    /// Gives up at once if `length` more footage cannot fit, even with nothing moving in it.
    pub fn expect(&self, length: Nanos) {
        if self.0.load(Ordering::Relaxed) < length / TICK * TICK_BYTES as i64 {
            self.0.store(-1, Ordering::Relaxed);
        }
    }

    pub fn is_exceeded(&self) -> bool {
        self.0.load(Ordering::Relaxed) < 0
    }
}
