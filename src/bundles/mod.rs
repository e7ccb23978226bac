//! Who may change a device's models, what they ordered, and what the device has installed.

pub mod assets;
mod keys;
mod ledger;
pub mod models;
mod order;
pub mod orders;
mod report;
mod signer;
mod upgrade;

pub use keys::{Key, KeyChanges, KeyId, Trust};
pub use ledger::{Ledger, State, Trial};
pub use order::{Archive, CHUNK_BYTES, Order};
pub use report::{Installed, Phase, Refused, Report, SlotReport};
pub use signer::Signer;
