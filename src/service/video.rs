//! Answers about a video file with no daemon. Its embeddings are cached by its content.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::answer::{Answer, Problem};
use super::engine::{Engine, Method};
use super::footage::Footage;
use super::request::Request;
use crate::config::{Config, Decoder};
use crate::files;
use crate::ingest::{self, FileJob, Indexer, Status};
use crate::model::{Bundle, Vision};
use crate::name::Name;
use crate::store::{self, Ring, Segment, SegmentLimits, Space, Writer};
use crate::sync::Stop;
use crate::time::{Mapping, Nanos, Span};

/// The least recently used videos leave the cache once it is larger than this.
const CACHE_BYTES: u64 = 2_000_000_000;

pub struct Video {
    name: Name,
    space: Space,
    segments: Vec<Arc<Segment>>,
}

impl Video {
    pub fn answer(&self, engine: &Engine, request: &Request, method: Method) -> Result<Answer, Problem> {
        let mut inquiry = engine.begin(Name::unique(), request, method)?;
        // A file has no date of its own, so the empty mapping puts it at the epoch.
        inquiry.search(&Footage::gather(
            &self.name,
            &self.segments,
            &[],
            &self.space,
            &Mapping::default(),
            Span::ALWAYS,
        ))?;
        Ok(inquiry.finish())
    }
}

pub struct VideoIndexer<'a> {
    config: &'a Config,
    bundle: &'a Bundle,
    gate: bool,
    /// Loaded for the first video that is not in the cache.
    vision: Option<Arc<Vision>>,
}

impl<'a> VideoIndexer<'a> {
    pub fn new(config: &'a Config, bundle: &'a Bundle, gate: bool) -> Self {
        Self { config, bundle, gate, vision: None }
    }

    pub fn open(&mut self, path: &Path, progress: &dyn Fn(Nanos, Option<Nanos>)) -> Result<Video> {
        let (sha256, space, inference) =
            (ingest::fingerprint(path)?, self.bundle.space(), &self.config.inference);
        let made_by =
            (env!("CARGO_PKG_VERSION"), &space, &inference.providers, inference.precision, self.gate);
        let cache = self.config.cache_dir.join("videos");
        let folder = cache.join(&files::sha256(format!("{sha256} {made_by:?}").as_bytes())[..32]);
        let _claim = store::claim(&folder, true)?;
        let ring = Ring::open(&folder)?;
        let name = Name::resembling(&path.file_stem().unwrap_or_default().to_string_lossy());
        if !ingest::is_indexed(&ring, &sha256, &space) {
            let vision = match &self.vision {
                Some(vision) => vision.clone(),
                None => self.vision.insert(Arc::new(Vision::load(self.config, self.bundle)?)).clone(),
            };
            let writer = Writer::new(ring.clone(), name.as_str(), space.clone(), SegmentLimits::LARGEST);
            let placed = Mapping::default().current();
            let job = FileJob {
                path,
                sha256: &sha256,
                decoder: Decoder::Auto,
                placed,
                stop: &Stop::default(),
                progress,
            };
            ingest::index_file(&mut Indexer::new(writer, vision, Status::default(), self.gate, false), &job)?;
            prune(&cache, CACHE_BYTES);
        }
        Ok(Video { name, space, segments: ring.segments() })
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Best effort: a cache that stays too large is no reason to fail a question.
fn prune(cache: &Path, most_bytes: u64) {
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

    #[test]
    fn the_least_recently_used_idle_videos_leave_the_cache() {
        let cache = tempfile::tempdir().unwrap();
        let claims = [("old", 1), ("busy", 2), ("new", 3)].map(|(name, time)| {
            let claim = store::claim(&cache.path().join(name), false).unwrap();
            claim.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(time)).unwrap();
            fs::write(cache.path().join(name).join("index"), [0; 100]).unwrap();
            (name == "busy").then_some(claim)
        });
        prune(cache.path(), 150);
        drop(claims);
        assert_eq!(["old", "busy", "new"].map(|name| cache.path().join(name).exists()), [false, true, true]);
    }
}
