//! What `fleet rollout --resume` needs to know of a bundle's last rollout.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::files;
use crate::name::Name;

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    #[serde(skip)]
    path: PathBuf,
    format: u32,
    pub generation: u64,
    pub devices: Vec<Name>,
    /// The bundle's. Signing it again would make another archive.
    pub signature: String,
    /// Those that have passed their soak.
    pub done: BTreeSet<Name>,
    pub failed: BTreeSet<Name>,
}

impl Journal {
    pub fn new(path: PathBuf, generation: u64, devices: Vec<Name>, signature: String) -> Self {
        Self { path, format: FORMAT, generation, devices, signature, ..Self::default() }
    }

    pub fn read(path: PathBuf, bundle: &Name) -> Result<Self> {
        ensure!(path.exists(), "{} has no rollout of {bundle} to resume", path.with_file_name("").display());
        let read = || files::parse_format(&fs::read(&path)?, FORMAT);
        let journal: Self = read().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path, ..journal })
    }

    pub fn save(&self) -> Result<()> {
        files::create_dir(&self.path.with_file_name(""))?;
        files::write_whole(&self.path, &serde_json::to_vec_pretty(self)?)
    }
}
