//! Imports one camera's files from a folder, joining short ones into series.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::seen::{Known, Seen, Version};
use super::series::{Found, Part, Series};
use super::{Recording, Spoiled};
use crate::archive::{ImportFolder, expired_imports};
use crate::ingest::file::fingerprint;
use crate::ingest::file::video::VideoIndexer;
use crate::ingest::source::playlist::Shape;
use crate::name::Name;
use crate::time::{Nanos, SECOND, Span, Wall};

/// A larger file is not short, so it is not read just to learn its length.
const LARGEST_PART: u64 = 512 << 20;

/// What has come of some files.
pub enum Outcome<'a> {
    /// They are one import, and each covers this time.
    Imported(Vec<(&'a Path, Span<Wall>)>),
    /// An earlier run did that.
    Kept(Vec<(&'a Path, Span<Wall>)>),
    Skipped(&'a Path, &'static str),
    Failed(&'a Path, &'a anyhow::Error),
}

pub struct Batch<'a, 'b> {
    pub indexer: &'a mut VideoIndexer<'b>,
    pub seen: &'a Seen,
    pub camera: &'a Name,
    /// Nobody asked for these very files, so nothing that has gone comes back, and old footage makes way for them.
    pub is_followed: bool,
    pub report: &'a mut dyn FnMut(Outcome),
    /// Told the name of a file, how much of its series is indexed, and how long that is.
    pub progress: &'a dyn Fn(&str, Nanos, Option<Nanos>),
}

impl Batch<'_, '_> {
    fn folder(&self, import: &str) -> ImportFolder {
        ImportFolder::new(&self.indexer.config.data_dir, self.camera, import)
    }

    /// `files` are in order of time. It fails only if the list of imported files cannot be used.
    pub fn run(&mut self, files: Vec<Found>) -> Result<()> {
        let (mut new, mut by_import) = (Vec::new(), BTreeMap::<String, Vec<_>>::new());
        for found in files {
            match self.seen.file(self.camera, &found)? {
                Some(_) if self.is_followed => {}
                Some(known) => by_import.entry(known.import.clone()).or_default().push((found, known)),
                None => new.push(found),
            }
        }
        let mut groups = Vec::from_iter(by_import.into_values());
        groups.sort_by_key(|group| group[0].0.start);
        groups.into_iter().try_for_each(|group| self.revisit(group))?;
        self.read(new, self.is_followed)
    }

    /// Files that are one import already are read again only if that lacks something, such as a new zone.
    fn revisit(&mut self, group: Vec<(Found, Known)>) -> Result<()> {
        let (first, known) = &group[0];
        let (folder, shift) = (self.folder(&known.import), first.start - known.named);
        if shift != 0 && folder.is_published() {
            folder.shift(shift)?;
            self.seen.shift(self.camera, &known.import, shift)?;
        }
        let parts = folder.parts().unwrap_or_default();
        let alone = (parts.len() == 1).then_some(first.path.as_path());
        let span_of =
            |found: &Found| Some(parts.iter().find(|part| parts.len() == 1 || part.file == found.name)?.span);
        let files = group.iter().map(|(found, _)| Some((found.path.as_path(), span_of(found)?)));
        match files
            .collect::<Option<_>>()
            .filter(|_| self.indexer.has_all_of(self.camera, &known.import, alone))
        {
            Some(files) => {
                (self.report)(if shift == 0 { Outcome::Kept(files) } else { Outcome::Imported(files) });
                Ok(())
            }
            None => self.read(group.into_iter().map(|(found, _)| found).collect(), true),
        }
    }

    fn read(&mut self, files: Vec<Found>, keeps_erasures: bool) -> Result<()> {
        let data_dir = &self.indexer.config.data_dir;
        let expired = if self.is_followed { expired_imports(data_dir, self.camera)? } else { Vec::new() };
        let mut series = None::<Series>;
        for found in files {
            if self.indexer.stop.requested() {
                return Ok(());
            }
            let Some(part) = self.examine(found, &expired)? else { continue };
            let left_over = match &mut series {
                Some(series) => series.add(part),
                None => Some(part),
            };
            if let Some(full) = left_over.and_then(|part| series.replace(Series::new(part))) {
                self.import(full, keeps_erasures)?;
            }
        }
        series.map_or(Ok(()), |series| self.import(series, keeps_erasures))
    }

    /// `None` if it is not to be imported, and that has been reported.
    fn examine(&mut self, found: Found, expired: &[Span<Wall>]) -> Result<Option<Part>> {
        (self.progress)(&found.name, 0, None);
        let hash = || {
            let sha256 = fingerprint(&found.path)?;
            let is_same = fs::metadata(&found.path).is_ok_and(|file| Version::from(&file) == found.version);
            ensure!(is_same, "{} is still being written", found.path.display());
            Ok(sha256)
        };
        let Ok(sha256) = hash().inspect_err(|error| (self.report)(Outcome::Failed(&found.path, error)))
        else {
            return Ok(None);
        };
        let same = self.seen.content(self.camera, &sha256)?;
        // It was once named on the command line, and stays an import of its own.
        let is_alone = same.is_empty() && self.folder(&sha256).is_published();
        let is_short = !is_alone && found.version.bytes <= LARGEST_PART;
        let shape = is_short.then(|| Shape::of(&found.path)).and_then(|shape| {
            shape.inspect_err(|why| tracing::debug!("{} is read alone: {why:#}", found.path.display())).ok()
        });
        let part = Part { found, sha256, shape };

        let moved = same.iter().find(|known| known.named == part.found.start).map(|known| &known.import);
        let middle = part.found.start + part.shape.as_ref().map_or(2 * SECOND, |shape| shape.length / 2);
        let (import, why) = match moved.or(is_alone.then_some(&part.sha256)) {
            Some(import) if self.is_followed => (import, "it has been imported already"),
            _ if expired.iter().any(|span| (span.start..span.end).contains(&middle)) => {
                (&part.sha256, "footage of its time has expired here")
            }
            _ => return Ok(Some(part)),
        };
        self.seen.note(self.camera, [&part], import, true)?;
        (self.report)(Outcome::Skipped(&part.found.path, why));
        Ok(None)
    }

    /// A file alone has the import that naming it would give, unless another with the same bytes has that.
    fn id_of(&self, series: &Series) -> Result<String> {
        let Some(part) = series.parts().next().filter(|_| series.parts().len() == 1) else {
            return Ok(series.id());
        };
        // A file that has only been renamed is dated anew.
        let is_other =
            |known: &Known| self.is_followed || known.path.exists() && !known.is_at(&part.found.path);
        let is_taken = |known: &Known| {
            known.import == known.sha256 && known.named != part.found.start && is_other(known)
        };
        let has_twin = self.seen.content(self.camera, &part.sha256)?.iter().any(is_taken);
        Ok(if has_twin && self.folder(&part.sha256).is_published() {
            series.id()
        } else {
            part.sha256.clone()
        })
    }

    fn import(&mut self, series: Series, keeps_erasures: bool) -> Result<()> {
        let (id, first) = (self.id_of(&series)?, &series.parts().next().expect("it is never empty").found);
        self.seen.note(self.camera, series.parts(), &id, false)?;
        let recording = Recording {
            path: &first.path,
            name: &first.name,
            sha256: &id,
            camera: self.camera,
            start: series.start(),
            playlist: series.playlist(),
            parts: series.sources(),
            keeps_erasures,
            is_followed: self.is_followed,
        };
        let progress = |done, length| (self.progress)(&first.name, done, length);
        match self.indexer.import_recording(recording, &progress) {
            _ if self.indexer.stop.requested() && !self.folder(&id).is_published() => {}
            Ok(covered) => {
                self.seen.note(self.camera, series.parts(), &id, true)?;
                let spans = series.sources().into_iter().map(|source| source.span.placed(covered.start));
                let spans = spans.map(|span| span.within(covered).unwrap_or(span));
                (self.report)(Outcome::Imported(
                    series.parts().map(|part| &*part.found.path).zip(spans).collect(),
                ));
            }
            Err(error) => match error.downcast_ref() {
                // One of its files is to blame, and must not cost the others.
                Some(Spoiled(time)) => {
                    return series
                        .split_around(*time)
                        .try_for_each(|piece| self.import(piece, keeps_erasures));
                }
                None => {
                    series.parts().for_each(|part| (self.report)(Outcome::Failed(&part.found.path, &error)))
                }
            },
        }
        Ok(())
    }
}
