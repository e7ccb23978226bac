//! What operators have said about answers, kept as samples, and when to ask a workstation to learn from them.

mod answers;
mod conflict;
mod refresh;
pub mod review;
mod reviews;
mod sample;
mod samples;
pub mod sampling;
mod store;
#[cfg(test)]
mod tests;
pub mod verdict;

pub use answers::MOST_ANSWERS;
pub use conflict::Said;
pub use refresh::RefreshRequest;
pub use reviews::{Cut, Label, Opinion, Review};
pub use sample::{LabelledBy, Rows, Sample, Verdict};
pub use samples::{Claim, Entry, Full, MOST_SAMPLES};
pub use store::Store;
