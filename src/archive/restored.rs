//! Repeats, in an archive that comes from a backup, the erasures, holds and pauses that were made after it.

use std::path::Path;

use anyhow::{Context, Result};

use super::holds::requests::change;
use super::holds::{HoldRange, StatedHold, stated_holds};
use super::{Erasure, Upkeep, paused_cameras};
use crate::api::Code;
use crate::name::Name;
use crate::time::{Time, Wall};

/// Gives what was `read`, or else says what that costs.
fn or_note<T: Default>(read: Result<T>, cost: &str, notes: &mut Vec<String>) -> T {
    read.map_err(|error| notes.push(format!("{cost}: {error:#}."))).unwrap_or_default()
}

impl Upkeep {
    /// `present` is the data folder that is about to be replaced. Gives what it changed, in sentences.
    pub fn catch_up_with(&self, present: &Path, with_erased: bool) -> Result<Vec<String>> {
        let (mut notes, own) = (Vec::new(), self.archive.config().data_dir.clone());
        let mut erasures =
            or_note(Erasure::list(present), "Footage that was erased since the backup is back", &mut notes);
        let done = Erasure::list(&own).unwrap_or_default();
        erasures.retain(|erasure| !done.contains(erasure));
        for erasure in erasures.iter().filter(|_| !with_erased) {
            self.erase_again(erasure, &own, &mut notes).context(
                "cannot erase what has been erased since the backup; --with-erased brings that back",
            )?;
        }
        if !erasures.is_empty() {
            let fate = if with_erased { "is back" } else { "stays erased" };
            notes.push(format!("Footage that was erased since the backup {fate}."));
        }

        let kept = stated_holds(&own).unwrap_or_default();
        let holds =
            or_note(stated_holds(present), "Holds that were made since the backup are lost", &mut notes);
        for StatedHold { name, cameras, span, note } in holds.into_iter().filter(|hold| !kept.contains(hold))
        {
            let known = self.archive.catalog(&self.archive.mapping()).views();
            let cameras = Vec::from_iter(
                cameras.iter().filter(|camera| known.contains_key(camera)).map(Name::to_string),
            );
            let [start, end] = [span.start, span.end].map(|time: Time<Wall>| time.timestamp().to_string());
            let range = HoldRange { cameras: Some(cameras.clone()), start, end, note: Some(note) };
            // With no camera named it would hold them all.
            let outcome = (!cameras.is_empty()).then(|| change(&self.archive, &name, Some(&range)));
            notes.push(match outcome {
                Some(Ok(())) => {
                    format!("The hold {name} is newer than the backup, and keeps what that has of its time.")
                }
                Some(Err(why)) => format!("The hold {name} is newer than the backup, and is gone: {why}."),
                None => format!("The hold {name} is newer than the backup, and is gone with its camera."),
            });
        }

        for camera in or_note(
            paused_cameras(present),
            "Cameras that were paused since the backup record again",
            &mut notes,
        ) {
            if !self.archive.pauses.contains(&camera) {
                self.archive.pauses.set(&camera, true)?;
                notes.push(format!("The camera {camera} stays paused."));
            }
        }
        Ok(notes)
    }

    fn erase_again(&self, erasure: &Erasure, own: &Path, notes: &mut Vec<String>) -> Result<()> {
        // The erasure would have been refused, had these not been released.
        for StatedHold { name, cameras, span, .. } in stated_holds(own)? {
            if span.within(erasure.span).is_some() && cameras.iter().any(|camera| erasure.covers(camera)) {
                change(&self.archive, &name, None)?;
                notes
                    .push(format!("The hold {name} stays released, as footage of its time has been erased."));
            }
        }
        match self.erase(&Vec::from_iter(erasure.camera.iter().map(Name::to_string)), erasure.span) {
            Err(problem) if problem.code != Code::UnknownCamera => Err(problem.into()),
            _ => erasure.note(own),
        }
    }
}
