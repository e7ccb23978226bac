//! What an export says of itself. `docs/reference/storage.md` describes it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::api::Stamp;
use crate::archive::TimeSource;
use crate::evidence::account::ClipGap;
use crate::evidence::clip::Origin;
use crate::name::Name;

pub const FORMAT: u32 = 1;
pub const MANIFEST: &str = "manifest.json";
pub const SIGNATURE: &str = "manifest.json.minisig";
pub const PUBLIC_KEY: &str = "device.pub";
pub const SUMS: &str = "SHA256SUMS";

/// A file, and the time that it shows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Listed {
    pub file: String,
    pub sha256: String,
    pub start: Option<Stamp>,
    pub end: Option<Stamp>,
    /// For a picture. A still scene keeps one for up to ten minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken: Option<Stamp>,
    /// For a clip.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Origin>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Gap {
    pub start: Stamp,
    pub end: Stamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<crate::archive::Reason>,
}

/// Version 0.1.0 wrote none of the fields that have a default.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub device: Name,
    pub camera: Name,
    pub zone: Option<Name>,
    pub start: Stamp,
    pub end: Stamp,
    pub exported_at: Stamp,
    #[serde(default)]
    pub exported_by: String,
    /// The version of momentd.
    #[serde(default)]
    pub exported_with: String,
    /// The device's, which signs this.
    #[serde(default)]
    pub public_key: Option<String>,
    /// Whether a time service had set the device's clock, both when it exported and when it recorded.
    pub clock_synced: bool,
    #[serde(default)]
    pub times_from: BTreeSet<TimeSource>,
    /// The files that its footage was read from.
    #[serde(default)]
    pub sources: Vec<Listed>,
    pub clip: Listed,
    /// One for each time that the camera changed its codec.
    #[serde(default)]
    pub further_clips: Vec<Listed>,
    /// The time that the clips have none of the camera's video of.
    #[serde(default)]
    pub video_gaps: Vec<ClipGap>,
    /// The time that has no picture.
    pub gaps: Vec<Gap>,
    pub frames: Vec<Listed>,
}

impl Manifest {
    /// In the order of `SHA256SUMS`.
    pub fn files(&self) -> impl Iterator<Item = &Listed> {
        self.frames.iter().chain([&self.clip]).chain(&self.further_clips)
    }

    /// The text of `SHA256SUMS`, given the name and contents of each file that comes after those that it lists.
    pub fn sums(&self, last: &[(&str, &[u8])]) -> String {
        let last = last.iter().map(|(name, bytes)| (crate::files::sha256(bytes), *name));
        let listed = self.files().map(|listed| (listed.sha256.clone(), listed.file.as_str()));
        listed.chain(last).map(|(hash, name)| format!("{hash}  {name}\n")).collect()
    }
}
