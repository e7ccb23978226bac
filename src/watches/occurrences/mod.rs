//! Turns footage, as it arrives, into the starts and ends of occurrences. Pure logic: the search is passed in.

mod debouncer;
#[cfg(test)]
mod tests;
mod tracker;

pub use debouncer::{Debouncer, Decision};
pub use tracker::{Change, Detector, Occurrence, Phase, Tracker};
