//! Indexes a recording into the data folder, at its real time. A daemon may be running.

mod batch;
mod seen;
mod series;

use std::cell::Cell;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use bytesize::ByteSize;

pub use batch::{Batch, Outcome};
pub use seen::{Seen, Version};
pub use series::{Found, LONGEST_SERIES};

use super::video::{Progress, VideoIndexer};
use crate::archive::{
    self, Content, Disk, Erasure, ImportFolder, Quota, Reason, Ring, SegmentLimits, Snapshot, SourceFile,
    Writer, hold_on,
};
use crate::config::Config;
use crate::files;
use crate::ingest::indexer::IndexedView;
use crate::ingest::recording::VideoSettings;
use crate::ingest::source::playlist::Playlist;
use crate::name::Name;
use crate::time::{Mapping, Nanos, SECOND, Span, Stream, TICK, Time, Wall};

/// A segment's table of ticks is allocated whole, and most recordings are a few minutes long.
const SEGMENTS: SegmentLimits = SegmentLimits { length: 600 * SECOND, ..SegmentLimits::LARGEST };

/// The daemon maps each ring into memory, and Linux allows a process 65,530 maps.
const MOST_RINGS: usize = 40_000;

/// What one import is made from.
struct Recording<'a> {
    path: &'a Path,
    /// What its card calls it.
    name: &'a str,
    /// That of the file, or what stands for several.
    sha256: &'a str,
    camera: &'a Name,
    start: Time<Wall>,
    /// It is read in place of `path`.
    playlist: Option<Playlist>,
    parts: Vec<SourceFile<Stream>>,
    /// Whatever has been erased of its time is erased from it too.
    keeps_erasures: bool,
    is_followed: bool,
}

/// Files that were played as one could not be read beyond this time.
#[derive(Debug, thiserror::Error)]
#[error("one of its files cannot be read")]
struct Spoiled(Time<Wall>);

/// The bytes that an import can take without pushing out other footage than video, and what to do if that is too few.
fn room(config: &Config, camera: &Name) -> (u64, &'static str) {
    let [rings, imports] = ["rings", "imports"].map(|folder| config.data_dir.join(folder));
    let is_own = |ring: &std::path::PathBuf| ring.file_stem().is_some_and(|stem| stem == camera.as_str());
    let own = files::entries(&rings)
        .map(|entry| entry.path())
        .filter(is_own)
        .chain([imports.join(camera.as_str())]);
    let own_used: u64 = own.map(|folder| archive::used_apart_from_video(&folder)).sum();
    let all_used = archive::used_apart_from_video(&rings) + archive::used_apart_from_video(&imports);
    let own_left = config.retention(config.cameras.get(camera)).max_bytes.saturating_sub(own_used);
    let budget = config.retention(None).max_bytes.saturating_sub(all_used).min(own_left);
    match Disk::of(&config.data_dir).map(|disk| disk.free.saturating_sub(disk.headroom)) {
        Some(disk) if disk <= budget => (disk, "free some space on the disk"),
        _ => (budget, "raise retention.max_bytes, or erase some footage"),
    }
}

/// A followed folder is like a live camera, for which old footage makes way. So it may overdraw the budget by an
/// eighth, which the daemon then takes back.
fn overdraft(config: &Config, camera: &Name) -> u64 {
    let [rings, imports] = ["rings", "imports"].map(|folder| config.data_dir.join(folder));
    let left = |budget: u64, used: u64| budget.saturating_add(budget / 8).saturating_sub(used);
    let own = left(
        config.retention(config.cameras.get(camera)).max_bytes,
        archive::used_apart_from_video(&imports.join(camera.as_str())),
    );
    let all = left(
        config.retention(None).max_bytes,
        archive::used_apart_from_video(&rings) + archive::used_apart_from_video(&imports),
    );
    Disk::of(&config.data_dir)
        .map_or(u64::MAX, |disk| disk.free.saturating_sub(disk.headroom))
        .min(own)
        .min(all)
}

fn ring_count(config: &Config) -> usize {
    let count = |folder: std::fs::DirEntry| {
        let camera = folder.file_name().to_str().and_then(|name| config.cameras.get(&name.parse().ok()?));
        // Each has a card and a folder.
        files::entries(&folder.path()).count() / 2 * (1 + camera.map_or(0, |camera| camera.zones.len()))
    };
    files::entries(&config.data_dir.join("imports")).map(count).sum()
}

/// Where the ring's footage breaks off, if its file could not be read to the end.
fn breaks_off(ring: &Ring) -> Option<Time<Stream>> {
    let Some(last) = ring.segments().last().and_then(|segment| segment.last()) else {
        return Some(Time::ZERO);
    };
    match last.content == Content::Unexamined(Reason::Unreadable) {
        true => Some(last.span.start),
        false => (!last.last_of_file).then_some(last.span.end),
    }
}

/// Whether some of an earlier import has expired.
fn has_holes(ring: &Ring) -> bool {
    let segments = ring.segments();
    let starts_late =
        segments.first().and_then(|first| first.span()).is_some_and(|span| span.start > Time::ZERO);
    starts_late || segments.windows(2).any(|pair| pair[0].sequence + 1 < pair[1].sequence)
}

impl VideoIndexer<'_> {
    /// Gives the time that the recording covers. Importing a file again only dates it anew.
    pub fn import(
        &mut self,
        path: &Path,
        name: &str,
        camera: &Name,
        start: Time<Wall>,
        progress: Progress,
    ) -> Result<Span<Wall>> {
        let (sha256, parts) = (&super::fingerprint(path)?, Vec::new());
        let (keeps_erasures, is_followed) = (false, false);
        let recording = Recording {
            path,
            name,
            sha256,
            camera,
            start,
            playlist: None,
            parts,
            keeps_erasures,
            is_followed,
        };
        self.import_recording(recording, progress)
    }

    /// Whether an import has every view that it would get now. It may be that of one file, `alone`.
    fn has_all_of(&self, camera: &Name, sha256: &str, alone: Option<&Path>) -> bool {
        let (folder, settings) =
            (ImportFolder::new(&self.config.data_dir, camera, sha256), self.config.cameras.get(camera));
        let reading = alone.map_or(Ok(sha256.into()), |path| super::reading(path, sha256, self.frame_rate));
        let (Ok(reading), Ok(_claim)) = (reading, files::claim(folder.path(), true)) else { return false };
        IndexedView::of(settings, self.config.retention(settings)).into_iter().all(
            |IndexedView { zone, .. }| {
                Ring::open(&folder.ring(zone.as_ref().map(|zone| &zone.name))).is_ok_and(|ring| {
                    let writer = Writer::new(ring.clone(), camera.as_str(), self.bundle.space(), SEGMENTS);
                    !has_holes(&ring) && super::is_indexed(&writer.for_zone(zone), &reading)
                })
            },
        )
    }

    fn import_recording(&mut self, recording: Recording, progress: Progress) -> Result<Span<Wall>> {
        // Files that are played as one all have times of their own.
        let unused_rate = self.frame_rate.take_if(|_| recording.playlist.is_some());
        let outcome = self.index_and_publish(recording, progress);
        self.frame_rate = self.frame_rate.or(unused_rate);
        outcome
    }

    fn index_and_publish(&mut self, recording: Recording, progress: Progress) -> Result<Span<Wall>> {
        let Recording { path: named, name, sha256, camera, start, playlist, mut parts, .. } = recording;
        let data_dir = &self.config.data_dir;
        files::own_dir(data_dir)?;
        let folder = ImportFolder::new(data_dir, camera, sha256);
        ensure!(
            folder.is_published() || ring_count(self.config) < MOST_RINGS,
            "a device keeps at most {MOST_RINGS} imports, counting each zone: shorten retention.index, or import longer files"
        );
        let claim = files::claim(folder.path(), true)?;
        let saved = playlist.as_ref().map(|playlist| playlist.save_in(folder.path())).transpose()?;
        let path = saved.as_deref().unwrap_or(named);
        let limits =
            playlist.map_or(SEGMENTS, |list| SegmentLimits { length: list.length + 2 * SECOND, ..SEGMENTS });
        let (room, remedy) = room(self.config, camera);
        let room = if recording.is_followed { overdraft(self.config, camera) } else { room };
        let settings = self.config.cameras.get(camera);
        let quota = Quota::new(room);
        // Half, so that video never costs an import its index.
        let (sound, half) = (self.sound, Quota::new(room / 2));
        self.video = VideoSettings::of(self.config, settings).map(|video| VideoSettings {
            sound: sound || video.sound,
            other_disk: None,
            quota: half,
            ..video
        });
        let is_announced = Cell::new(false);
        let progress = |done: Nanos, length: Option<Nanos>| {
            if let Some(length) = length {
                quota.expect(length - done);
            }
            if !is_announced.replace(true) {
                // Without it, any erasure of this camera takes what an interruption leaves.
                let end = length.map_or(Time::MAX, |length| start + length + SECOND);
                drop(folder.begin(Span { start, end }));
            }
            progress(done, length)
        };
        let mut covered = Span { start, end: start };
        for IndexedView { zone, view } in IndexedView::of(settings, self.config.retention(settings)) {
            let ring = Ring::open(&folder.ring(zone.as_ref().map(|zone| &zone.name)))?;
            let has_holes = has_holes(&ring);
            let writer =
                Writer::new(ring.clone(), camera.as_str(), self.bundle.space(), limits).for_zone(zone);
            let is_whole =
                !has_holes && super::is_indexed(&writer, &super::reading(path, sha256, self.frame_rate)?);
            if !is_whole
                && !ring.is_empty()
                && let Some(hold) = hold_on(data_dir, ring.folder())?
            {
                bail!(
                    "{} would be indexed afresh, over footage that the hold {hold} keeps: release it first",
                    named.display()
                );
            }
            if has_holes {
                ring.segments().iter().try_for_each(|segment| ring.remove(segment.sequence))?;
            }
            if !is_whole && saved.is_some() {
                // Its failure is not that of any one file.
                self.vision()?;
            }
            let indexed = self.index(writer.within(quota.clone()), view, path, sha256, &progress);
            ensure!(!self.stop.requested(), "it was interrupted");
            if let Some(end) = breaks_off(&ring)
                .filter(|_| saved.is_some() && !quota.is_exceeded() && !folder.is_published())
            {
                folder.remove()?;
                bail!(Spoiled(start + end.nanos() + TICK));
            }
            if let Err(error) = indexed {
                // Otherwise what was indexed stays, so that the next try resumes.
                if !folder.is_published() && (quota.is_exceeded() || covered.length() == 0 && ring.is_empty())
                {
                    folder.remove()?;
                }
                let (file, room) = (named.display(), ByteSize(room));
                let too_large = anyhow!(
                    "{file} does not fit in the {room} that other footage leaves of the budget and the disk: {remedy}"
                );
                return Err(if quota.is_exceeded() { too_large } else { error });
            }
            covered = Snapshot::of(&ring).dated(start).extent(&Mapping::default()).unwrap_or(covered);
        }
        if recording.keeps_erasures {
            let erasures = Erasure::list(data_dir)?.into_iter().filter(|erasure| erasure.covers(camera));
            folder.erase(&Vec::from_iter(
                erasures.filter_map(|erasure| Some(erasure.span.within(covered)?.counted_from(start))),
            ))?;
        }
        saved.as_deref().map(files::remove_if_there).transpose()?;
        parts.iter_mut().for_each(|part| part.span.end = part.span.end.min(Time::at(covered.length())));
        // The daemon needs the lock as soon as it sees the card.
        drop(claim);
        folder.publish_parts(name, covered, parts)?;
        Ok(covered)
    }
}
