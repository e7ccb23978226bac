//! Answers requests from stored footage. The command line and MQTT are thin adapters over this.

mod answer;
mod cameras;
mod daemon;
mod device;
mod engine;
mod fleet;
mod footage;
mod import;
mod models;
mod orders;
mod reindex;
mod request;
mod sampling;
mod verdict;
mod video;

pub use answer::{Answer, AnswerStatus, Code, Problem, Searched, Stretch};
pub use daemon::Daemon;
pub use device::{Change, change_stored};
pub use engine::{Engine, Method};
pub use fleet::{FleetAnswer, Replies};
pub use footage::Reel;
pub use orders::Chunks;
pub use request::{MOST_MOMENTS, Request};
pub use verdict::{Acknowledgement, Feedback};
pub use video::{Progress, Video, VideoIndexer};
