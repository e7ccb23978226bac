//! What can be told of a frame from its pixels alone: whether it has changed, and whether it shows anything at all.

mod cells;
mod gate;
mod obscured;

pub use cells::Cells;
pub use gate::{Gate, Verdict};
pub use obscured::Lens;
