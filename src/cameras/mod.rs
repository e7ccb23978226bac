//! Sets cameras up over the API: lists, tests, saves and removes them, and finds their streams by ONVIF.
//!
//! A caller here may be far away, so it can name no file and no pipeline, and no stored password comes back to it.

mod changes;
mod list;
mod onvif;
mod secrets;
mod trial;

use std::sync::{Arc, Mutex};

use anyhow::Context;

pub use changes::{RemoveCamera, SaveCamera, SetZones};
pub use list::ListCameras;
pub use onvif::AskOnvif;
pub use trial::TestCamera;

use crate::api::Problem;
use crate::archive::Archive;
use crate::config::{Added, Config};
use crate::evidence::Evidence;
use crate::ingest::Recorders;
use crate::name::Name;
use crate::sync::lock;
use crate::watches::Watches;

pub struct CameraSetup {
    pub archive: Arc<Archive>,
    pub evidence: Arc<Evidence>,
    pub recorders: Arc<Recorders>,
    pub watches: Arc<Watches>,
    /// Held while the live settings are replaced, so that a reload and a change cannot undo each other.
    pub changing: Mutex<()>,
}

impl CameraSetup {
    /// Takes settings that have been read again, with the cameras that have been added by now.
    pub fn reload(&self, new: Config) -> anyhow::Result<()> {
        let (_changing, old) = (lock(&self.changing), self.archive.config());
        let new = old.reloaded(new).with_stored(&old.origins.added);
        self.archive.reload(new, |cameras| self.watches.configure(cameras))?;
        self.recorders.arrange()
    }

    /// Stores and applies all of a change to one camera, or none of it.
    fn change(
        &self,
        name: &Name,
        edit: impl FnOnce(&Config, &mut Added) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let (_changing, old) = (lock(&self.changing), self.archive.config());
        let mut added = Added::read(&old.data_dir)?;
        edit(&old, &mut added)?;
        let new = old.with_added(added.clone());
        let is_newly_out =
            |(other, _): &(&Name, _)| *other == name || !old.origins.left_out.contains_key(other);
        if let Some((_, why)) = new.origins.left_out.iter().find(is_newly_out) {
            return Err(Problem::invalid(why));
        }
        self.archive.reload(new, |cameras| {
            self.watches.configure(cameras).map_err(|error| {
                Problem::invalid(format!("a watch in the settings file needs what would go ({error:#})"))
            })?;
            added.write(&old.data_dir)
        })?;
        Ok(self.recorders.arrange().context("that is saved, but a camera did not start")?)
    }
}
