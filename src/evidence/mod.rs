//! What people can see of a moment: clips, exports, and the signed links that lead to them.

mod clip;
mod export;
mod links;
mod mark;

pub use clip::{LONGEST_CLIP, clip, clip_length};
pub use export::{Export, LONGEST_EXPORT};
pub use links::{Links, Medium};
pub use mark::Mark;
