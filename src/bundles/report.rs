//! The payload of the `model/state` topic.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keys::Trusted;
use crate::digest::Digest;
use crate::inference::{Identity, Slot};
use crate::words::words;

pub(super) const FORMAT: u32 = 1;

words! {
    #[schemars(rename = "OrderPhase")]
    Phase {
        Downloading = "downloading",
        Checking = "checking",
        Retrying = "retrying",
        Active = "active",
        Failed = "failed",
        RolledBack = "rolled_back",
        Suspended = "suspended"
    }
}

impl Phase {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Downloading | Self::Checking | Self::Retrying)
    }
}

/// An order that was not taken at all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RefusedOrder")]
pub struct Refused {
    /// The hash of the payload.
    pub order: Digest,
    pub error: String,
}

/// How a slot's latest order went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// That of the latest order.
    pub generation: u64,
    /// How that order went.
    pub phase: Phase,
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<Refused>,
}

impl Progress {
    /// Why the order in `payload` was not taken at all.
    pub fn has_refused(&self, payload: &[u8]) -> Option<&str> {
        self.refused
            .as_ref()
            .filter(|refused| refused.order == Digest::of(payload))
            .map(|refused| &refused.error[..])
    }

    /// Whether nothing more will come of an order of this generation.
    pub fn has_finished(&self, generation: u64) -> bool {
        self.generation > generation || self.generation == generation && self.phase.is_final()
    }
}

/// A bundle that the device has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "InstalledBundle")]
pub struct Installed {
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub built_in: bool,
}

impl Installed {
    /// An order names no bundle for the built-in one.
    pub fn as_ordered(&self) -> Option<Identity> {
        (!self.built_in).then(|| self.identity.clone())
    }
}

/// A slot's bundles, and how its latest order went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "SlotState")]
pub struct SlotReport {
    pub active: Option<Installed>,
    pub previous: Option<Installed>,
    /// If the last change was a rollback, the bundle that it took back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undone: Option<Identity>,
    #[serde(flatten)]
    pub progress: Progress,
}

/// The trusted keys, and how the latest order for them went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "KeysState")]
pub struct KeysReport {
    #[serde(flatten)]
    pub progress: Progress,
    pub trusted: Vec<Trusted>,
}

/// The installed models and trusted keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ModelState")]
pub struct Report {
    #[schemars(extend("const" = FORMAT))]
    pub(super) format: u32,
    pub base: SlotReport,
    /// The adapter, which was trained on this site's verdicts.
    pub site: SlotReport,
    pub captioner: SlotReport,
    pub keys: KeysReport,
    /// How many segments and samples wait for a new encoder.
    pub reindexing: usize,
}

impl Report {
    pub fn parse(payload: &[u8]) -> anyhow::Result<Self> {
        crate::files::parse_format(payload, FORMAT)
    }

    pub fn bundles(&self, slot: Slot) -> Option<&SlotReport> {
        match slot {
            Slot::Keys => None,
            Slot::Base => Some(&self.base),
            Slot::Site => Some(&self.site),
            Slot::Captioner => Some(&self.captioner),
        }
    }

    pub fn progress(&self, slot: Slot) -> &Progress {
        self.bundles(slot).map_or(&self.keys.progress, |bundles| &bundles.progress)
    }
}
