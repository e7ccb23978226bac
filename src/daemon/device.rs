//! All that a device has stored, with the models that read it. A daemon holds it, or a command while none runs.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::archive::cameras::Cameras;
use crate::archive::store;
use crate::bundles::models::Models;
use crate::bundles::{Key, Ledger, Report, Trust};
use crate::config::Config;
use crate::feedback::Store;
use crate::inference::{Package, Slot};
use crate::ingest::reindex::Holdings;
use crate::time::{ClockLog, Mapping, SystemClock};

/// What `momentd model` asks of a device.
pub enum Change {
    Install { package: Package, force: bool },
    Rollback { slot: Option<Slot>, force: bool },
}

pub struct Device {
    pub models: Models,
    pub cameras: Cameras,
    pub samples: Store,
    pub clock_log: ClockLog,
    _claim: File,
}

/// The data folder is claimed for as long as the file stays open.
pub fn open_footage(config: &Config) -> Result<(File, Cameras, ClockLog)> {
    let (claim, cameras) = (store::claim(&config.data_dir, false)?, Cameras::open(config)?);
    let clock_log =
        ClockLog::open(&config.data_dir.join("clock.log"), Arc::new(SystemClock), &cameras.recorded())?;
    Ok((claim, cameras, clock_log))
}

impl Device {
    pub fn open(config: &Config, serving: bool) -> Result<Self> {
        let (claim, cameras, clock_log) = open_footage(config)?;
        let samples = Store::new(config);
        let holdings = Holdings { cameras: &cameras, samples: &samples, mapping: clock_log.mapping() };
        Ledger::new(&config.data_dir)
            .meet_built_in(&Package::built_in(), |space| holdings.check_can_leave(space))
            .unwrap_or_else(|error| tracing::warn!("{error:#}"));
        Ok(Self { models: Models::open(config, serving)?, cameras, samples, clock_log, _claim: claim })
    }

    pub fn holdings(&self) -> Holdings<'_> {
        Holdings { cameras: &self.cameras, samples: &self.samples, mapping: self.clock_log.mapping() }
    }

    pub fn activate(&self, slot: Slot, package: Option<Package>, force: bool) -> Result<()> {
        let name = package
            .as_ref()
            .map_or("the built-in model".into(), |package| format!("the bundle {}", package.identity.name));
        (self.models.activate(slot, package, |space| {
            if force { Ok(()) } else { self.holdings().check_can_leave(space) }
        }))
        .with_context(|| format!("cannot use {name}"))
    }

    pub fn change(&self, change: Change) -> Result<()> {
        match change {
            Change::Install { package, force } => {
                let name = &package.identity.name;
                self.models
                    .trust()
                    .verify_bundle(&package)
                    .with_context(|| format!("cannot use the bundle {name}"))?;
                self.activate(package.slot, Some(package), force)
            }
            Change::Rollback { slot, force } => {
                let (slot, previous) = self.models.previous(slot)?;
                self.activate(slot, previous, force)
            }
        }
    }
}

/// Makes a change, if one is given, while no daemon runs. Without one it loads no model.
pub fn change_stored(config: &Config, change: Option<Change>) -> Result<Report> {
    crate::files::own_dir(&config.data_dir)?;
    if let Some(change) = change {
        Device::open(config, false)?.change(change)?;
    }
    let (_claim, ledger) = (store::claim(&config.data_dir, false)?, Ledger::new(&config.data_dir));
    let (state, cameras, samples) = (ledger.read()?, Cameras::open(config)?, Store::new(config));
    let (choice, holdings) = (
        ledger.choice(&state)?,
        Holdings { cameras: &cameras, samples: &samples, mapping: Mapping::default() },
    );
    let trust = Trust::new(&Key::pinned(config)?, &state.key_changes);
    Ok(state.report(
        &trust,
        choice.site.is_some(),
        &BTreeMap::new(),
        holdings.waiting_for(&choice.base.space()),
    ))
}
