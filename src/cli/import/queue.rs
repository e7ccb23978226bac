//! One camera's files that wait to be imported from a followed folder.
//!
//! The daemon pays for each import for as long as it keeps it, so files that keep coming are gathered into one.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::whole::patience_for;
use crate::ingest::{Found, LONGEST_SERIES, Version};
use crate::time::{self, Time, Wall};

/// A recorder that has added nothing for this long has paused. Frigate adds a file every 10 to 15 seconds.
const PAUSE: Duration = Duration::from_secs(16);
/// So many pauses in a row each start an import at once.
const BURST: u32 = 6;
/// A file must be seen unchanged for this long, whatever its own time says.
const LEAST_STILL: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_secs(60);
const MOST_DOUBLINGS: u32 = 10;

struct Waiting {
    found: Found,
    /// Since when it is known to be unchanged.
    since: Instant,
    /// How often it has failed, and when it last did.
    failed: Option<(u32, Instant)>,
}

impl Waiting {
    fn new(found: Found) -> Self {
        Self { found, since: Instant::now(), failed: None }
    }

    fn still_for(&self) -> Duration {
        time::duration(time::now().nanos() - self.found.version.modified).max(self.since.elapsed())
    }

    fn is_resting(&self) -> bool {
        self.failed.is_some_and(|(count, at)| at.elapsed() < FIRST_RETRY * (1 << count.min(MOST_DOUBLINGS)))
    }

    /// `None` if it is gone.
    fn is_whole(&mut self) -> Option<bool> {
        match fs::metadata(&self.found.path).map(|file| Version::from(&file)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Ok(version) if version != self.found.version => {
                *self = Self::new(Found { version, ..self.found.clone() })
            }
            _ => {}
        }
        Some(self.since.elapsed() >= LEAST_STILL && self.still_for() >= patience_for(&self.found.path))
    }
}

pub struct Queue {
    files: BTreeMap<(Time<Wall>, PathBuf), Waiting>,
    /// The time up to which imports have used their allowance.
    spent_until: Instant,
}

impl Default for Queue {
    fn default() -> Self {
        Self { files: BTreeMap::new(), spent_until: Instant::now() }
    }
}

impl Queue {
    pub fn add(&mut self, found: Found) {
        let waiting = self
            .files
            .entry((found.start, found.path.clone()))
            .or_insert_with(|| Waiting::new(found.clone()));
        if waiting.found.version != found.version {
            *waiting = Waiting::new(found);
        }
    }

    /// The files to import now, which have at most an hour. `vanished` is told of those that went before their turn.
    pub fn due(&mut self, longest_wait: Duration, mut vanished: impl FnMut(&Path)) -> Vec<Found> {
        let (mut whole, mut gone, mut is_behind) = (Vec::<&Waiting>::new(), Vec::new(), false);
        for (key, waiting) in self.files.iter_mut().filter(|(_, waiting)| !waiting.is_resting()) {
            if whole.first().is_some_and(|first| key.0 - first.found.start >= LONGEST_SERIES) {
                is_behind = true;
                break;
            }
            match waiting.is_whole() {
                None => gone.push(key.clone()),
                Some(true) => whole.push(waiting),
                Some(false) => {}
            }
        }
        let now = Instant::now();
        let is_late = whole.iter().any(|waiting| waiting.since.elapsed() >= longest_wait);
        let has_paused = whole.iter().all(|waiting| waiting.still_for() >= PAUSE);
        let is_due = is_late || has_paused && self.spent_until < now + longest_wait * BURST;
        let files =
            Vec::from_iter(whole.iter().filter(|_| is_behind || is_due).map(|waiting| waiting.found.clone()));
        if !files.is_empty() && !is_behind {
            self.spent_until =
                (self.spent_until.max(now) + longest_wait).min(now + longest_wait * (BURST + 1));
        }
        for key in gone {
            self.files.remove(&key);
            vanished(&key.1);
        }
        files
    }

    /// One that has failed is tried again when it changes, and otherwise less and less often.
    pub fn settle(&mut self, found: &Found, has_failed: bool) {
        let key = (found.start, found.path.clone());
        match self.files.get_mut(&key).filter(|_| has_failed) {
            Some(waiting) => {
                waiting.failed = Some((waiting.failed.map_or(0, |(count, _)| count + 1), Instant::now()))
            }
            None => _ = self.files.remove(&key),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::SECOND;

    const WAIT: Duration = Duration::from_secs(300);

    /// Adds a whole file that was written `age` seconds ago, and has been seen for `seen` of them.
    fn arrive(queue: &mut Queue, folder: &Path, start: i64, [age, seen]: [u64; 2]) {
        let path = folder.join(start.to_string());
        fs::write(&path, [b"ftyp", b"moov", b"mdat"].map(|kind| [*b"\0\0\0\x08", *kind]).concat().concat())
            .unwrap();
        let file = fs::File::open(&path).unwrap();
        file.set_modified(std::time::SystemTime::now() - Duration::from_secs(age)).unwrap();
        let (start, version) = (Time::at(start * SECOND), Version::from(&file.metadata().unwrap()));
        queue.add(Found { path: path.clone(), name: String::new(), start, version });
        queue.files.get_mut(&(start, path)).unwrap().since -= Duration::from_secs(seen);
    }

    fn take(queue: &mut Queue) -> usize {
        queue.due(WAIT, |_| {}).iter().inspect(|found| queue.settle(found, false)).count()
    }

    #[test]
    fn files_that_keep_coming_are_gathered_and_a_backlog_goes_an_hour_at_a_time() {
        let (folder, mut queue) = (tempfile::tempdir().unwrap(), Queue::default());
        arrive(&mut queue, folder.path(), 10, [20, 20]);
        arrive(&mut queue, folder.path(), 20, [10, 10]);
        assert_eq!(take(&mut queue), 0);
        arrive(&mut queue, folder.path(), 0, [300, 300]);
        assert_eq!(take(&mut queue), 3);
        (1..=9).for_each(|half_hours| arrive(&mut queue, folder.path(), half_hours * 1800, [2, 2]));
        assert_eq!([(); 5].map(|()| take(&mut queue)), [2, 2, 2, 2, 0]);
    }

    #[test]
    fn only_the_first_few_pauses_each_start_an_import() {
        let (folder, mut queue) = (tempfile::tempdir().unwrap(), Queue::default());
        let imports = (0..50).filter(|minute| {
            arrive(&mut queue, folder.path(), minute * 60, [60, 2]);
            take(&mut queue) > 0
        });
        assert_eq!(imports.count(), BURST as usize + 1);
    }
}
