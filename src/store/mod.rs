//! The rings: each camera's ticks, embeddings and pictures, in append-only segments.

mod album;
#[cfg(test)]
mod crashes;
mod erase;
mod format;
mod imports;
mod notes;
mod recode;
mod retention;
mod ring;
mod segment;
#[cfg(test)]
mod subject_tests;
mod subjects;
#[cfg(test)]
mod tests;
mod writer;

pub use album::Album;
pub use format::{Content, Reason, Space, Tick, Timebase, Zone};
pub use imports::{Import, ImportFolder, Imports, Shelf};
pub use notes::{Look, Note, Shows, SubjectId};
pub use retention::{Kept, Retention, enforce};
pub use ring::{Ring, claim};
pub use segment::{Picture, Segment};
pub use writer::{Entry, SegmentLimits, Writer};
