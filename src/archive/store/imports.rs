//! Recordings that were indexed outside the daemon, each with the real time at which it starts.
//!
//! `momentd import` writes an import's rings under a lock of its own, and its card last. The daemon reads only
//! imports that have a card, so the two run side by side.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::history::History;
use super::ring::Ring;
use crate::files::{self, FolderLock, claim};
use crate::name::Name;
use crate::time::{BootTime, Mapping, Nanos, Span, Stream, Time, Wall};

const FORMAT: u32 = 1;
const FIRST_SEEN: &str = "first-seen.json";
const BEGUN: &str = "begun.json";
const WHOLE: &str = "whole";
const ZONE: &str = "zone.";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Card {
    format: u32,
    file: String,
    start_ns: Time<Wall>,
    length_ns: Option<Nanos>,
    /// The files that were read as one recording. With none, it is `file`, and its segments' headers have the hash.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    parts: Vec<SourceFile<Stream>>,
}

/// A file that an import was read from, and the time that it covers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct SourceFile<C = Wall> {
    pub file: String,
    pub sha256: String,
    #[serde(rename = "span_ns")]
    pub span: Span<C>,
}

impl SourceFile<Stream> {
    fn placed(self, start: Time<Wall>) -> SourceFile {
        SourceFile { file: self.file, sha256: self.sha256, span: self.span.placed(start) }
    }
}

/// For a command that runs beside the daemon: the times of a camera's imports that have expired.
pub fn expired_imports(data_dir: &Path, camera: &Name) -> Result<Vec<Span<Wall>>> {
    // With no clock log, what a live camera has lost falls in 1970.
    Ok(History::open(data_dir)?.of_view(camera, None, &Mapping::default()).expired)
}

/// Where one import lies.
#[derive(Clone)]
pub struct ImportFolder(PathBuf);

impl ImportFolder {
    pub fn new(data_dir: &Path, camera: &Name, sha256: &str) -> Self {
        Self(data_dir.join("imports").join(camera.as_str()).join(&sha256[..32]))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn ring(&self, zone: Option<&Name>) -> PathBuf {
        self.0.join(zone.map_or(WHOLE.into(), |zone| format!("{ZONE}{zone}")))
    }

    fn card(&self) -> PathBuf {
        self.0.with_extension("json")
    }

    pub fn is_published(&self) -> bool {
        self.card().exists()
    }

    /// Says what time it will cover, so that an erasure can tell whether to wait for it or delete it.
    pub fn begin(&self, span: Span<Wall>) -> Result<()> {
        files::write_whole(&self.0.join(BEGUN), &serde_json::to_vec(&span)?)
    }

    /// Makes the import searchable, and starts its retention afresh.
    pub fn publish(&self, file: &str, span: Span<Wall>) -> Result<()> {
        self.publish_parts(file, span, Vec::new())
    }

    /// As [`Self::publish`], for files that were read as one recording.
    pub fn publish_parts(&self, file: &str, span: Span<Wall>, parts: Vec<SourceFile<Stream>>) -> Result<()> {
        let (start_ns, length_ns) = (span.start, Some(span.length()));
        self.write_card(&Card { format: FORMAT, file: file.into(), start_ns, length_ns, parts })
    }

    /// Dates it later by so much.
    pub fn shift(&self, by: Nanos) -> Result<()> {
        let card = self.read_card()?;
        self.write_card(&Card { start_ns: card.start_ns + by, ..card })
    }

    /// The files that its card lists, in order.
    pub fn parts(&self) -> Result<Vec<SourceFile>> {
        let Card { start_ns, parts, .. } = self.read_card()?;
        Ok(parts.into_iter().map(|part| part.placed(start_ns)).collect())
    }

    fn write_card(&self, card: &Card) -> Result<()> {
        files::remove_if_there(&self.0.join(FIRST_SEEN))?;
        files::write_whole(&self.card(), &serde_json::to_vec(card)?)
    }

    fn read_card(&self) -> Result<Card> {
        files::parse_format(&fs::read(self.card())?, FORMAT)
    }

    /// Erases these parts of it from every view. The caller must have claimed the folder.
    pub fn erase(&self, parts: &[Span<Stream>]) -> Result<()> {
        for entry in files::entries(&self.0).filter(|entry| !parts.is_empty() && entry.path().is_dir()) {
            let ring = Ring::open(&entry.path())?;
            for part in parts {
                for segment in ring.segments() {
                    ring.erase(segment.sequence, *part)?;
                }
                for chunk in ring.video.chunks().iter().filter(|chunk| chunk.span.within(*part).is_some()) {
                    ring.video.erase(chunk, *part)?;
                }
            }
        }
        Ok(())
    }

    /// The caller must have claimed the folder.
    pub fn remove(&self) -> Result<()> {
        files::remove_if_there(&self.card())?;
        fs::remove_dir_all(&self.0).with_context(|| format!("cannot delete {}", self.0.display()))
    }

    fn open(self, now: BootTime) -> Result<Import> {
        let Card { start_ns: start, length_ns, .. } = self.read_card()?;
        let _claim = claim(&self.0, false)?;
        let mut rings = BTreeMap::from([(None, Ring::open(&self.ring(None))?)]);
        for entry in files::entries(&self.0) {
            let zone = entry.file_name().to_str().and_then(|name| name.strip_prefix(ZONE)?.parse().ok());
            if zone.is_some() {
                rings.insert(zone, Ring::open(&entry.path())?);
            }
        }
        let last = rings[&None].newest().and_then(|segment| segment.last());
        let length = length_ns.or(last.filter(|tick| tick.last_of_file).map(|tick| tick.span.end.nanos()));
        Ok(Import {
            first_seen: self.first_seen(now),
            folder: self,
            start,
            length,
            has_history: length_ns.is_some(),
            rings,
        })
    }

    fn first_seen(&self, now: BootTime) -> BootTime {
        let seen = self.0.join(FIRST_SEEN);
        let first_seen = fs::read(&seen).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        if first_seen.is_none()
            && let Err(error) = files::write_whole(&seen, serde_json::json!(now).to_string().as_bytes())
        {
            tracing::warn!("{error:#}");
        }
        first_seen.unwrap_or(now)
    }
}

/// An import with no card: it is under way, or was interrupted.
pub struct Unfinished {
    pub camera: Name,
    pub folder: ImportFolder,
    /// The time that it may cover.
    pub span: Span<Wall>,
}

impl Unfinished {
    pub fn list(data_dir: &Path) -> Vec<Self> {
        let mut found = Vec::new();
        for own in files::entries(&data_dir.join("imports")) {
            let Some(camera) = own.file_name().to_str().and_then(|name| name.parse::<Name>().ok()) else {
                continue;
            };
            let folders = files::entries(&own.path()).map(|entry| ImportFolder(entry.path()));
            for folder in folders.filter(|folder| !folder.is_published() && folder.ring(None).is_dir()) {
                let span =
                    fs::read(folder.0.join(BEGUN)).ok().and_then(|json| serde_json::from_slice(&json).ok());
                found.push(Self { camera: camera.clone(), folder, span: span.unwrap_or(Span::ALWAYS) });
            }
        }
        found
    }

    /// Deletes it if `is_due` says so of when it was first seen to be left. False if it is under way.
    pub fn remove_if(&self, now: BootTime, is_due: impl FnOnce(BootTime) -> bool) -> Result<bool> {
        let Ok(_claim) = claim(self.folder.path(), false) else { return Ok(false) };
        if !self.folder.is_published() && is_due(self.folder.first_seen(now)) {
            self.folder.remove()?;
        }
        Ok(true)
    }
}

pub struct Import {
    folder: ImportFolder,
    pub start: Time<Wall>,
    /// `None` if its end is lost, and its card does not say.
    pub length: Option<Nanos>,
    /// Whatever of it has expired is in the history, so any other hole in it is damage.
    pub has_history: bool,
    /// When a daemon first saw it. Retention counts from here, or an old recording would expire at once.
    pub first_seen: BootTime,
    /// By zone; `None` is the whole picture.
    pub rings: BTreeMap<Option<Name>, Arc<Ring>>,
}

impl Import {
    /// Keeps `momentd import` out until the lock is dropped.
    pub fn claim(&self) -> Result<FolderLock> {
        claim(self.folder.path(), false)
    }

    /// The files that it was read from, in order. They are read from the card, as an hour may have hundreds.
    pub fn sources(&self) -> Result<Vec<SourceFile>> {
        let cannot = || format!("cannot read {}", self.folder.card().display());
        let Card { file, mut parts, .. } = self.folder.read_card().with_context(cannot)?;
        if parts.is_empty() {
            let segments = Vec::from_iter(self.rings.values().flat_map(|ring| ring.segments()));
            let stored = segments.iter().filter_map(|segment| Some(segment.span()?.end)).max();
            let sha256 = segments.iter().find_map(|segment| segment.header.timebase.source());
            let span = self.length.map(Time::at).or(stored).map(|end| Span { start: Time::ZERO, end });
            parts.extend(sha256.zip(span).map(|(sha256, span)| SourceFile { file, sha256, span }));
        }
        Ok(parts.into_iter().map(|part| part.placed(self.start)).collect())
    }
}

/// One camera's imports.
#[derive(Clone, Default)]
pub struct CameraImports {
    /// By their cards' paths, with when each card was written.
    imports: BTreeMap<PathBuf, (SystemTime, Arc<Import>)>,
    /// Cards that could not be opened, and why.
    pub failures: BTreeMap<PathBuf, String>,
    /// The folder's time of change, once that is so long ago that no later change can share it.
    listed: Option<SystemTime>,
}

impl CameraImports {
    /// The earliest first.
    pub fn imports(&self) -> Vec<Arc<Import>> {
        let mut imports: Vec<_> = self.imports.values().map(|(_, import)| import.clone()).collect();
        imports.sort_by_key(|import| import.start);
        imports
    }

    fn refresh(&mut self, folder: &Path, now: BootTime) {
        let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
        let changed = modified(folder);
        if changed.is_some() && changed == self.listed && self.failures.is_empty() {
            return;
        }
        let (mut known, reported) = (std::mem::take(&mut self.imports), std::mem::take(&mut self.failures));
        let cards = files::entries(folder).map(|entry| entry.path());
        for card in cards.filter(|path| path.extension().is_some_and(|extension| extension == "json")) {
            let Some(written) = modified(&card) else { continue };
            let known = known.remove(&card);
            if let Some(same) = known.clone().filter(|(then, _)| *then == written) {
                self.imports.insert(card, same);
                continue;
            }
            match ImportFolder(card.with_extension("")).open(now) {
                Ok(import) => drop(self.imports.insert(card, (written, Arc::new(import)))),
                Err(error) => {
                    let error = format!("cannot open the import {}: {error:#}", card.display());
                    if reported.get(&card) != Some(&error) {
                        tracing::warn!("{error}");
                    }
                    self.failures.insert(card, error);
                }
            }
        }
        self.listed = changed.filter(|time| time.elapsed().is_ok_and(|age| age > Duration::from_secs(2)));
    }
}

/// Every camera's imports, as of the last refresh.
pub struct Imports {
    folder: PathBuf,
    pub cameras: BTreeMap<Name, CameraImports>,
}

impl Imports {
    pub fn new(data_dir: &Path) -> Self {
        Self { folder: data_dir.join("imports"), cameras: BTreeMap::new() }
    }

    pub fn refresh(&mut self, now: BootTime) {
        let mut known = std::mem::take(&mut self.cameras);
        for entry in files::entries(&self.folder) {
            let Some(camera) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else {
                continue;
            };
            let mut own = known.remove(&camera).unwrap_or_default();
            own.refresh(&entry.path(), now);
            if !own.imports.is_empty() || !own.failures.is_empty() {
                self.cameras.insert(camera, own);
            }
        }
    }

    /// Deletes the empty imports that `has_expired`, unless one is being imported again. One that is empty for another
    /// reason stays, as the sign that footage was lost.
    pub fn sweep(&self, has_expired: impl Fn(&Name, &Import) -> bool) -> Result<()> {
        for (camera, own) in &self.cameras {
            for (card, (written, import)) in &own.imports {
                if import.rings.values().all(|ring| ring.is_empty())
                    && has_expired(camera, import)
                    && let Ok(_claim) = import.claim()
                    && fs::metadata(card).and_then(|card| card.modified()).is_ok_and(|now| now == *written)
                {
                    import.folder.remove()?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::SECOND;

    fn sources(data_dir: &Path, camera: &str) -> Vec<SourceFile> {
        let mut imports = Imports::new(data_dir);
        imports.refresh(BootTime { boot: 1, uptime: Time::ZERO });
        imports.cameras[&Name::resembling(camera)].imports()[0].sources().unwrap()
    }

    #[test]
    fn an_import_of_the_first_release_names_its_file_and_whole_hash() {
        let data = tempfile::tempdir().unwrap();
        let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/device-1/imports");
        assert!(
            std::process::Command::new("cp")
                .args(["-r", stored])
                .arg(data.path())
                .status()
                .unwrap()
                .success()
        );
        let [source] = &sources(data.path(), "gate")[..] else { panic!("it has one file") };
        assert!(source.sha256.len() == 64 && source.sha256.starts_with("effe00eaac434d1bd4b8796429175558"));
        assert_eq!(source.span.start.timestamp().to_string(), "2026-03-01T09:30:00Z");
        assert!(source.span.length() > 10 * SECOND && source.file.ends_with(".mp4"), "{source:?}");
    }

    #[test]
    fn files_that_were_read_as_one_each_have_their_own_time() {
        let data = tempfile::tempdir().unwrap();
        let folder = ImportFolder::new(data.path(), &Name::resembling("gate"), &"a".repeat(64));
        let part = |file: &str, start, end| SourceFile {
            file: file.into(),
            sha256: file.repeat(64),
            span: Span { start: Time::at(start), end: Time::at(end) },
        };
        files::create_dir(folder.path()).unwrap();
        let span = Span { start: Time::at(100), end: Time::at(130) };
        folder.publish_parts("b", span, vec![part("b", 0, 10), part("c", 20, 30)]).unwrap();
        let found = sources(data.path(), "gate");
        let times = Vec::from_iter(
            found.iter().map(|one| (&one.file[..], one.span.start.nanos(), one.span.end.nanos())),
        );
        assert_eq!(times, [("b", 100, 110), ("c", 120, 130)]);
        assert_eq!(found[1].sha256, "c".repeat(64));
    }
}
