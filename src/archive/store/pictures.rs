//! Where a ring's pictures go, and how many of them.
//!
//! Pictures on another disk are reached through a symbolic link that stands where their file would, so a change of
//! the setting loses none.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::ring::Ring;
use super::segment::PICTURES;
use crate::files;

const DAY: Duration = Duration::from_secs(86_400);
/// The share of a day's cap that can be spent at once. The rest trickles in, so a busy morning cannot use up the night's.
const BURST: f64 = 0.25;

struct Allowance {
    per_day: f64,
    left: f64,
    at: Instant,
}

impl Allowance {
    fn take(&mut self, bytes: usize, now: Instant) -> bool {
        let days = (now - std::mem::replace(&mut self.at, now)).div_duration_f64(DAY);
        self.left = (self.left + days * self.per_day * (1.0 - BURST)).min(self.per_day * BURST);
        let affordable = self.left >= bytes as f64;
        self.left -= if affordable { bytes as f64 } else { 0.0 };
        affordable
    }
}

#[derive(Default)]
pub struct PictureStore {
    folder: Option<PathBuf>,
    allowance: Option<Allowance>,
}

impl PictureStore {
    /// What `ring` has stored in the last day counts, so a restart gives no fresh allowance.
    pub fn new(ring: &Ring, folder: Option<PathBuf>, per_day: Option<u64>) -> Self {
        let allowance = |per_day: u64| {
            let files =
                ring.segments().into_iter().filter_map(|segment| fs::metadata(segment.file(PICTURES)).ok());
            let recent =
                files.filter(|file| file.modified().is_ok_and(|at| at.elapsed().unwrap_or_default() < DAY));
            let left = per_day.saturating_sub(recent.map(|file| file.len()).sum());
            Allowance { per_day: per_day as f64, left: left as f64, at: Instant::now() }
        };
        Self { folder, allowance: per_day.map(allowance) }
    }

    pub(super) fn allows(&mut self, bytes: usize) -> bool {
        self.allowance.as_mut().is_none_or(|allowance| allowance.take(bytes, Instant::now()))
    }

    pub(super) fn create(&self, path: &Path, salt: u32) -> io::Result<File> {
        create(self.folder.as_deref(), path.parent().unwrap_or(path), path, salt)
    }
}

/// Makes the file `path` of `ring`, in the other `folder` if there is one. That is never created: its disk may not be
/// mounted.
pub(super) fn create(folder: Option<&Path>, ring: &Path, path: &Path, salt: u32) -> io::Result<File> {
    files::remove_if_there(path)?;
    let Some(folder) = folder else { return File::create(path) };
    let [ring, name] = [ring, path].map(|part| part.file_name().unwrap_or_default().display());
    let target = folder.join(format!("{ring}.{salt:08x}.{name}"));
    // The link first, so that no file is ever left that nothing would expire.
    symlink(&target, path)?;
    let create = || File::create(&target).and_then(|file| File::open(folder)?.sync_all().map(|()| file));
    create().map_err(|error| {
        let _ = fs::remove_file(path);
        io::Error::new(error.kind(), format!("cannot write to pictures_dir, {}: {error}", folder.display()))
    })
}

/// Whether `path` leads to a disk that is not there now.
pub(super) fn is_away(path: &Path) -> bool {
    fs::read_link(path).is_ok_and(|target| !target.parent().is_some_and(Path::is_dir))
}

/// A link to a disk that is away stays, to be removed when that is back.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    if is_away(path) {
        return Ok(());
    }
    fs::read_link(path).into_iter().try_for_each(|target| files::remove_if_there(&target))?;
    files::remove_if_there(path)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(16))]

        #[test]
        fn no_day_exceeds_the_cap_and_no_hour_goes_without(size in 100..2000_usize, every in 10..60_u32) {
            let (start, step) = (Instant::now(), Duration::from_secs(every.into()));
            let mut allowance = Allowance { per_day: 1e5, left: 1e5, at: start };
            let kept = Vec::from_iter((0..2 * 86_400 / every).map(|n| step * n).filter(|at| allowance.take(size, start + *at)));
            for (index, at) in kept.iter().enumerate() {
                prop_assert!(kept[index..].partition_point(|later| *later - *at < DAY) * size <= 100_000);
            }
            prop_assert!(kept.len() * size > 150_000 && kept.windows(2).all(|pair| pair[1] - pair[0] < DAY / 24));
        }
    }
}
