//! `momentd fleet`

pub mod rollout;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::signing::{self, Orders, SecretKey, conclude, names};
use super::{keys, model, print};
use crate::config::Config;
use crate::files;
use crate::inference::{Package, Slot};
use rollout::{Plan, Roster};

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
    Rollout(Rollout),
    /// Order devices back to their previous bundle; by default, all that got the latest order's
    Rollback {
        /// base, site or captioner
        #[arg(long, value_name = "S", default_value = "base")]
        slot: Slot,
        /// Allow another encoder to leave behind footage and samples that have no pictures
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        orders: Orders,
    },
    /// Make keys, and change which ones devices trust
    #[command(subcommand)]
    Keys(keys::Command),
}

#[derive(clap::Args)]
pub struct Rollout {
    /// The bundle's folder or zip file
    bundle: PathBuf,
    #[command(flatten)]
    orders: Orders,
    /// How many online devices go first
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    canary: u16,
    /// The most devices in a wave
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..))]
    wave: u16,
    /// How long a wave must stay online on the bundle
    #[arg(long, value_name = "SPAN", default_value = "60s", value_parser = signing::span)]
    soak: Duration,
    /// An https:// address that serves this signed zip file [default: send it over MQTT]
    #[arg(long)]
    url: Option<String>,
    /// Allow a new encoder to leave behind footage and samples that have no pictures
    #[arg(long)]
    force: bool,
    /// Print the waves, and publish nothing
    #[arg(long)]
    dry_run: bool,
    /// Carry on this bundle's last rollout from this machine
    #[arg(long, conflicts_with = "devices")]
    resume: bool,
}

fn status(config: &Config, json: bool) -> Result<()> {
    let (roster, mut devices, mut lines) = (Roster::call(&config.mqtt, None)?, Vec::new(), Vec::new());
    for (device, known) in &roster.devices {
        devices.push(json!({ "device": device, "online": known.online, "state": known.state }));
        lines.push(format!("{device} ({})", if known.online { "online" } else { "offline" }));
        lines.extend(known.state.iter().flat_map(model::describe).map(|line| format!("  {line}")));
    }
    lines.extend(devices.is_empty().then(|| "The broker knows no devices.".into()));
    print::either(json, &json!({ "devices": devices }), lines);
    Ok(())
}

fn roll_out(config: &Config, options: Rollout, json: bool) -> Result<ExitCode> {
    let Rollout {
        bundle,
        orders: Orders { secret, devices, timeout },
        canary,
        wave,
        soak,
        url,
        force,
        dry_run,
        resume,
    } = options;
    let plan = Plan {
        bundle,
        devices,
        canary: canary.into(),
        wave: wave.into(),
        soak,
        timeout,
        url,
        force,
        dry_run,
        resume,
    };
    let summary = rollout::roll_out(config, &plan, &secret.open()?, |number, wave| {
        if !json {
            print::line(&format!("Wave {number}: {}", names(wave)));
        }
    })?;
    if dry_run && !json {
        summary.waiting.iter().for_each(|device| print::line(&format!("Offline, so last: {device}")));
        print::line("Nothing was published.");
        return Ok(ExitCode::SUCCESS);
    }
    Ok(conclude(&summary, json))
}

pub fn run(config: &Config, command: Command, json: bool) -> Result<ExitCode> {
    match command {
        Command::Status => status(config, json).map(|()| ExitCode::SUCCESS),
        Command::Sign { bundle, out, secret } => {
            let mut package = Package::open(&bundle)?;
            package.signature = Some(secret.open()?.sign(&package.manifest)?);
            files::write_whole(&out, &package.zip()?)?;
            print::either(
                json,
                &package.identity,
                [format!("Signed {} as {}.", package.identity.name, out.display())],
            );
            Ok(ExitCode::SUCCESS)
        }
        Command::Rollout(options) => roll_out(config, options, json),
        Command::Rollback { slot, force, orders: Orders { secret, devices, timeout } } => {
            Ok(conclude(&rollout::roll_back(config, slot, &devices, force, &secret.open()?, timeout)?, json))
        }
        Command::Keys(command) => keys::run(config, command, json),
    }
}
