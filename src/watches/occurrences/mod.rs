//! Turns footage, as it arrives, into the starts and ends of occurrences. Pure logic: the search is passed in.

mod gate;
#[cfg(test)]
mod tests;
mod tracker;

pub use gate::{Gate, Passage};
pub use tracker::{Change, Lens, Occurrence, Phase, Tracker};
