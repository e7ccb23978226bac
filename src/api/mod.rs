//! What all requests and replies share, whichever capability serves them and whichever transport carries them.

mod payload;
mod problem;
mod times;

pub use payload::{MOST_PAYLOAD_BYTES, from_object, payload_text, unwrapped};
pub use problem::{Code, Problem};
pub use times::{in_milliseconds, range, time};
