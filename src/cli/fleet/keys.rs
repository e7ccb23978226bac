//! `momentd fleet keys`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::OrderOptions;
use super::campaign::{Campaign, Stage};
use super::roster::Roster;
use crate::bundles::{Key, KeyChanges, KeyId, Order, Signer, Trust};
use crate::cli::print;
use crate::config::{Config, Scope};
use crate::files;
use crate::inference::Slot;
use crate::name::Name;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a new secret key, and its public key beside it
    Generate {
        /// The secret key's file
        file: PathBuf,
        /// Encrypt the key with this password
        #[arg(long, value_name = "FILE")]
        password_file: Option<PathBuf>,
    },
    /// List the keys that each device trusts
    List,
    /// Make devices trust a key
    Add {
        /// What devices are to call the key
        name: Name,
        /// The key, or its file
        public_key: String,
        /// fleet or site
        #[arg(long, value_name = "S")]
        scope: Scope,
        #[command(flatten)]
        change: Change,
    },
    /// Make devices refuse a key for good
    Revoke {
        /// The key's id, which `fleet keys list` prints
        key_id: KeyId,
        #[command(flatten)]
        change: Change,
    },
}

#[derive(clap::Args)]
pub struct Change {
    #[command(flatten)]
    orders: OrderOptions,
    /// Drop a change that still waits for a device, if it cannot be carried over
    #[arg(long)]
    force: bool,
}

impl Change {
    fn make(&self, config: &Config, changes: &KeyChanges, json: bool) -> Result<ExitCode> {
        let signer = self.orders.secret.open()?;
        let own = signer.public_key(Scope::Fleet);
        let own_id = own.id()?;
        let with_own = KeyChanges::adding(Name::resembling("signer"), own);
        let trust = Trust::new(&Key::pinned(config)?, &with_own);
        let roster = Roster::call(&config.mqtt, Some(Slot::Keys))?;
        let devices = roster.chosen(&self.orders.devices)?;
        let generation = roster.next_generation(Slot::Keys);
        let mut campaign = Campaign::new(roster, &signer, Slot::Keys, generation);
        for device in &devices {
            match self.with_pending(&campaign.roster, device, changes, &trust, &own_id) {
                Ok(keys) => campaign.give(device, Order { keys, ..campaign.blank_order() })?,
                Err(error) => campaign.mark(device, Stage::Failed(format!("{error:#}"))),
            }
        }
        Ok(campaign.see_through(self.orders.timeout)?.print(json))
    }

    /// A topic retains one order, so a change that a device has yet to take must go along with the new one.
    fn with_pending(
        &self,
        roster: &Roster,
        device: &Name,
        changes: &KeyChanges,
        trust: &Trust,
        own: &KeyId,
    ) -> Result<KeyChanges> {
        let trusts = roster.state(device).is_none_or(|state| {
            state.keys.trusted.iter().any(|key| key.id == *own && key.scope == Scope::Fleet)
        });
        ensure!(
            trusts || self.force,
            "it does not trust {own} as a fleet key yet: sign with one that it does"
        );
        let Some(payload) = roster.pending(device) else { return Ok(changes.clone()) };
        match Order::open(payload, trust, device, Slot::Keys) {
            Ok((pending, _)) => pending.keys.then(changes),
            Err(_) if self.force => Ok(changes.clone()),
            Err(error) => Err(error)
                .context("an earlier change waits for it, and cannot be carried over (--force drops it)"),
        }
    }
}

fn generate(file: &Path, password_file: Option<&Path>, json: bool) -> Result<ExitCode> {
    let (key, public_file) = Signer::generate(file, password_file.map(files::read_secret).transpose()?)?;
    let id = key.id()?;
    let said = format!("Wrote the key {id} to {}. Devices pin {}.", file.display(), public_file.display());
    print::either(json, &json!({ "id": id, "public_key_file": public_file.to_string_lossy() }), [said]);
    Ok(ExitCode::SUCCESS)
}

fn list(config: &Config, json: bool) -> Result<ExitCode> {
    let mut devices = Vec::new();
    let mut lines = Vec::new();
    for (name, device) in Roster::call(&config.mqtt, None)?.devices {
        let keys = device.state.map(|state| state.keys.trusted).unwrap_or_default();
        lines.extend(keys.iter().map(|key| format!("{name}  {}  {:5}  {}", key.id, key.scope, key.name)));
        if keys.is_empty() {
            lines.push(format!("{name}  no keys"));
        }
        devices.push(json!({ "device": name, "keys": keys }));
    }
    print::either(json, &json!({ "devices": devices }), lines);
    Ok(ExitCode::SUCCESS)
}

pub fn run(config: &Config, command: Command, json: bool) -> Result<ExitCode> {
    match command {
        Command::Generate { file, password_file } => generate(&file, password_file.as_deref(), json),
        Command::List => list(config, json),
        Command::Add { name, public_key, scope, change } => {
            ensure!(
                scope == Scope::Fleet || !change.orders.devices.is_empty(),
                "a site key is for one site: name its --devices"
            );
            let file = Path::new(&public_key);
            let text = if file.exists() { files::read_text(file)? } else { public_key };
            let key = Key::new(&text, scope).context("cannot use PUBLIC_KEY as a file or as a key")?;
            change.make(config, &KeyChanges::adding(name, key), json)
        }
        Command::Revoke { key_id, change } => {
            change.make(config, &KeyChanges { revoke: [key_id].into(), ..KeyChanges::default() }, json)
        }
    }
}
