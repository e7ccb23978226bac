//! One generation of orders: publishes them, withdraws them, and tells what became of each.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use super::roster::Roster;
use crate::bundles::{Archive, CHUNK_BYTES, Order, Phase, Signer};
use crate::inference::{Slot, check_bundle_size};
use crate::name::Name;
use crate::words::words;

words! {
    Status { Ok = "ok", Halted = "halted" }
}

#[derive(Serialize)]
pub struct Summary {
    pub status: Status,
    pub generation: u64,
    pub waves: Vec<Vec<Name>>,
    pub done: BTreeSet<Name>,
    pub failed: BTreeSet<Name>,
    /// The cause for each that failed.
    pub errors: BTreeMap<Name, String>,
    pub waiting: BTreeSet<Name>,
    pub untouched: BTreeSet<Name>,
}

impl Summary {
    pub(super) fn fail(&mut self, device: &Name, error: String) {
        self.status = Status::Halted;
        self.done.remove(device);
        self.untouched.remove(device);
        self.failed.insert(device.clone());
        self.errors.insert(device.clone(), error);
    }

    pub fn is_ok(&self) -> bool {
        self.status == Status::Ok
    }
}

pub(super) struct Campaign<'a> {
    pub roster: Roster,
    pub summary: Summary,
    signer: &'a Signer,
    slot: Slot,
    given: BTreeMap<Name, (Order, Vec<u8>)>,
    /// The archives of the orders that have been replaced or withdrawn.
    loose: Vec<Archive>,
}

impl<'a> Campaign<'a> {
    pub fn new(roster: Roster, signer: &'a Signer, slot: Slot, generation: u64, devices: &[Name]) -> Self {
        let summary = Summary {
            status: Status::Ok,
            generation,
            waves: Vec::new(),
            done: BTreeSet::new(),
            failed: BTreeSet::new(),
            errors: BTreeMap::new(),
            waiting: BTreeSet::new(),
            untouched: devices.iter().cloned().collect(),
        };
        Self { roster, summary, signer, slot, given: BTreeMap::new(), loose: Vec::new() }
    }

    pub fn blank_order(&self) -> Order {
        Order::new(self.slot, self.summary.generation)
    }

    fn retain(&mut self, device: &Name, payload: &[u8]) -> Result<()> {
        self.roster.session.retain(&self.roster.topics(device).order(self.slot), payload)?;
        let replaced = self.roster.orders.insert(device.clone(), payload.into());
        let archive = replaced.and_then(|payload| Order::unverified(&payload)?.archive);
        self.loose.extend(archive.filter(|archive| !self.loose.contains(archive)));
        Ok(())
    }

    pub fn give(&mut self, device: &Name, order: Order) -> Result<()> {
        let payload = order.seal(device, self.signer)?;
        self.retain(device, &payload)?;
        self.summary.untouched.remove(device);
        self.given.insert(device.clone(), (order, payload));
        Ok(())
    }

    pub fn withdraw(&mut self, device: &Name) -> Result<()> {
        self.retain(device, b"")
    }

    /// `None` while the device is still to finish.
    fn outcome(&self, device: &Name) -> Option<Result<(), String>> {
        let ((order, payload), state) = (self.given.get(device)?, self.roster.state(device)?);
        let progress = state.progress(self.slot);
        if !progress.has_finished(order.generation) {
            return progress.has_refused(payload).map(|error| Err(format!("it refused the order: {error}")));
        }
        let active =
            state.bundles(self.slot).and_then(|slot| slot.active.as_ref()).filter(|active| !active.built_in);
        let is_active = active.map(|active| &active.identity) == order.bundle.as_ref();
        Some(match progress.phase {
            _ if progress.generation > order.generation => {
                Err(format!("it has taken a later order, of generation {}", progress.generation))
            }
            Phase::Active if is_active => Ok(()),
            // Going back may lead to an adapter of an earlier base.
            Phase::Suspended if is_active && order.undoes.is_some() => Ok(()),
            Phase::Active => Err("it runs another bundle now".into()),
            phase => Err(format!("{phase}: {}", progress.error.as_deref().unwrap_or("no cause was given"))),
        })
    }

    /// Brings the summary up to date for every device that has an order.
    pub fn follow(&mut self) -> Result<()> {
        self.roster.listen()?;
        let open = self.given.keys().filter(|device| !self.summary.failed.contains(device));
        for (device, outcome) in
            Vec::from_iter(open.filter_map(|device| Some((device.clone(), self.outcome(device)?))))
        {
            self.summary.waiting.remove(&device);
            match outcome {
                Ok(()) => drop(self.summary.done.insert(device)),
                Err(error) => self.summary.fail(&device, error),
            }
        }
        Ok(())
    }

    pub fn unfinished(&self, devices: &[Name]) -> Vec<Name> {
        let Summary { done, failed, .. } = &self.summary;
        devices.iter().filter(|device| !done.contains(device) && !failed.contains(device)).cloned().collect()
    }

    pub fn give_up_on(&mut self, devices: &[Name], timeout: Duration) {
        for device in self.unfinished(devices) {
            let progress = self.roster.state(&device).map(|state| state.progress(self.slot));
            let doing = match progress.filter(|progress| progress.generation == self.summary.generation) {
                _ if !self.roster.is_online(&device) => "it is offline".into(),
                Some(progress) => format!(
                    "it is {}{}",
                    progress.phase,
                    progress.error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default()
                ),
                None => "it has not taken the order".into(),
            };
            self.summary.fail(&device, format!("no result within {timeout:?}: {doing}"));
        }
    }

    /// Waits for the online devices that have an order, as one wave.
    pub fn see_through(mut self, timeout: Duration) -> Result<Summary> {
        let (online, offline): (Vec<Name>, _) =
            self.given.keys().cloned().partition(|device| self.roster.is_online(device));
        self.summary.waiting.extend(offline);
        let began = Instant::now();
        while !self.unfinished(&online).is_empty() && began.elapsed() < timeout {
            self.follow()?;
        }
        self.give_up_on(&online, timeout);
        self.summary.waves.push(online);
        self.finish()
    }

    /// Clears the chunks that no order needs any more.
    pub fn finish(self) -> Result<Summary> {
        let needed = Vec::from_iter(
            self.roster.orders.values().filter_map(|payload| Order::unverified(payload)?.archive),
        );
        let is_needed = |archive: &Archive| {
            needed.iter().any(|other| (&other.sha256, &other.store) == (&archive.sha256, &archive.store))
        };
        for archive in self
            .loose
            .iter()
            .filter(|archive| !is_needed(archive) && check_bundle_size(archive.bytes).is_ok())
        {
            let Some(store) = &archive.store else { continue };
            for number in 0..archive.bytes.div_ceil(CHUNK_BYTES) {
                if let Err(error) =
                    self.roster.session.retain(&self.roster.topics(store).chunk(&archive.sha256, number), b"")
                {
                    tracing::warn!("an old bundle stays on the broker: {error:#}");
                    break;
                }
            }
        }
        Ok(self.summary)
    }
}
