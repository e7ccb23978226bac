//! The files that have been imported from folders. It outlasts their footage, so that none is read twice.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::Params;

use super::series::{Found, Part};
use crate::archive::ImportFolder;
use crate::name::Name;
use crate::state::{Database, Migration};
use crate::time::{self, Nanos, SECOND, Time, Wall};

const MIGRATIONS: &[Migration] = &[Migration::Sql(
    "CREATE TABLE files (
        camera TEXT NOT NULL, path BLOB NOT NULL, bytes INTEGER NOT NULL, modified_ns INTEGER NOT NULL,
        sha256 TEXT NOT NULL, named_ns INTEGER NOT NULL, import TEXT NOT NULL, is_done INTEGER NOT NULL,
        noted_ns INTEGER NOT NULL, PRIMARY KEY (camera, path)
    ) WITHOUT ROWID;
    CREATE INDEX files_by_content ON files (camera, sha256)",
)];

/// A file is taken to be unchanged while this is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Version {
    pub bytes: u64,
    pub modified: Nanos,
}

impl From<&Metadata> for Version {
    fn from(file: &Metadata) -> Self {
        Self {
            bytes: file.len(),
            modified: file.mtime().saturating_mul(SECOND).saturating_add(file.mtime_nsec()),
        }
    }
}

pub struct Known {
    pub path: PathBuf,
    pub sha256: String,
    /// What its name was read as.
    pub named: Time<Wall>,
    /// The hash that names its import.
    pub import: String,
}

impl Known {
    pub fn is_at(&self, path: &Path) -> bool {
        self.path.as_os_str().as_bytes() == key(path)
    }
}

pub struct Seen {
    data_dir: PathBuf,
    file: Database,
}

fn key(path: &Path) -> Vec<u8> {
    std::path::absolute(path).unwrap_or(path.into()).as_os_str().as_bytes().into()
}

impl Seen {
    pub fn open(data_dir: &Path) -> Self {
        Self { data_dir: data_dir.into(), file: Database::new(data_dir.join("imports.sqlite"), MIGRATIONS) }
    }

    fn select(&self, camera: &Name, condition: &str, values: impl Params) -> Result<Vec<Known>> {
        let query = format!(
            "SELECT path, sha256, named_ns, import, is_done FROM files WHERE camera = ? AND {condition}"
        );
        let rows: Vec<(Vec<u8>, String, Nanos, String, bool)> = self.file.read(|tables| {
            Ok(tables
                .prepare_cached(&query)?
                .query_map(values, |row| row.try_into())?
                .collect::<Result<_, _>>()?)
        })?;
        // A crash may have come between the import's card and its rows.
        let is_published = |import: &str| ImportFolder::new(&self.data_dir, camera, import).is_published();
        let done = rows.into_iter().filter(|(.., import, is_done)| *is_done || is_published(import));
        let known = done.map(|(path, sha256, named, import, _)| Known {
            path: OsStr::from_bytes(&path).into(),
            sha256,
            named: Time::at(named),
            import,
        });
        Ok(known.collect())
    }

    /// `None` unless it has been imported as it is now.
    pub fn file(&self, camera: &Name, Found { path, version, .. }: &Found) -> Result<Option<Known>> {
        let values = (camera.as_str(), key(path), version.bytes as i64, version.modified);
        Ok(self.select(camera, "path = ? AND bytes = ? AND modified_ns = ?", values)?.pop())
    }

    /// The files with these bytes, wherever they lay.
    pub fn content(&self, camera: &Name, sha256: &str) -> Result<Vec<Known>> {
        self.select(camera, "sha256 = ?", (camera.as_str(), sha256))
    }

    /// Call it before the import is made, and again when that `is_done`.
    pub fn note<'a>(
        &self,
        camera: &Name,
        parts: impl IntoIterator<Item = &'a Part>,
        import: &str,
        is_done: bool,
    ) -> Result<()> {
        // What was done stays so until the new import is.
        let insert =
            "INSERT OR REPLACE INTO files SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9 WHERE ?8 OR NOT EXISTS
            (SELECT 1 FROM files WHERE camera = ?1 AND path = ?2 AND sha256 = ?5 AND is_done)";
        self.file.write(true, |tables| {
            for Part { found: Found { path, start, version, .. }, sha256, .. } in parts {
                let (bytes, named, now) = (version.bytes as i64, start.nanos(), time::now().nanos());
                let row = (
                    camera.as_str(),
                    key(path),
                    bytes,
                    version.modified,
                    sha256,
                    named,
                    import,
                    is_done,
                    now,
                );
                tables.prepare_cached(insert)?.execute(row)?;
            }
            Ok(())
        })
    }

    /// Notes that an import has been given another date.
    pub fn shift(&self, camera: &Name, import: &str, by: Nanos) -> Result<()> {
        let update = "UPDATE files SET named_ns = named_ns + ? WHERE camera = ? AND import = ?";
        self.file.write(true, |tables| Ok(tables.execute(update, (by, camera.as_str(), import)).map(drop)?))
    }

    /// Forgets the files that were imported `before` a time, and that their recorder has deleted since.
    pub fn prune(&self, camera: &Name, before: Time<Wall>) -> Result<()> {
        self.file.write(false, |tables| {
            let mut query = tables.prepare("SELECT path FROM files WHERE camera = ? AND noted_ns < ?")?;
            let paths = query.query_map((camera.as_str(), before.nanos()), |row| row.get::<_, Vec<u8>>(0))?;
            let is_gone =
                |path: &Vec<u8>| Path::new(OsStr::from_bytes(path)).try_exists().is_ok_and(|is| !is);
            for path in Vec::from_iter(paths.flatten().filter(is_gone)) {
                tables.execute("DELETE FROM files WHERE camera = ? AND path = ?", (camera.as_str(), path))?;
            }
            Ok(())
        })
    }
}
