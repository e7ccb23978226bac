//! One generation of orders: publishes them, withdraws them, and tells what became of each.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use super::roster::Roster;
use crate::bundles::{Archive, CHUNK_BYTES, Order, Phase, Signer};
use crate::cli::TROUBLE;
use crate::cli::print::{self, names};
use crate::inference::{Slot, check_bundle_size};
use crate::name::Name;

/// How far one device has got.
#[derive(PartialEq)]
pub enum Stage {
    Untouched,
    Ordered,
    Done,
    Failed(String),
}

#[derive(Default, Serialize)]
pub struct Summary {
    status: &'static str,
    generation: u64,
    waves: Vec<Vec<Name>>,
    pub done: BTreeSet<Name>,
    pub failed: BTreeSet<Name>,
    /// The cause for each that failed.
    errors: BTreeMap<Name, String>,
    pub waiting: BTreeSet<Name>,
    untouched: BTreeSet<Name>,
}

impl Summary {
    pub fn print(&self, json: bool) -> ExitCode {
        let mut lines = Vec::new();
        for (title, devices) in [
            ("Done", &self.done),
            ("Offline, and will follow on their return", &self.waiting),
            ("Untouched", &self.untouched),
        ] {
            if !devices.is_empty() {
                lines.push(format!("{title} ({}): {}", devices.len(), names(devices)));
            }
        }
        lines.extend(self.errors.iter().map(|(device, error)| format!("Failed: {device}: {error}")));
        print::either(json, self, lines);
        if self.failed.is_empty() {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: it failed on {}", names(&self.failed));
        TROUBLE.into()
    }
}

pub struct Campaign<'a> {
    pub roster: Roster,
    pub waves: Vec<Vec<Name>>,
    signer: &'a Signer,
    slot: Slot,
    generation: u64,
    stages: BTreeMap<Name, Stage>,
    /// Each device's order, and its payload.
    given: BTreeMap<Name, (Order, Vec<u8>)>,
    /// The archives of the orders that have been replaced or withdrawn.
    replaced: Vec<Archive>,
}

impl<'a> Campaign<'a> {
    pub fn new(roster: Roster, signer: &'a Signer, slot: Slot, generation: u64) -> Self {
        Self {
            roster,
            waves: Vec::new(),
            signer,
            slot,
            generation,
            stages: BTreeMap::new(),
            given: BTreeMap::new(),
            replaced: Vec::new(),
        }
    }

    pub fn mark(&mut self, device: &Name, stage: Stage) {
        self.stages.insert(device.clone(), stage);
    }

    pub fn is_done(&self, device: &Name) -> bool {
        self.stages.get(device) == Some(&Stage::Done)
    }

    pub fn has_failed(&self) -> bool {
        self.stages.values().any(|stage| matches!(stage, Stage::Failed(_)))
    }

    /// Those of `devices` that have an order and no result.
    pub fn unfinished(&self, devices: &[Name]) -> Vec<Name> {
        devices.iter().filter(|device| self.stages.get(device) == Some(&Stage::Ordered)).cloned().collect()
    }

    pub fn blank_order(&self) -> Order {
        Order::new(self.slot, self.generation)
    }

    fn retain(&mut self, device: &Name, payload: &[u8]) -> Result<()> {
        self.roster.session.retain(&self.roster.topics(device).order(self.slot), payload)?;
        let earlier = self.roster.orders.insert(device.clone(), payload.into());
        let archive = earlier.and_then(|payload| Order::unverified(&payload)?.archive);
        self.replaced.extend(archive.filter(|archive| !self.replaced.contains(archive)));
        Ok(())
    }

    pub fn give(&mut self, device: &Name, order: Order) -> Result<()> {
        let payload = order.seal(device, self.signer)?;
        self.retain(device, &payload)?;
        self.mark(device, Stage::Ordered);
        self.given.insert(device.clone(), (order, payload));
        Ok(())
    }

    pub fn withdraw(&mut self, device: &Name) -> Result<()> {
        self.retain(device, b"")
    }

    /// What a device reports of its order; `None` while it is still to finish.
    fn result(&self, device: &Name) -> Option<Stage> {
        let (order, payload) = self.given.get(device)?;
        let state = self.roster.state(device)?;
        let progress = state.progress(self.slot);
        if !progress.has_finished(order.generation) {
            return Some(Stage::Failed(format!("it refused the order: {}", progress.has_refused(payload)?)));
        }
        let active = state.bundles(self.slot).and_then(|slot| slot.active.as_ref()?.as_ordered());
        let is_active = active == order.bundle;
        Some(Stage::Failed(match progress.phase {
            _ if progress.generation > order.generation => {
                format!("it has taken a later order, of generation {}", progress.generation)
            }
            Phase::Active if is_active => return Some(Stage::Done),
            // Going back may lead to an adapter of an earlier base.
            Phase::Suspended if is_active && order.undoes.is_some() => return Some(Stage::Done),
            Phase::Active => "it runs another bundle now".into(),
            phase => format!("{phase}: {}", progress.error.as_deref().unwrap_or("no cause was given")),
        }))
    }

    /// Takes in what devices have reported. One that is done may yet fail, but a failure is final.
    pub fn follow(&mut self) -> Result<()> {
        self.roster.listen()?;
        for device in self.given.keys() {
            if !matches!(self.stages[device], Stage::Failed(_))
                && let Some(result) = self.result(device)
            {
                self.stages.insert(device.clone(), result);
            }
        }
        Ok(())
    }

    pub fn give_up_on(&mut self, devices: &[Name], timeout: Duration) {
        for device in self.unfinished(devices) {
            let progress = self.roster.state(&device).map(|state| state.progress(self.slot));
            let doing = match progress.filter(|progress| progress.generation == self.generation) {
                _ if !self.roster.is_online(&device) => "it is offline".into(),
                Some(progress) => match &progress.error {
                    Some(error) => format!("it is {} ({error})", progress.phase),
                    None => format!("it is {}", progress.phase),
                },
                None => "it has not taken the order".into(),
            };
            self.mark(&device, Stage::Failed(format!("no result within {timeout:?}: {doing}")));
        }
    }

    /// Waits for the online devices that have an order, as one wave.
    pub fn see_through(mut self, timeout: Duration) -> Result<Summary> {
        let online: Vec<Name> =
            self.given.keys().filter(|device| self.roster.is_online(device)).cloned().collect();
        let began = Instant::now();
        while !self.unfinished(&online).is_empty() && began.elapsed() < timeout {
            self.follow()?;
        }
        self.give_up_on(&online, timeout);
        self.waves.push(online);
        Ok(self.finish())
    }

    pub fn summary(&self) -> Summary {
        let status = if self.has_failed() { "halted" } else { "ok" };
        let mut summary =
            Summary { status, generation: self.generation, waves: self.waves.clone(), ..Summary::default() };
        for (device, stage) in &self.stages {
            let group = match stage {
                Stage::Untouched => &mut summary.untouched,
                Stage::Ordered => &mut summary.waiting,
                Stage::Done => &mut summary.done,
                Stage::Failed(error) => {
                    summary.errors.insert(device.clone(), error.clone());
                    &mut summary.failed
                }
            };
            group.insert(device.clone());
        }
        summary
    }

    /// Clears the chunks that no order needs any more.
    pub fn finish(self) -> Summary {
        let needed: Vec<Archive> =
            self.roster.orders.values().filter_map(|payload| Order::unverified(payload)?.archive).collect();
        for Archive { sha256, bytes, store, .. } in &self.replaced {
            let is_needed = needed.iter().any(|other| other.sha256 == *sha256 && other.store == *store);
            let Some(store) = store else { continue };
            if is_needed || check_bundle_size(*bytes).is_err() {
                continue;
            }
            let clear =
                |number| self.roster.session.retain(&self.roster.topics(store).chunk(sha256, number), b"");
            if let Err(error) = (0..bytes.div_ceil(CHUNK_BYTES)).try_for_each(clear) {
                tracing::warn!("an old bundle stays on the broker: {error:#}");
            }
        }
        self.summary()
    }
}
