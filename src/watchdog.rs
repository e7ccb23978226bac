//! Knows what the process is busy with, so that work which never ends can be told from a quiet day.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::sync::lock;

/// What each task does, since when, and for how many of the watchdog's intervals it may.
static TASKS: Mutex<BTreeMap<u64, (&str, Instant, u32)>> = Mutex::new(BTreeMap::new());

/// It is over when dropped.
#[must_use]
pub struct Task(u64);

impl Task {
    fn begin(what: &'static str, intervals: u32) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        lock(&TASKS).insert(id, (what, Instant::now(), intervals));
        Self(id)
    }

    pub fn quick(what: &'static str) -> Self {
        Self::begin(what, 1)
    }

    /// For work that grows with the footage.
    pub fn long(what: &'static str) -> Self {
        Self::begin(what, 10)
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        lock(&TASKS).remove(&self.0);
    }
}

/// The oldest task that has gone on for too long.
pub fn stuck(interval: Duration) -> Option<&'static str> {
    let is_late =
        |(_, since, intervals): &&(_, Instant, u32)| since.elapsed() > interval.saturating_mul(*intervals);
    lock(&TASKS).values().find(is_late).map(|(what, ..)| *what)
}
