//! Frigate keeps its recordings as `recordings/YYYY-MM-DD/HH/CAMERA/MM.SS.mp4`, in UTC.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::name::Name;

static RECORDING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"/(?<name>20\d\d-\d\d-\d\d/\d\d/(?<camera>[^/]+)/\d\d\.\d\d\.\w+)$";
    Regex::new(&pattern.replace(r"\d", "[0-9]")).expect("the pattern is valid")
});

/// The camera of one of its recordings, and as much of the path as tells that file from all others.
pub fn recording(path: &Path) -> Option<(Name, String)> {
    let path = std::path::absolute(path).ok()?;
    let path = path.to_string_lossy();
    let found = RECORDING.captures(&path)?;
    Some((Name::resembling(&found["camera"]), found["name"].into()))
}

/// Whether the folder has one hour of one camera.
pub fn is_one_camera(folder: &Path) -> bool {
    recording(&folder.join("00.00.mp4")).is_some()
}

/// Whether the folder has its snapshots, previews or exports, which are copies and may be sped up.
pub fn has_copies(folder: &Path) -> bool {
    let is_beside = |name| folder.with_file_name(name).is_dir();
    (folder.ends_with("clips") || folder.ends_with("exports"))
        && is_beside("recordings")
        && is_beside("clips")
}
