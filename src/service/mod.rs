//! Answers requests from stored footage. The command line and MQTT are thin adapters over this.

mod answer;
mod daemon;
mod engine;
mod footage;
mod request;
mod video;

pub use answer::{Answer, AnswerStatus, Code, Problem, Stretch};
pub use daemon::Daemon;
pub use engine::{Engine, Method};
pub use request::{MOST_MOMENTS, Request};
pub use video::{Video, VideoIndexer};
