//! The rings: each camera's ticks, embeddings and pictures, in append-only segments.

mod album;
#[cfg(test)]
mod crashes;
mod erase;
mod format;
mod history;
mod imports;
mod notes;
mod recode;
mod retention;
mod ring;
mod room;
mod segment;
#[cfg(test)]
mod subject_tests;
mod subjects;
#[cfg(test)]
mod tests;
mod writer;

pub use album::Album;
pub use format::{Content, Reason, Space, Tick, Timebase, Zone};
pub use history::{Cut, Doing, History, Story, When};
pub use imports::{Import, ImportFolder, Imports, Shelf, Unfinished};
pub use notes::{Look, Note, Shows, SubjectId};
pub use retention::{Expiry, Kept, Loss, Shortage};
pub use ring::{Ring, claim};
pub use room::{Disk, Reserve, used};
pub use segment::{Picture, Segment};
pub use writer::{Entry, Quota, SegmentLimits, Writer};
