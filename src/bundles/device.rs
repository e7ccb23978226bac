//! A device's bundles: what it runs, and the changes that commands and orders make to that.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::models::Models;
use super::orders::{OpenChunks, Orders};
use super::{Ledger, Report};
use crate::archive::Reindexer;
use crate::config::Config;
use crate::inference::{Package, Slot};
use crate::sync::{Stop, lock};

/// What `momentd model` asks of a device.
pub enum Change {
    Install { package: Package, force: bool },
    Rollback { slot: Option<Slot>, force: bool },
}

pub struct Bundles {
    pub models: Arc<Models>,
    pub reindexer: Reindexer,
    pub orders: Orders,
}

impl Bundles {
    pub fn open(config: &Config, reindexer: Reindexer, serving: bool) -> Result<Self> {
        let ledger = Ledger::open(config)?;
        ledger
            .meet_built_in(&ledger.built_in_base, |space| reindexer.check_can_leave(space))
            .unwrap_or_else(|error| tracing::warn!("{error:#}"));
        Ok(Self {
            models: Arc::new(Models::open(config, ledger, serving)?),
            reindexer,
            orders: Orders::default(),
        })
    }

    pub fn report(&self) -> Report {
        let has_adapter = self.models.engine.get().adapter.is_some();
        self.models.state().report(
            &self.models.ledger,
            &self.models.trust(),
            has_adapter,
            &lock(&self.orders.refused),
            self.reindexer.left(),
        )
    }

    /// Runs until it is told to stop.
    pub fn follow_orders(&self, stop: &Stop, chunks: OpenChunks) {
        while stop.sleep(Duration::from_millis(100)) {
            if catch_unwind(AssertUnwindSafe(|| self.orders.follow_next(self, chunks))).is_err() {
                tracing::error!("an order met an internal error");
            }
        }
    }

    fn activate(&self, slot: Slot, package: Option<Package>, force: bool) -> Result<()> {
        let name = package
            .as_ref()
            .map_or("the built-in model".into(), |package| format!("the bundle {}", package.identity.name));
        (self.models.activate(slot, package, |space| {
            if force { Ok(()) } else { self.reindexer.check_can_leave(space) }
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
                self.activate(package.slot, Some(package), force)?
            }
            Change::Rollback { slot, force } => {
                let (slot, previous) = self.models.previous(slot)?;
                self.activate(slot, previous, force)?
            }
        }
        self.reindexer.recount(&self.models.vision.get().space);
        Ok(())
    }
}
