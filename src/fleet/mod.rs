//! Who may change a device's models, what they ordered, and what the device has installed.

mod keys;
mod ledger;
mod order;
mod report;
mod signer;
mod upgrade;

pub use keys::{Key, KeyChanges, KeyId, Trust};
pub use ledger::{Ledger, State, Trial};
pub use order::{Archive, CHUNK_BYTES, Order};
pub use report::{Installed, Phase, Refused, Report, SlotReport};
pub use signer::Signer;
