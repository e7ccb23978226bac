//! From a camera or a file to ticks in a ring: decode, sample, gate, follow subjects, encode.

mod advice;
mod bare;
mod camera;
mod capture;
mod cells;
mod connect;
mod decoders;
mod file;
mod frame;
mod gate;
mod import;
mod indexer;
mod network;
mod obscured;
mod packets;
mod pipeline;
mod recorders;
mod relay;
mod sampler;
mod stills;
mod subjects;
mod timing;
mod trial;
mod video;

pub use advice::cause_and_step;
pub use camera::record;
pub use file::{FileJob, check_readable, fingerprint, index_file, is_indexed, reading};
pub use frame::View;
pub use indexer::{Indexer, Indexing};
pub use packets::recorded_at;
pub use recorders::{Recorders, SetCamera};
pub use stills::{Stills, square_of, stills};
pub use trial::{decode_all, first_frame, try_camera};
pub use video::{Progress, Video, VideoIndexer};
