//! The fleet manager's side: gives devices orders through the broker, and follows how they go.

mod campaign;
mod journal;
mod keys;
mod rollback;
mod roster;
mod waves;

pub use campaign::Summary;
pub use keys::change_keys;
pub use rollback::roll_back;
pub use roster::Roster;
pub use waves::{Plan, roll_out};
