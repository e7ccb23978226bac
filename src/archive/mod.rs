//! All that is stored about footage, and the one account of coverage, holds, erasure and retention.

pub mod cameras;
pub mod coverage;
pub mod footage;
pub mod layout;
pub mod pictures;
pub mod status;
pub mod store;
pub mod stored;
pub mod upkeep;
