//! Indexes a recording into the data folder, at its real time. A daemon may be running.

use std::path::Path;

use anyhow::Result;

use super::footage::Reel;
use super::video::{Progress, VideoIndexer};
use crate::files;
use crate::ingest::{self, Indexing};
use crate::name::Name;
use crate::store::{self, ImportFolder, Ring, SegmentLimits, Writer};
use crate::time::{Mapping, SECOND, Span, Time, Wall};

/// A segment's table of ticks is allocated whole, and most recordings are a few minutes long.
const SEGMENTS: SegmentLimits = SegmentLimits { length: 600 * SECOND, ..SegmentLimits::LARGEST };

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
        let sha256 = ingest::fingerprint(path)?;
        let folder = ImportFolder::new(data_dir, camera, &sha256);
        let claim = store::claim(folder.path(), true)?;
        let settings = self.config.cameras.get(camera);
        let mut covered = Span { start, end: start };
        for Indexing { zone, view } in Indexing::of(settings, self.config.retention(settings)) {
            let ring = Ring::open(&folder.ring(zone.as_ref().map(|zone| &zone.name)))?;
            let oldest = ring.segments().first().and_then(|segment| segment.span());
            if oldest.is_some_and(|span| span.start > Time::ZERO) {
                // The start of an earlier import has expired.
                ring.segments().iter().try_for_each(|segment| ring.remove(segment.sequence))?;
            }
            let writer =
                Writer::new(ring.clone(), camera.as_str(), self.bundle.space(), SEGMENTS).for_zone(zone);
            if let Err(error) = self.index(writer, view, path, &sha256, progress) {
                // What was indexed stays, so that the next try resumes.
                if covered.length() == 0 && ring.segments().is_empty() {
                    folder.remove()?;
                }
                return Err(error);
            }
            covered = Reel::of(&ring).dated(start).extent(&Mapping::default()).unwrap_or(covered);
        }
        // The daemon needs the lock as soon as it sees the card.
        drop(claim);
        folder.publish(&path.file_name().unwrap_or_default().to_string_lossy(), start)?;
        Ok(covered)
    }
}
