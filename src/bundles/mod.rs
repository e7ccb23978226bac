//! Who may change a device's models, what they ordered, and what the device has installed.

pub mod assets;
mod device;
mod keys;
mod ledger;
mod models;
mod order;
mod orders;
mod report;
mod signer;
mod upgrade;

pub use device::{Bundles, Change};
pub use keys::{Key, KeyChanges, KeyId, Trust};
pub use ledger::{Ledger, State, Trial};
pub use models::Models;
pub use order::{Archive, CHUNK_BYTES, Envelope, Order};
pub use orders::Chunks;
pub use report::{Installed, Phase, Refused, Report, SlotReport};
pub use signer::Signer;
