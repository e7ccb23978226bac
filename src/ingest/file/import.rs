//! Indexes a recording into the data folder, at its real time. A daemon may be running.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use bytesize::ByteSize;

use super::video::{Progress, VideoIndexer};
use crate::archive::{self, Disk, ImportFolder, Quota, Ring, SegmentLimits, Snapshot, Writer, hold_on};
use crate::config::Config;
use crate::files;
use crate::ingest::indexer::IndexedView;
use crate::ingest::recording::VideoSettings;
use crate::name::Name;
use crate::time::{Mapping, Nanos, SECOND, Span, Time, Wall};

/// A segment's table of ticks is allocated whole, and most recordings are a few minutes long.
const SEGMENTS: SegmentLimits = SegmentLimits { length: 600 * SECOND, ..SegmentLimits::LARGEST };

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
        camera: &Name,
        start: Time<Wall>,
        progress: Progress,
    ) -> Result<Span<Wall>> {
        let data_dir = &self.config.data_dir;
        files::own_dir(data_dir)?;
        let sha256 = super::fingerprint(path)?;
        let folder = ImportFolder::new(data_dir, camera, &sha256);
        let claim = files::claim(folder.path(), true)?;
        let (room, remedy) = room(self.config, camera);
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
                Writer::new(ring.clone(), camera.as_str(), self.bundle.space(), SEGMENTS).for_zone(zone);
            let is_whole =
                !has_holes && super::is_indexed(&writer, &super::reading(path, &sha256, self.frame_rate)?);
            if !is_whole
                && !ring.is_empty()
                && let Some(hold) = hold_on(data_dir, ring.folder())?
            {
                bail!(
                    "{} would be indexed afresh, over footage that the hold {hold} keeps: release it first",
                    path.display()
                );
            }
            if has_holes {
                ring.segments().iter().try_for_each(|segment| ring.remove(segment.sequence))?;
            }
            if let Err(error) = self.index(writer.within(quota.clone()), view, path, &sha256, &progress) {
                // Otherwise what was indexed stays, so that the next try resumes.
                if !folder.is_published() && (quota.is_exceeded() || covered.length() == 0 && ring.is_empty())
                {
                    folder.remove()?;
                }
                let (file, room) = (path.display(), ByteSize(room));
                let too_large = anyhow!(
                    "{file} does not fit in the {room} that other footage leaves of the budget and the disk: {remedy}"
                );
                return Err(if quota.is_exceeded() { too_large } else { error });
            }
            covered = Snapshot::of(&ring).dated(start).extent(&Mapping::default()).unwrap_or(covered);
        }
        // The daemon needs the lock as soon as it sees the card.
        drop(claim);
        folder.publish(&path.file_name().unwrap_or_default().to_string_lossy(), covered)?;
        Ok(covered)
    }
}
