//! The ranges that have been erased, so that neither a followed folder nor a restored backup brings one back.

use std::fs::File;
use std::path::Path;

use anyhow::Result;

use crate::name::Name;
use crate::state::{Migration, StateFile};
use crate::time::{Span, Time, Wall};

const MIGRATIONS: &[Migration] = &[Migration::Sql(
    "CREATE TABLE erasures (
        camera TEXT NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, at_ns INTEGER NOT NULL,
        PRIMARY KEY (at_ns, camera, start_ns, end_ns)
    ) WITHOUT ROWID",
)];

#[derive(Clone, Debug, PartialEq)]
pub struct Erasure {
    /// `None` for all, even those that had no footage here yet.
    pub camera: Option<Name>,
    pub span: Span<Wall>,
    pub at: Time<Wall>,
}

fn file(data_dir: &Path) -> StateFile {
    StateFile::new(data_dir.join("erasures.sqlite"), MIGRATIONS)
}

impl Erasure {
    pub fn covers(&self, camera: &Name) -> bool {
        self.camera.as_ref().is_none_or(|own| own == camera)
    }

    /// The oldest first. It waits for one that is under way, so all of those listed are complete.
    pub fn list(data_dir: &Path) -> Result<Vec<Self>> {
        let _lock = File::open(data_dir).inspect(|folder| drop(folder.lock_shared()));
        file(data_dir).read(|tables| {
            let mut query =
                tables.prepare("SELECT camera, start_ns, end_ns, at_ns FROM erasures ORDER BY at_ns")?;
            let rows = query.query_map([], |row| {
                let time = |column: usize| row.get(column).map(Time::at);
                let camera = row.get::<_, String>(0)?.parse().ok();
                Ok(Self { camera, span: Span { start: time(1)?, end: time(2)? }, at: time(3)? })
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    pub fn note(&self, data_dir: &Path) -> Result<()> {
        let Self { camera, span, at } = self;
        let row =
            (camera.as_ref().map_or("", Name::as_str), span.start.nanos(), span.end.nanos(), at.nanos());
        file(data_dir)
            .write(|tables| Ok(tables.execute("INSERT OR IGNORE INTO erasures VALUES (?, ?, ?, ?)", row)?))?;
        Ok(())
    }

    /// Notes one that is about to be made, and keeps [`Self::list`] waiting until the lock is dropped. The footage
    /// must go even if that fails.
    pub(super) fn begin(data_dir: &Path, named: &[String], span: Span<Wall>, at: Time<Wall>) -> Option<File> {
        let lock = File::open(data_dir).ok().filter(|folder| folder.lock().is_ok());
        // What is filmed from now on is not meant.
        let span = Span { end: span.end.min(at), ..span };
        let cameras = named.iter().filter_map(|name| name.parse().ok()).map(Some);
        for camera in cameras.chain(named.is_empty().then_some(None)).filter(|_| span.length() > 0) {
            if let Err(error) = (Self { camera, span, at }).note(data_dir) {
                tracing::warn!("a restore or a followed folder could bring this footage back: {error:#}");
            }
        }
        lock
    }
}
