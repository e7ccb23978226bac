//! Backups of the data folder, made and restored while the daemon runs.
//!
//! A backup is a folder: `data/`, a copy of the settings, a [`Manifest`], and `SHA256SUMS` as `sha256sum` writes it.
//!
//! - `make` copies the files in an order that leaves no tick without what it refers to.
//! - `restore` checks and copies them into a staging folder, while the daemon goes on recording.
//! - `carry` takes into that copy what must not be undone, such as erasures and revoked keys.
//! - `swap` has the daemon step aside, and moves the copy into place in a way that a crash cannot leave half done.

mod carry;
mod contents;
mod copy;
mod make;
mod restore;
mod swap;

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use make::make;
pub use restore::{Backup, Restored};
pub use swap::{discard_replaced, is_waiting, keep_restores_out, wait_for_restore};

use crate::archive::Disk;
use crate::files;
use crate::name::Name;

const FORMAT: u32 = 1;
const VERSION: &str = env!("CARGO_PKG_VERSION");
const MANIFEST: &str = "backup.json";
const SUMS: &str = "SHA256SUMS";
const DATA: &str = "data";
pub const SETTINGS: &str = "momentd.toml";

/// Told how many bytes are done, and of how many.
pub type Progress<'a> = &'a dyn Fn(u64, u64);

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    /// Of the momentd that made it.
    version: String,
    pub device: Name,
    /// Its footage ends here.
    pub made_at: Timestamp,
    /// Otherwise it has only what was held.
    pub has_footage: bool,
    /// How many `SHA256SUMS` lists before this one.
    pub files: usize,
    pub bytes: u64,
    /// What could not be copied, or was damaged already.
    pub faults: Vec<String>,
}

impl Manifest {
    fn read(folder: &Path) -> Result<Self> {
        let bytes = fs::read(folder.join(MANIFEST)).with_context(|| format!("cannot read its {MANIFEST}"))?;
        let manifest: Self = files::parse_format(&bytes, FORMAT)?;
        let numbers =
            |version: &str| Vec::from_iter(version.split(['.', '-']).map_while(|n| n.parse::<u64>().ok()));
        // Any of its databases may have a newer format.
        ensure!(
            numbers(&manifest.version) <= numbers(VERSION),
            "momentd {} made it, and this is {VERSION}: upgrade momentd",
            crate::name::excerpt(&manifest.version)
        );
        Ok(manifest)
    }
}

/// A daemon deletes footage when its disk runs short, so a copy must leave more than that.
fn check_room(folder: &Path, bytes: u64) -> Result<()> {
    let spare = Disk::of(folder).map_or(u64::MAX, |disk| disk.free.saturating_sub(2 * disk.headroom));
    let [needed, spare_size] = [bytes, spare].map(bytesize::ByteSize);
    ensure!(
        bytes <= spare,
        "it needs {needed}, and the disk with {} has {spare_size} to spare",
        folder.display()
    );
    Ok(())
}

/// Flushes the whole disk, which is far quicker than flushing each of thousands of files.
fn sync_disk(folder: &Path) -> Result<()> {
    rustix::fs::syncfs(File::open(folder)?).with_context(|| format!("cannot write to {}", folder.display()))
}
