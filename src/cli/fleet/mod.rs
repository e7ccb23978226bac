//! `momentd fleet`, the fleet manager's side: it gives devices signed orders through the broker, and follows how
//! they go. The device's side, and the types that both share, are in [`crate::bundles`].

mod campaign;
mod journal;
mod keys;
mod rollback;
mod rollout;
mod roster;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::times::span;
use super::{model, print};
use crate::bundles::Signer;
use crate::config::Config;
use crate::files;
use crate::inference::Package;
use crate::name::Name;
use roster::Roster;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List each device with its bundles
    Status,
    /// Pack and sign a bundle
    Sign {
        /// Its folder or zip file
        bundle: PathBuf,
        /// The zip file to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        #[command(flatten)]
        secret: SecretKey,
    },
    /// Install a bundle on the canaries, then in waves
    Rollout(rollout::Plan),
    /// Order devices back to their previous bundle; by default, all that got the latest order's
    Rollback(rollback::Options),
    /// Make keys, and change which ones devices trust
    #[command(subcommand)]
    Keys(keys::Command),
}

#[derive(clap::Args)]
pub struct SecretKey {
    /// The minisign secret key to sign with
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The key's password, if it is encrypted
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
}

impl SecretKey {
    fn open(&self) -> Result<Signer> {
        Signer::open(&self.key, self.password_file.as_deref().map(files::read_secret).transpose()?)
    }
}

// The options of every command that gives orders.
#[derive(clap::Args)]
struct OrderOptions {
    #[command(flatten)]
    secret: SecretKey,
    /// Only these devices
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = |text: &str| text.trim().parse::<Name>())]
    devices: Vec<Name>,
    /// How long a device may take
    #[arg(long, value_name = "SPAN", default_value = "30m", value_parser = span)]
    timeout: Duration,
}

fn status(config: &Config, json: bool) -> Result<ExitCode> {
    let mut devices = Vec::new();
    let mut lines = Vec::new();
    for (name, device) in Roster::call(&config.mqtt, None)?.devices {
        devices.push(json!({ "device": name, "online": device.online, "state": device.state }));
        lines.push(format!("{name} ({})", if device.online { "online" } else { "offline" }));
        lines.extend(device.state.iter().flat_map(model::describe).map(|line| format!("  {line}")));
    }
    if devices.is_empty() {
        lines.push("The broker knows no devices.".into());
    }
    print::either(json, &json!({ "devices": devices }), lines);
    Ok(ExitCode::SUCCESS)
}

fn sign(bundle: &Path, out: &Path, secret: &SecretKey, json: bool) -> Result<ExitCode> {
    let mut package = Package::open(bundle)?;
    package.signature = Some(secret.open()?.sign(&package.manifest)?);
    files::write_whole(out, &package.zip()?)?;
    let said = format!("Signed {} as {}.", package.identity.name, out.display());
    print::either(json, &package.identity, [said]);
    Ok(ExitCode::SUCCESS)
}

pub fn run(config: &Config, command: Command, json: bool) -> Result<ExitCode> {
    match command {
        Command::Status => status(config, json),
        Command::Sign { bundle, out, secret } => sign(&bundle, &out, &secret, json),
        Command::Rollout(plan) => rollout::run(config, &plan, json),
        Command::Rollback(options) => Ok(rollback::run(config, &options)?.print(json)),
        Command::Keys(command) => keys::run(config, command, json),
    }
}
