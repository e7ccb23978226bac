//! What `fleet rollout --resume` needs to know of a bundle's last rollout.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::files;
use crate::inference::Identity;
use crate::name::Name;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Journal {
    format: u32,
    pub generation: u64,
    pub devices: Vec<Name>,
    /// The bundle's. Signing it again would make another archive.
    pub signature: String,
    /// Those that have passed their soak.
    pub done: BTreeSet<Name>,
    pub failed: BTreeSet<Name>,
}

fn folder(config: &Config) -> PathBuf {
    config.cache_dir.join("rollouts")
}

impl Journal {
    pub fn new(generation: u64, devices: Vec<Name>, signature: String) -> Self {
        Self {
            format: FORMAT,
            generation,
            devices,
            signature,
            done: BTreeSet::new(),
            failed: BTreeSet::new(),
        }
    }

    pub fn read(config: &Config, bundle: &Identity) -> Result<Self> {
        let path = folder(config).join(format!("{}.json", bundle.id));
        ensure!(path.exists(), "{} has no rollout of {} to resume", folder(config).display(), bundle.name);
        let read = || files::parse_format(&fs::read(&path)?, FORMAT);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn save(&self, config: &Config, bundle: &Identity) -> Result<()> {
        files::create_dir(&folder(config))?;
        files::write_whole(
            &folder(config).join(format!("{}.json", bundle.id)),
            &serde_json::to_vec_pretty(self)?,
        )
    }
}
