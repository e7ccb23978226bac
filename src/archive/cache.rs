//! The cache of files that were indexed with no daemon, each in a ring of its own.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::store::Segment;
use crate::files::{claim, entries};

/// Takes the files with these hashes out of the cache. It waits only for those who are indexing one of them.
pub fn forget_files(cache: &Path, hashes: &BTreeSet<String>) -> Result<()> {
    // A segment gets its name only once its header is whole, so that can be read without the folder's lock.
    let is_theirs = |file: PathBuf| {
        let source =
            Segment::open(&file, 0).ok().flatten().and_then(|segment| segment.header.timebase.source());
        source.is_some_and(|hash| hashes.contains(&hash))
    };
    for folder in entries(cache).map(|entry| entry.path()).filter(|_| !hashes.is_empty()) {
        if entries(&folder).map(|file| file.path()).any(is_theirs) {
            let _claim = claim(&folder, true)?;
            fs::remove_dir_all(&folder).with_context(|| format!("cannot delete {}", folder.display()))?;
        }
    }
    Ok(())
}

/// Best effort: a cache that stays too large is no reason to fail a question.
pub fn prune(cache: &Path, most_bytes: u64) {
    // Each use of a video rewrites its lock file.
    let used = |folder: &PathBuf| fs::metadata(folder.join("lock")).and_then(|lock| lock.modified()).ok();
    let mut folders: Vec<PathBuf> = entries(cache).map(|entry| entry.path()).collect();
    folders.sort_by_cached_key(|folder| std::cmp::Reverse(used(folder)));
    let mut total = 0;
    for folder in folders {
        total += entries(&folder).filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum::<u64>();
        let idle =
            File::open(folder.join("lock")).ok().filter(|lock| total > most_bytes && lock.try_lock().is_ok());
        if let Some(Err(error)) = idle.map(|_lock| fs::remove_dir_all(&folder)) {
            tracing::warn!("cannot remove {}: {error}", folder.display());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::archive::store::{Entry, Reason, Ring, SegmentLimits, Timebase, Writer};
    use crate::inference::Space;
    use crate::time::{Mapping, Span, TICK, Time};

    #[test]
    fn forgetting_a_file_does_not_wait_for_another_that_is_being_indexed() {
        let cache = tempfile::tempdir().unwrap();
        let [erased, _busy] = ["erased", "busy"].map(|name| {
            let (folder, placed) = (cache.path().join(name), Mapping::default().current());
            let claim = claim(&folder, false).unwrap();
            let space = Space { encoder: "e".into(), preprocessing: "p".into(), dimensions: 2 };
            let mut writer = Writer::new(Ring::open(&folder).unwrap(), name, space, SegmentLimits::LARGEST);
            let span = Span { start: Time::ZERO, end: Time::at(TICK) };
            let timebase = Timebase::Media { sha256: name.into(), placed };
            writer.append(&timebase, span, Entry::Unexamined(Reason::Obscured), false).unwrap();
            claim
        });
        drop(erased);
        let (folder, (done, outcome)) = (cache.path().to_owned(), std::sync::mpsc::channel());
        std::thread::spawn(move || done.send(forget_files(&folder, &["erased".into()].into())));
        outcome.recv_timeout(Duration::from_secs(60)).expect("it waits for the other file").unwrap();
        assert_eq!(["erased", "busy"].map(|name| cache.path().join(name).exists()), [false, true]);
    }

    #[test]
    fn the_least_recently_used_idle_videos_leave_the_cache() {
        let cache = tempfile::tempdir().unwrap();
        let claims = [("old", 1), ("busy", 2), ("new", 3)].map(|(name, time)| {
            let claim = claim(&cache.path().join(name), false).unwrap();
            let lock = File::open(cache.path().join(name).join("lock")).unwrap();
            lock.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(time)).unwrap();
            fs::write(cache.path().join(name).join("index"), [0; 100]).unwrap();
            (name == "busy").then_some(claim)
        });
        prune(cache.path(), 150);
        drop(claims);
        assert_eq!(["old", "busy", "new"].map(|name| cache.path().join(name).exists()), [false, true, true]);
    }
}
