//! Keeps footage from the machine's other users.
//!
//! A mode that lets everyone in is only the system's default, so the group loses its rights too. Where everyone is
//! shut out already, someone chose the group's rights, and they stay.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::Mode;
use rustix::process::umask;

const EVERYONE: u32 = 0o007;
const ALL_BUT_OWNER: u32 = 0o077;
const STICKY: u32 = 0o1000;

/// For the files that this process makes from now on.
pub fn close_new_files() {
    let before = umask(Mode::from_raw_mode(ALL_BUT_OWNER));
    if before.bits() & EVERYONE == EVERYONE {
        umask(before);
    }
}

/// Closes a file or folder, if it is there. Some disks have no modes, and recording must go on all the same.
pub fn close(path: &Path) {
    let Some(mode) = fs::metadata(path).ok().map(|found| found.mode()).filter(|mode| mode & EVERYONE != 0)
    else {
        return;
    };
    if mode & STICKY != 0 {
        tracing::warn!("{} is shared with other users: give momentd a folder of its own", path.display());
    } else if let Err(error) = fs::set_permissions(path, Permissions::from_mode(mode & !ALL_BUT_OWNER)) {
        tracing::warn!("other users may read {}, as its mode cannot be changed: {error}", path.display());
    }
}

/// Closes the files in `folder` that have this extension, and the folder too unless it holds anything else: it may
/// be the root of a disk that others use.
pub fn close_among_others(folder: &Path, extension: &str) {
    let paths = super::entries(folder).map(|entry| entry.path()).filter(|path| !path.ends_with("lost+found"));
    let (own, others): (Vec<_>, Vec<_>) = paths
        .partition(|path| !path.is_symlink() && path.extension().is_some_and(|found| found == extension));
    if others.is_empty() {
        close(folder);
    }
    if fs::metadata(folder).is_ok_and(|found| found.mode() & EVERYONE != 0) {
        own.iter().for_each(|path| close(path));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(path: &Path, mode: u32) {
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().mode() & 0o7777
    }

    #[test]
    fn an_open_folder_is_closed_but_not_a_shared_one() {
        let folder = tempfile::tempdir().unwrap();
        for (before, after) in [(0o755, 0o700), (0o711, 0o700), (0o750, 0o750), (0o1777, 0o1777)] {
            set(folder.path(), before);
            close(folder.path());
            assert_eq!(mode(folder.path()), after);
        }
    }

    #[test]
    fn on_a_disk_that_others_use_only_our_files_are_closed() {
        let disk = tempfile::tempdir().unwrap();
        let [ours, theirs] = ["gate.1.pictures", "notes.txt"].map(|name| disk.path().join(name));
        for path in [&ours, &theirs] {
            fs::write(path, "").unwrap();
            set(path, 0o644);
        }
        set(disk.path(), 0o755);
        close_among_others(disk.path(), "pictures");
        assert_eq!([disk.path(), &ours, &theirs].map(mode), [0o755, 0o600, 0o644]);
        fs::remove_file(theirs).unwrap();
        close_among_others(disk.path(), "pictures");
        assert_eq!(mode(disk.path()), 0o700);
    }
}
