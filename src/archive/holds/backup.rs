//! What a backup and a restore need to know of the holds. They read their file, as a daemon may have the archive.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Clock;
use super::file::stored;
use crate::archive::store::Chunk;
use crate::files;
use crate::name::Name;
use crate::time::{Span, Wall};

/// A hold as it was asked for.
#[derive(PartialEq)]
pub struct StatedHold {
    pub name: Name,
    pub cameras: BTreeSet<Name>,
    pub span: Span<Wall>,
    pub note: String,
}

pub fn stated_holds(data_dir: &Path) -> Result<Vec<StatedHold>> {
    let holds = stored(data_dir)?.holds.into_iter();
    Ok(holds
        .map(|(name, hold)| StatedHold { name, cameras: hold.cameras, span: hold.span_ns, note: hold.note })
        .collect())
}

/// The tables of the segments and the video that are held, as paths from `data_dir`.
pub fn held_tables(data_dir: &Path) -> Result<BTreeSet<PathBuf>> {
    let (mut tables, mut pins) = (BTreeSet::new(), BTreeMap::<_, Vec<_>>::new());
    for hold in stored(data_dir)?.holds.into_values() {
        for (ring, sequences) in &hold.segments {
            tables.extend(sequences.iter().map(|sequence| ring.join(format!("{sequence:012}.index"))));
        }
        hold.pins.into_iter().for_each(|(ring, own)| pins.entry(ring.join("video")).or_default().extend(own));
    }
    for (folder, pins) in pins {
        let is_held = |(timebase, span)| {
            pins.iter().any(|(clock, pinned)| *clock == Clock::of(&timebase) && pinned.within(span).is_some())
        };
        let all = files::entries(&data_dir.join(&folder)).map(|entry| folder.join(entry.file_name()));
        let all = all.filter(|name| name.extension().is_some_and(|kind| kind == "frames"));
        tables.extend(all.filter(|name| Chunk::extent(&data_dir.join(name)).is_some_and(is_held)));
    }
    Ok(tables)
}
