//! Orders devices back to their previous bundles.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::campaign::{Campaign, Summary};
use super::roster::Roster;
use crate::config::Config;
use crate::fleet::{Phase, Signer};
use crate::model::Slot;
use crate::name::Name;

/// The devices that run what the latest successful order gave them, and those that such an order still waits for.
fn latest(roster: &Roster, slot: Slot) -> (Vec<Name>, Vec<Name>) {
    let progress = |device: &Name| Some(roster.state(device)?.progress(slot));
    let newest =
        roster.devices.keys().filter_map(|device| Some(progress(device)?.generation)).max().unwrap_or(0);
    // One that failed or went back by itself has left that bundle already.
    let took = |device: &&Name| {
        progress(device).is_some_and(|progress| {
            newest > 0 && progress.generation == newest && progress.phase == Phase::Active
        })
    };
    let waits = |device: &&Name| roster.pending(device).is_some_and(|(order, _)| order.generation >= newest);
    (
        roster.devices.keys().filter(took).cloned().collect(),
        roster.orders.keys().filter(waits).cloned().collect(),
    )
}

pub fn roll_back(
    config: &Config,
    slot: Slot,
    named: &[Name],
    force: bool,
    signer: &Signer,
    timeout: Duration,
) -> Result<Summary> {
    ensure!(slot != Slot::Keys, "only bundles can be rolled back: see `momentd fleet keys`");
    let roster = Roster::call(&config.mqtt, Some(slot))?;
    let (devices, pending) = match named {
        [] => latest(&roster, slot),
        named => roster.chosen(named)?.into_iter().partition(|device| roster.pending(device).is_none()),
    };
    ensure!(
        !devices.is_empty() || !pending.is_empty(),
        "no device runs a bundle from the latest {slot} order: name some with --devices"
    );
    let generation = roster.next_generation(slot);
    let mut campaign = Campaign::new(roster, signer, slot, generation, &[&devices[..], &pending].concat());
    pending.iter().try_for_each(|device| campaign.withdraw(device))?;
    for device in &devices {
        match campaign.roster.state(device).and_then(|state| state.bundles(slot)) {
            // An adapter's previous state may be to have none.
            Some(bundles) if bundles.previous.is_some() || slot == Slot::Site && bundles.active.is_some() => {
                let mut order = campaign.blank_order();
                order.bundle = bundles
                    .previous
                    .clone()
                    .filter(|previous| !previous.built_in)
                    .map(|previous| previous.identity);
                order.force = force;
                campaign.give(device, order)?;
            }
            _ => campaign.summary.fail(device, "it has reported no previous bundle".into()),
        }
    }
    campaign.see_through(timeout)
}
