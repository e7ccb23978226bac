//! Where a range's footage, and its times, came from.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Archive;
use super::coverage::Place;
use super::store::{SourceFile, Timebase};
use crate::config::Source;
use crate::time::{Mapping, Span, Wall};
use crate::words::words;

words! {
    TimeSource {
        /// The device's clock, which a time service had set.
        SyncedClock = "synced_clock",
        UnsyncedClock = "unsynced_clock",
        /// The file's name, or whoever imported it.
        Import = "import",
        /// A camera's file has no date, and is shown as starting when it was first read.
        Undated = "undated_file"
    }
}

impl Archive {
    pub fn provenance(
        &self,
        place: &Place,
        mapping: &Mapping,
    ) -> Result<(BTreeSet<TimeSource>, Vec<SourceFile>)> {
        let (catalog, mut times, mut files) =
            (self.catalog(mapping), BTreeSet::new(), Vec::<SourceFile>::new());
        for listed in catalog.rings_of(&place.camera).filter(|listed| listed.zone == place.zone) {
            let of_ticks = listed
                .segments_in(place.span, mapping)
                .into_iter()
                .map(|segment| segment.header.timebase.clone());
            let of_video =
                listed.video_in(place.span, mapping).into_iter().map(|chunk| chunk.header.timebase.clone());
            let mut timebases = Vec::from_iter(of_ticks.chain(of_video));
            timebases.dedup();
            if let Some(import) = listed.import.as_ref().filter(|_| !timebases.is_empty()) {
                times.insert(TimeSource::Import);
                files.extend(
                    import.sources()?.into_iter().filter(|file| file.span.within(place.span).is_some()),
                );
                continue;
            }
            for timebase in timebases {
                times.insert(match timebase {
                    Timebase::Boot { boot, .. } if mapping.was_synced(boot) => TimeSource::SyncedClock,
                    Timebase::Boot { .. } => TimeSource::UnsyncedClock,
                    Timebase::Media { .. } => TimeSource::Undated,
                });
                let Some(sha256) = timebase.source() else { continue };
                let name =
                    match catalog.cameras.config.cameras.get(&place.camera).map(|camera| &camera.source) {
                        Some(Source::File { path, .. }) => {
                            path.file_name().unwrap_or_default().to_string_lossy()
                        }
                        _ => Default::default(),
                    };
                let extent: Option<Span<Wall>> = listed.snapshot().extent(mapping);
                files.push(SourceFile { file: name.into(), sha256, span: extent.unwrap_or(place.span) });
            }
        }
        Ok((times, files))
    }
}
