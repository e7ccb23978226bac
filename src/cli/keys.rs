//! `momentd fleet keys`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::fleet::rollout::{self, Roster};
use super::print;
use super::signing::{Orders, conclude};
use crate::bundles::{Key, KeyChanges, KeyId, Signer};
use crate::config::{Config, Scope};
use crate::files;
use crate::name::Name;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a new secret key, and its public key beside it
    Generate {
        file: PathBuf,
        /// Encrypt the key with this password
        #[arg(long, value_name = "FILE")]
        password_file: Option<PathBuf>,
    },
    /// List the keys that each device trusts
    List,
    /// Make devices trust a key
    Add {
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
        key_id: KeyId,
        #[command(flatten)]
        change: Change,
    },
}

#[derive(clap::Args)]
pub struct Change {
    #[command(flatten)]
    orders: Orders,
    /// Drop a change that still waits for a device, if it cannot be carried over
    #[arg(long)]
    force: bool,
}

impl Change {
    fn make(self, config: &Config, changes: &KeyChanges, json: bool) -> Result<ExitCode> {
        let Orders { secret, devices, timeout } = self.orders;
        Ok(conclude(
            &rollout::change_keys(config, changes, &devices, self.force, &secret.open()?, timeout)?,
            json,
        ))
    }
}

fn list(config: &Config, json: bool) -> Result<()> {
    let (mut devices, mut lines) = (Vec::new(), Vec::new());
    for (device, known) in Roster::call(&config.mqtt, None)?.devices {
        let keys = known.state.map(|state| state.keys.trusted).unwrap_or_default();
        lines.extend(keys.iter().map(|key| format!("{device}  {}  {:5}  {}", key.id, key.scope, key.name)));
        lines.extend(keys.is_empty().then(|| format!("{device}  no keys")));
        devices.push(json!({ "device": device, "keys": keys }));
    }
    print::either(json, &json!({ "devices": devices }), lines);
    Ok(())
}

pub fn run(config: &Config, command: Command, json: bool) -> Result<ExitCode> {
    match command {
        Command::Generate { file, password_file } => {
            let (key, public_file) =
                Signer::generate(&file, password_file.as_deref().map(files::read_secret).transpose()?)?;
            let said = format!(
                "Wrote the key {} to {}. Devices pin {}.",
                key.id()?,
                file.display(),
                public_file.display()
            );
            print::either(
                json,
                &json!({ "id": key.id()?, "public_key_file": public_file.to_string_lossy() }),
                [said],
            );
            Ok(ExitCode::SUCCESS)
        }
        Command::List => list(config, json).map(|()| ExitCode::SUCCESS),
        Command::Add { name, public_key, scope, change } => {
            ensure!(
                scope == Scope::Fleet || !change.orders.devices.is_empty(),
                "a site key is for one site: name its --devices"
            );
            let text = if Path::new(&public_key).exists() {
                files::read_text(Path::new(&public_key))?
            } else {
                public_key
            };
            let add =
                [(name, Key::new(&text, scope).context("cannot use PUBLIC_KEY as a file or as a key")?)]
                    .into();
            change.make(config, &KeyChanges { add, ..KeyChanges::default() }, json)
        }
        Command::Revoke { key_id, change } => {
            change.make(config, &KeyChanges { revoke: [key_id].into(), ..KeyChanges::default() }, json)
        }
    }
}
