//! Answers requests from stored footage. The command line, MQTT and HTTP are thin adapters over this.

mod answer;
mod calls;
mod cameras;
mod daemon;
mod device;
mod engine;
mod erase;
mod fleet;
mod footage;
mod holds;
mod import;
mod layout;
mod models;
mod orders;
mod pictures;
mod recorders;
mod reindex;
mod request;
mod sampling;
mod status;
mod verdict;
mod video;
mod watches;

pub use answer::{Answer, AnswerStatus, Code, Moment, Problem, Searched, Stretch};
pub use calls::{Call, Desk, Kind, MOST_PAYLOAD_BYTES, Reply};
pub use daemon::Daemon;
pub use device::{Change, change_stored};
pub use engine::{Engine, Method};
pub use fleet::{FleetAnswer, Replies};
pub use footage::Reel;
pub use orders::Chunks;
pub use pictures::{Keep, stored_pictures};
pub use request::{MOST_MOMENTS, Request};
pub use verdict::Feedback;
pub use video::{Progress, Video, VideoIndexer};
pub use watches::{Event, WatchState};
