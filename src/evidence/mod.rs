//! What people can see of a moment: clips, exports, and the signed links that lead to them.

mod clip;
mod export;
mod links;
mod mark;

pub use clip::{LONGEST_CLIP, clip, clip_length};
pub use export::{Export, LONGEST_EXPORT};
pub use links::{Links, Medium};
pub use mark::Mark;

use serde::{Deserialize, Serialize};

use crate::name::Name;
use crate::time::{Span, Wall};

/// Some time in one view of a camera.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub camera: Name,
    pub zone: Option<Name>,
    pub span: Span<Wall>,
}

impl Place {
    /// Subjects' boxes are in the whole picture, so that is what shows them, even for a moment in a zone.
    pub fn showing(self, mark: Option<&Mark>) -> Self {
        Self { zone: self.zone.filter(|_| mark.is_none()), ..self }
    }
}
