//! A device's bundles: what it runs, and the changes that commands and orders make to that.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::inbox::{Inbox, OpenChunks};
use super::{Key, Ledger, Models, Report, Trust};
use crate::api::Caller;
use crate::archive::Reindexer;
use crate::audit::{Audit, Kind};
use crate::config::Config;
use crate::inference::{Identity, Package, Slot, Space};
use crate::sync::{Stop, lock};

/// What `momentd model` asks of a device.
pub enum Change {
    Install { package: Package, force: bool },
    Rollback { slot: Option<Slot>, force: bool },
}

pub struct Bundles {
    pub models: Arc<Models>,
    pub reindexer: Reindexer,
    pub orders: Inbox,
}

impl Bundles {
    pub fn open(config: &Config, reindexer: Reindexer, serving: bool) -> Result<Self> {
        let ledger = Ledger::open(config)?;
        ledger.file.upgrade();
        ledger
            .adopt_built_in(&ledger.built_in_base, |space| reindexer.check_can_leave(space))
            .unwrap_or_else(|error| tracing::warn!("{error:#}"));
        Ok(Self {
            models: Arc::new(Models::open(config, ledger, serving)?),
            reindexer,
            orders: Inbox::default(),
        })
    }

    pub fn report(&self) -> Report {
        let models = &self.models;
        let has_adapter = models.engine.get().adapter.is_some();
        let refused = lock(&self.orders.refused).clone();
        let left = self.reindexer.left();
        Report::new(&models.state(), &models.ledger, &models.trust(), has_adapter, &refused, left)
    }

    /// The report of a device whose daemon is not running. It loads no model.
    pub fn stored_report(config: &Config, reindexer: &Reindexer) -> Result<Report> {
        let ledger = Ledger::open(config)?;
        let state = ledger.read()?;
        let bundles = ledger.bundles(&state)?;
        reindexer.recount(&bundles.base.space());
        let trust = Trust::new(&Key::pinned(config)?, &state.key_changes);
        Ok(Report::new(&state, &ledger, &trust, bundles.site.is_some(), &BTreeMap::new(), reindexer.left()))
    }

    /// Runs until it is told to stop.
    pub fn follow_orders(&self, stop: &Stop, audit: &Audit, chunks: OpenChunks) {
        while stop.sleep(Duration::from_millis(100)) {
            if catch_unwind(AssertUnwindSafe(|| self.orders.follow_next(self, audit, chunks))).is_err() {
                tracing::error!("an order met an internal error");
            }
        }
    }

    /// As [`Models::switch`]. Unless it is `force`d, it keeps an encoder that stored footage needs.
    pub(super) fn switch(
        &self,
        slot: Slot,
        package: Option<Package>,
        undoes: Option<Identity>,
        force: bool,
    ) -> Result<()> {
        let failure = match &package {
            Some(package) => format!("cannot use the bundle {}", package.identity.name),
            None => "cannot use the built-in model".into(),
        };
        let may_leave = |space: &Space| if force { Ok(()) } else { self.reindexer.check_can_leave(space) };
        self.models.switch(slot, package, undoes, may_leave).context(failure)
    }

    pub fn change(&self, change: Change, caller: &Caller, audit: &Audit) -> Result<()> {
        let (action, details) = match &change {
            Change::Install { package, force } => (
                "model/install",
                json!({ "slot": package.slot, "bundle": package.identity.name, "force": force }),
            ),
            Change::Rollback { slot, force } => (
                "model/rollback",
                json!({ "slot": slot.or(self.models.state().changed_last), "force": force }),
            ),
        };
        audit.record(caller, Kind::Change, action, details, || self.apply(change))
    }

    fn apply(&self, change: Change) -> Result<()> {
        let (slot, package, force) = match change {
            Change::Install { package, force } => {
                let verified = self.models.trust().verify_bundle(&package);
                verified.with_context(|| format!("cannot use the bundle {}", package.identity.name))?;
                (package.slot, Some(package), force)
            }
            Change::Rollback { slot, force } => {
                let (slot, previous) = self.models.previous(slot)?;
                (slot, previous, force)
            }
        };
        // A return to the previous bundle is a rollback, unless it reverses one.
        let now = &self.models.state()[slot];
        let returns = package.as_ref().map(|package| &package.identity) == now.previous.as_ref();
        let undoes = now.active.clone().filter(|_| returns && now.undone.is_none());
        self.switch(slot, package, undoes, force)?;
        self.reindexer.recount(&self.models.vision.get().space);
        Ok(())
    }
}
