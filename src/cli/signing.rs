//! What the `fleet` commands that sign have in common.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::fleet::rollout::Summary;
use super::{TROUBLE, print};
use crate::bundles::Signer;
use crate::name::Name;
use crate::{files, time};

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
    pub fn open(&self) -> Result<Signer> {
        Signer::open(&self.key, self.password_file.as_deref().map(files::read_secret).transpose()?)
    }
}

#[derive(clap::Args)]
pub struct Orders {
    #[command(flatten)]
    pub secret: SecretKey,
    /// Only these devices
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = |text: &str| text.trim().parse::<Name>())]
    pub devices: Vec<Name>,
    /// How long a device may take
    #[arg(long, value_name = "SPAN", default_value = "30m", value_parser = span)]
    pub timeout: Duration,
}

pub fn span(text: &str) -> Result<Duration, String> {
    time::parse_span(text).map(time::duration)
}

pub fn names<'a>(devices: impl IntoIterator<Item = &'a Name>) -> String {
    Vec::from_iter(devices.into_iter().map(Name::as_str)).join(", ")
}

pub fn conclude(summary: &Summary, json: bool) -> ExitCode {
    let groups = [
        ("Done", &summary.done),
        ("Offline, and will follow on their return", &summary.waiting),
        ("Untouched", &summary.untouched),
    ];
    let groups = groups.into_iter().filter(|(_, devices)| !devices.is_empty());
    let failures = summary.errors.iter().map(|(device, error)| format!("Failed: {device}: {error}"));
    print::either(
        json,
        summary,
        groups
            .map(|(title, devices)| format!("{title} ({}): {}", devices.len(), names(devices)))
            .chain(failures),
    );
    if summary.is_ok() {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: it failed on {}", names(&summary.failed));
    TROUBLE.into()
}
