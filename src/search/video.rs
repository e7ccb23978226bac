//! Answers about a video file with no daemon. Its embeddings are cached by its content.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::answer::{Answer, Moment};
use super::draft::Target;
use super::engine::{Engine, Method};
use super::question::Places;
use super::request::Request;
use crate::api::Problem;
use crate::archive::footage::{Footage, Snapshot};
use crate::archive::status::Status;
use crate::archive::store::{self, Ring, Segment, SegmentLimits, Space, Writer};
use crate::config::{Config, Crop, Decoder, FrameRate, Watch};
use crate::files::{self, entries};
use crate::grounding::subjects::Evidence;
use crate::grounding::{Interval, extent};
use crate::inference::{Bundle, Vision};
use crate::ingest::{self, FileJob, Indexer, View};
use crate::name::Name;
use crate::sync::{Current, Stop};
use crate::time::{Mapping, Nanos, Span, Time, Wall, seconds};
use crate::watches::Matcher;
use crate::watches::occurrences::{Change, Phase};

/// The least recently used videos leave the cache once it is larger than this.
const CACHE_BYTES: u64 = 2_000_000_000;
/// Raise it whenever the same file would get other ticks or subjects, so that the cache does not serve the old ones.
const INDEXING: u32 = 2;

/// Told how much of a file is indexed, and how long it claims to be.
pub type Progress<'a> = &'a dyn Fn(Nanos, Option<Nanos>);

/// What the subject head reads of a video, to train it on.
#[derive(serde::Serialize)]
pub struct Exhibit {
    evidence: Evidence,
    /// For each run, where its ticks begin and end, in seconds.
    edges: Vec<Vec<f64>>,
}

/// One file, or several played one after another. It has no date, so it starts at the epoch.
#[derive(Clone)]
pub struct Video {
    name: Name,
    space: Space,
    parts: Vec<(Snapshot, Span<Wall>)>,
    crop: Crop,
    /// For a file that is a bare stream, with no times of its own.
    pub frame_rate: Option<FrameRate>,
}

impl Video {
    /// Each video is one file, and is cut to the length beside it.
    pub fn joined<'a>(videos: impl IntoIterator<Item = (&'a Self, Nanos)>) -> Option<Self> {
        let (mut joined, mut start) = (None, Time::ZERO);
        for (video, length) in videos {
            let part = (video.parts[0].0.clone().dated(start), Span { start, end: start + length });
            joined.get_or_insert_with(|| Self { parts: Vec::new(), ..video.clone() }).parts.push(part);
            start = start + length;
        }
        joined
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.parts[0].0
    }

    pub fn answer(&self, engine: &Engine, request: &Request) -> Result<Answer, Problem> {
        let mut draft = engine.begin(Name::unique(), request, (None, &Places::default()), Method::Head)?;
        draft.search(&self.footage())?;
        Ok(draft.finish())
    }

    /// The answer's moments in seconds with their confidences, and after them those that the same search found too
    /// doubtful. With `reversed`, the model sees the video backwards, and its moments are mirrored back.
    pub fn candidates(
        &self,
        engine: &Engine,
        request: &Request,
        method: Method,
        reversed: bool,
    ) -> Result<Vec<(Interval, f64)>, Problem> {
        let (mut draft, mut footage) =
            (engine.begin(Name::unique(), request, (None, &Places::default()), method)?, self.footage());
        draft.keeps_all = true;
        let length = reversed.then(|| seconds(footage.reverse()));
        draft.search(&footage)?;
        let candidate = |moment: Moment| {
            let (start, end) = moment.stretch.start_s.zip(moment.stretch.end_s)?;
            let mirrored = length.map(|length| Interval { start: length - end, end: length - start });
            Some((mirrored.unwrap_or(Interval { start, end }), moment.confidence))
        };
        Ok(draft.finish().moments.into_iter().filter_map(candidate).collect())
    }

    /// `None` if the subject head would not be asked.
    pub fn evidence(
        &self,
        engine: &Engine,
        request: &Request,
        reversed: bool,
    ) -> Result<Option<Exhibit>, Problem> {
        let draft = engine.begin(Name::unique(), request, (None, &Places::default()), Method::Head)?;
        let (Target::Text(method, query, Some(sought)), Some(head)) = (&draft.target, &engine.subject_head)
        else {
            return Ok(None);
        };
        let mut footage = self.footage();
        reversed.then(|| footage.reverse());
        let (found, subjects) =
            (draft.in_pictures(&footage, *method, query)?, footage.subjects(&self.space, &sought.asked));
        let edges = footage.runs.iter().map(|run| {
            run.iter()
                .map(|frame| frame.span.start)
                .chain([extent(run).end])
                .map(|time| seconds(time.nanos()))
                .collect()
        });
        Ok(Some(Exhibit {
            evidence: sought.evidence(head, &footage, &subjects, found),
            edges: edges.collect(),
        }))
    }

    /// Each occurrence that a watch would report, in seconds, with how far the video had come when it started.
    pub fn rehearse(&self, engine: &Engine, watch: &Watch) -> Result<Vec<(Interval, f64)>, Problem> {
        let (matcher, footage) = (Matcher::new(engine, watch)?, self.footage());
        let (changes, _) = matcher.rehearse(engine, &footage, Time::ZERO, &|| true)?;
        let offset = |time: Time<Wall>| seconds(time.nanos());
        let ended = |start: &Change| {
            changes
                .iter()
                .rfind(|change| change.occurrence.id == start.occurrence.id)
                .map(|end| end.occurrence.span)
        };
        let starts = changes.iter().filter(|change| change.phase == Phase::Start);
        Ok(starts
            .filter_map(|start| {
                ended(start).map(|span| {
                    (Interval { start: offset(span.start), end: offset(span.end) }, offset(start.at))
                })
            })
            .collect())
    }

    pub fn length(&self) -> Nanos {
        self.footage().runs.iter().map(|run| extent(run).length()).sum()
    }

    pub fn footage(&self) -> Footage<'_> {
        let ((first, span), mapping) = (&self.parts[0], Mapping::default());
        let mut footage = Footage::gather(&self.name, None, first, &self.space, &mapping, *span);
        (footage.range, footage.crop) = (Span::ALWAYS, self.crop.rect());
        self.parts[1..]
            .iter()
            .for_each(|(snapshot, span)| footage.overlay(snapshot, *span, &self.space, &mapping));
        footage.count_from_epoch();
        footage
    }
}

pub struct VideoIndexer<'a> {
    pub config: &'a Config,
    pub bundle: &'a Bundle,
    /// Loaded for the first video that is not indexed already.
    vision: Option<Arc<Vision>>,
    /// Counts the ticks of all the videos that it has indexed.
    pub status: Status,
    /// For a file that is a bare stream, with no times of its own.
    pub frame_rate: Option<FrameRate>,
}

impl<'a> VideoIndexer<'a> {
    pub fn new(config: &'a Config, bundle: &'a Bundle) -> Self {
        Self { config, bundle, vision: None, status: Status::default(), frame_rate: None }
    }

    pub fn vision(&mut self) -> Result<Arc<Vision>> {
        match &self.vision {
            Some(vision) => Ok(vision.clone()),
            None => Ok(self.vision.insert(Vision::load(self.config, self.bundle, None)?).clone()),
        }
    }

    /// Writes what the ring lacks of the file, and says whether that was anything.
    pub fn index(
        &mut self,
        writer: Writer,
        view: View,
        path: &Path,
        sha256: &str,
        progress: Progress,
    ) -> Result<bool> {
        let sha256 = &ingest::reading(path, sha256, self.frame_rate)?;
        if ingest::is_indexed(&writer, sha256) {
            return Ok(false);
        }
        let (placed, stop) = (Mapping::default().current(), &Stop::default());
        let job = FileJob { path, sha256, decoder: Decoder::Auto, placed, stop, progress };
        ingest::index_file(
            &mut Indexer::new(writer, Current::new(self.vision()?), self.status.clone(), view),
            &job,
            self.frame_rate,
        )?;
        Ok(true)
    }

    pub fn open(&mut self, path: &Path, view: View, progress: Progress) -> Result<Video> {
        let (sha256, space, inference) =
            (ingest::fingerprint(path)?, self.bundle.space(), &self.config.inference);
        let made_by =
            (env!("CARGO_PKG_VERSION"), INDEXING, &space, &inference.providers, inference.precision, view);
        let cache = self.config.video_cache();
        let folder = cache.join(&files::sha256(format!("{sha256} {made_by:?}").as_bytes())[..32]);
        let _claim = store::claim(&folder, true)?;
        let ring = Ring::open(&folder)?;
        let name = Name::resembling(&path.file_stem().unwrap_or_default().to_string_lossy());
        let writer = Writer::new(ring.clone(), name.as_str(), space.clone(), SegmentLimits::LARGEST);
        if self.index(writer, view, path, &sha256, progress)? {
            prune(&cache, CACHE_BYTES);
        }
        Ok(Video {
            name,
            space,
            parts: vec![(Snapshot::of(&ring), Span::ALWAYS)],
            crop: view.crop,
            frame_rate: self.frame_rate,
        })
    }
}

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
            let _claim = store::claim(&folder, true)?;
            fs::remove_dir_all(&folder).with_context(|| format!("cannot delete {}", folder.display()))?;
        }
    }
    Ok(())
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
    use crate::archive::store::{Entry, Reason, Timebase};
    use crate::time::TICK;

    #[test]
    fn forgetting_a_file_does_not_wait_for_another_that_is_being_indexed() {
        let cache = tempfile::tempdir().unwrap();
        let [erased, _busy] = ["erased", "busy"].map(|name| {
            let (folder, placed) = (cache.path().join(name), Mapping::default().current());
            let claim = store::claim(&folder, false).unwrap();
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
