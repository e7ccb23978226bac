//! Answers requests from stored footage. The command line and MQTT are thin adapters over this.

mod answer;
mod cameras;
mod daemon;
mod engine;
mod fleet;
mod footage;
mod import;
mod request;
mod video;

pub use answer::{Answer, AnswerStatus, Code, Problem, Searched, Stretch};
pub use daemon::Daemon;
pub use engine::{Engine, Method};
pub use fleet::{FleetAnswer, Replies};
pub use footage::Reel;
pub use request::{MOST_MOMENTS, Request};
pub use video::{Progress, Video, VideoIndexer};
