//! From a camera or a file to ticks in a ring: decode, sample, gate, follow subjects, encode.

mod camera;
mod capture;
mod cells;
mod file;
mod frame;
mod gate;
mod indexer;
mod obscured;
mod pipeline;
mod sampler;
mod status;
mod stills;
mod subjects;
mod timing;
mod trial;

pub use camera::record;
pub use file::{FileJob, check_readable, fingerprint, index_file, is_indexed};
pub use frame::View;
pub use indexer::{Indexer, Indexing};
pub use status::{CameraStatus, Counts, State, Status};
pub use stills::{Stills, square_of, stills};
pub use trial::{decode_all, first_frame};
