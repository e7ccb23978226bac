//! All that is stored about footage, and the one account of coverage, holds, erasure and retention.
//!
//! The rings say what is stored and when. Holds are pinned to them, and whatever is derived from footage follows
//! them. Erasing, expiring and changing a hold all take the holds' lock, so none can overtake another.

mod cache;
mod cameras;
mod coverage;
mod derived;
mod erase;
mod expiry;
mod footage;
mod holds;
mod layout;
mod pauses;
mod pictures;
mod reindex;
mod status;
pub mod store;
pub mod stored;
#[cfg(test)]
mod tests;
mod upkeep;

use std::fs::File;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;

pub use cache::prune;
pub use cameras::Survey;
pub use coverage::{Gap, Place, Stretch, offset_in};
pub use derived::{Answers, Derived, Encode, Events, Samples, Touched};
pub use erase::Erase;
pub use expiry::{DaysKept, ExpiryReport};
pub use footage::{Footage, Snapshot, Stay, Subjects};
pub use holds::{ListHolds, SetHold, check_holds, hold_on};
pub use layout::{Camera, Layout, check_known};
pub use pauses::paused_cameras;
pub use pictures::{Keep, nearest};
pub use reindex::Reindexer;
pub use status::{CameraStatus, Counts, State, Status};
pub use upkeep::Upkeep;

use crate::api::Problem;
use crate::config::Config;
use crate::sync::lock;
use crate::time::{BootTime, Clock, ClockLog, Mapping, Time, Wall};
use cameras::Cameras;
use holds::Holds;

/// A device's footage. A daemon has it open, or a command while none runs.
pub struct Archive {
    pub cameras: Cameras,
    pub holds: Holds,
    clock_log: ClockLog,
    opened: BootTime,
    erasing: Mutex<()>,
    /// The data folder is claimed for as long as this stays open.
    _claim: File,
}

impl Archive {
    pub fn open(config: &Config, clock: Arc<dyn Clock>) -> Result<Self> {
        let claim = store::claim(&config.data_dir, false)?;
        let cameras = Cameras::open(config)?;
        let clock_log = ClockLog::open(&config.data_dir.join("clock.log"), clock, &cameras.recorded())?;
        Ok(Self {
            cameras,
            holds: Holds::open(&config.data_dir),
            opened: clock_log.mapping().current(),
            clock_log,
            erasing: Mutex::default(),
            _claim: claim,
        })
    }

    /// The settings that apply now. A reload replaces them.
    pub fn config(&self) -> Arc<Config> {
        self.cameras.layout.get().config.clone()
    }

    /// Reads the clocks. A piece of work keeps one mapping, so that a step of the clock cannot split it.
    pub fn mapping(&self) -> Mapping {
        self.clock_log.mapping()
    }

    pub fn now(&self) -> Time<Wall> {
        self.mapping().now()
    }

    /// Nothing is erased while this lives, so a copy of footage that is stored meanwhile cannot escape an erasure.
    pub fn block_erasing(&self) -> MutexGuard<'_, ()> {
        lock(&self.erasing)
    }

    /// Visits each view in turn, so that only one is in memory. Gives the gaps that belong to no view.
    pub fn survey(
        &self,
        survey: &Survey,
        visit: impl FnMut(&mut Footage) -> Result<()>,
    ) -> Result<Vec<Gap>, Problem> {
        self.cameras.survey(survey, self.opened, visit)
    }

    /// Notes in the history what each camera is doing.
    pub fn observe(&self) {
        self.cameras.observe(self.mapping().current());
        if let Err(error) = self.cameras.history.save() {
            tracing::debug!("cannot write the history: {error:#}");
        }
    }

    /// Notes in the history that the daemon still runs.
    pub fn pulse(&self) {
        let history = &self.cameras.history;
        if let Err(error) = history.save().and(history.pulse(self.mapping().current())) {
            tracing::debug!("cannot write the history: {error:#}");
        }
    }

    /// Notes in the history that the daemon stops.
    pub fn close(&self) {
        self.cameras.close(self.mapping().current());
        self.pulse();
    }
}
