//! What is wrong with the broker, as the daemon's several connections see it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::daemon::Daemon;
use crate::sync::lock;

/// The gravest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Connection,
    Subscriptions,
    Messages,
    Status,
    Events,
    States,
    Samples,
}

#[derive(Clone)]
pub struct Faults {
    daemon: Arc<Daemon>,
    known: Arc<Mutex<BTreeMap<Part, String>>>,
}

impl Faults {
    pub fn new(daemon: Arc<Daemon>) -> Self {
        Self { daemon, known: Arc::default() }
    }

    /// `None` when that part is well. Says whether this is news.
    pub fn set(&self, part: Part, fault: Option<String>) -> bool {
        let mut known = lock(&self.known);
        let before = match &fault {
            Some(fault) => known.insert(part, fault.clone()),
            None => known.remove(&part),
        };
        *lock(&self.daemon.broker_fault) = known.values().next().cloned();
        before != fault
    }

    /// As [`Self::set`], and logs a new fault.
    pub fn report(&self, part: Part, fault: Option<String>) {
        if let (true, Some(fault)) = (self.set(part, fault.clone()), fault) {
            tracing::warn!(
                "{fault}{}",
                if part == Part::Connection { "; still recording, and trying again" } else { "" }
            );
        }
    }

    /// For a new connection, as the broker may have changed. What it still refuses shows again.
    pub fn clear(&self) {
        let mut known = lock(&self.known);
        known.clear();
        *lock(&self.daemon.broker_fault) = None;
    }
}
