//! The one account of what a device stores about its footage, and of what may go.
//!
//! The rings say what is stored and when. Holds are pinned to them, and samples, events, answers and the video cache
//! follow them. Erasing, expiring and changing a hold all take the holds' lock, so none can overtake another.

mod erase;
mod expiry;
mod holds;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

pub use expiry::DaysKept;
pub use expiry::Keeper;
pub use holds::check_holds;
pub use holds::{Holds, hold_on};

use super::cameras::Cameras;
use crate::daemon::Daemon;
use crate::feedback::Store;
use crate::time::ClockLog;
use crate::watches::Journal;

pub struct Archive<'a> {
    pub cameras: &'a Cameras,
    pub holds: &'a Holds,
    pub samples: &'a Store,
    pub events: &'a Journal,
    pub clock_log: &'a ClockLog,
    pub video_cache: PathBuf,
}

/// Work that goes on past a failure, so that one store's fault does not spare the others.
#[derive(Default)]
struct Failures(Option<anyhow::Error>);

impl Failures {
    fn pass<T: Default>(&mut self, outcome: anyhow::Result<T>) -> T {
        outcome.map_err(|error| self.0.get_or_insert(error)).unwrap_or_default()
    }

    fn first(self) -> anyhow::Result<()> {
        self.0.map_or(Ok(()), Err)
    }
}

impl Daemon {
    pub fn archive(&self) -> Archive<'_> {
        Archive {
            cameras: &self.device.cameras,
            holds: &self.holds,
            samples: &self.device.samples,
            events: &self.watches.journal,
            clock_log: &self.device.clock_log,
            video_cache: self.device.models.config.video_cache(),
        }
    }
}
