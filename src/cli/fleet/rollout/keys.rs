//! Changes the keys that devices trust.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::campaign::{Campaign, Summary};
use super::roster::Roster;
use crate::bundles::{Key, KeyChanges, KeyId, Order, Signer, Trust};
use crate::config::{Config, Scope};
use crate::inference::Slot;
use crate::name::Name;

/// A topic holds one order, so a change that a device has yet to take must go along with the new one.
fn with_pending(
    roster: &Roster,
    device: &Name,
    changes: &KeyChanges,
    trust: &Trust,
    own: &KeyId,
    force: bool,
) -> Result<KeyChanges> {
    let trusts = roster
        .state(device)
        .is_none_or(|state| state.keys.trusted.iter().any(|key| key.id == *own && key.scope == Scope::Fleet));
    ensure!(trusts || force, "it does not trust {own} as a fleet key yet: sign with one that it does");
    let Some((_, payload)) = roster.pending(device) else { return Ok(changes.clone()) };
    match Order::open(payload, trust, device, Slot::Keys) {
        Ok((pending, _)) => pending.keys.then(changes),
        Err(_) if force => Ok(changes.clone()),
        Err(error) => Err(error)
            .context("an earlier change waits for it, and cannot be carried over (--force drops it)"),
    }
}

pub fn change_keys(
    config: &Config,
    changes: &KeyChanges,
    named: &[Name],
    force: bool,
    signer: &Signer,
    timeout: Duration,
) -> Result<Summary> {
    let own = signer.public_key(Scope::Fleet);
    let (own_id, add) = (own.id()?, [(Name::resembling("signer"), own)].into());
    let trust = Trust::new(&Key::pinned(config)?, &KeyChanges { add, ..KeyChanges::default() });
    let roster = Roster::call(&config.mqtt, Some(Slot::Keys))?;
    let (devices, generation) = (roster.chosen(named)?, roster.next_generation(Slot::Keys));
    let mut campaign = Campaign::new(roster, signer, Slot::Keys, generation, &devices);
    for device in &devices {
        let mut order = campaign.blank_order();
        match with_pending(&campaign.roster, device, changes, &trust, &own_id, force) {
            Ok(keys) => {
                order.keys = keys;
                campaign.give(device, order)?;
            }
            Err(error) => campaign.summary.fail(device, format!("{error:#}")),
        }
    }
    campaign.see_through(timeout)
}
