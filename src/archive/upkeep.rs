//! What erasure and expiry work on: the archive, and all that is derived from it.

use std::sync::Arc;

use super::Archive;
use super::derived::Derived;
use super::expiry::ExpiryReport;
use crate::sync::Current;

pub struct Upkeep {
    pub(super) archive: Arc<Archive>,
    pub(super) derived: Derived,
    /// What the last round of expiry found.
    pub report: Current<ExpiryReport>,
}

impl Upkeep {
    pub fn new(archive: Arc<Archive>, derived: Derived) -> Self {
        Self { archive, derived, report: Current::new(Arc::default()) }
    }
}

/// Work that goes on past a failure, so that one store's fault does not spare the others.
#[derive(Default)]
pub(super) struct Failures(Option<anyhow::Error>);

impl Failures {
    pub fn pass<T: Default>(&mut self, outcome: anyhow::Result<T>) -> T {
        outcome.map_err(|error| self.0.get_or_insert(error)).unwrap_or_default()
    }

    pub fn first(self) -> anyhow::Result<()> {
        self.0.map_or(Ok(()), Err)
    }
}
