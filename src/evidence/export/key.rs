//! The key with which a device signs its exports. It is made on the device, and signs nothing else.

use std::fs;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result};

use crate::bundles::Signer;
use crate::sync::lock;

const FILE: &str = "device.key";

/// `None` if the device has none yet.
pub fn existing(data_dir: &Path) -> Result<Option<Signer>> {
    let path = data_dir.join(FILE);
    crate::files::exists(&path)?.then(|| Signer::open(&path, None)).transpose()
}

/// The caller must have claimed the data folder.
pub fn device_key(data_dir: &Path) -> Result<Signer> {
    static MAKING: Mutex<()> = Mutex::new(());
    let _alone = lock(&MAKING);
    let make = || {
        // Beside its place, so that a full disk cannot leave half a key there.
        let draft = tempfile::tempdir_in(data_dir)?;
        Signer::generate(&draft.path().join(FILE), None)?;
        fs::rename(draft.path().join(FILE), data_dir.join(FILE))?;
        fs::File::open(data_dir)?.sync_all()?;
        Signer::open(&data_dir.join(FILE), None)
    };
    existing(data_dir)
        .and_then(|key| key.map_or_else(make, Ok))
        .context("the device has no key to sign exports with")
}
