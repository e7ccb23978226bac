//! A small SQLite file that seldom changes, and whose loss must never pass for "nothing was stored".
//!
//! It is opened for each use and has no write-ahead log, so reading it needs no room on the disk and leaves no file
//! behind, whoever the user is. It comes into being whole, so an empty one is damaged.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use super::migration::{self, Migration};
use super::{BUSY_TIMEOUT, verify};
use crate::files;

#[derive(Clone)]
pub struct StateFile {
    path: PathBuf,
    migrations: &'static [Migration],
}

impl StateFile {
    pub fn new(path: PathBuf, migrations: &'static [Migration]) -> Self {
        Self { path, migrations }
    }

    fn cannot_use(&self) -> String {
        format!("cannot use {}", self.path.display())
    }

    fn open(&self) -> Result<Connection> {
        // A reader too may have to undo a write that a crash cut short. SQLite falls back to reading only.
        let connection = Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        ensure!(migration::version(&connection, self.migrations)? > 0, "it is damaged (it is empty)");
        verify(&connection)?;
        connection.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON;")?;
        Ok(connection)
    }

    /// Shows `work` the file as it will be once it is migrated, and changes nothing. Any process may call it.
    pub fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        if !files::exists(&self.path)? {
            let mut memory = Connection::open_in_memory()?;
            let migrated = migration::migrate(&mut memory, self.migrations, &self.path);
            // Meanwhile a daemon may have made the file, and deleted what it imported.
            if !files::exists(&self.path)? {
                migrated?;
                return work(&memory);
            }
        }
        let read = || {
            let mut connection = self.open()?;
            let uncommitted = connection.transaction()?;
            migration::apply(&uncommitted, self.migrations, &self.path)?;
            work(&uncommitted)
        };
        read().with_context(|| self.cannot_use())
    }

    /// Makes all of a change or none, durably. The caller must have claimed the data folder.
    pub fn write<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        if !files::exists(&self.path)? {
            self.create().with_context(|| format!("cannot create {}", self.path.display()))?;
        }
        let write = || -> Result<T> {
            let mut connection = self.open()?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            migration::apply(&transaction, self.migrations, &self.path)?;
            let outcome = work(&transaction)?;
            transaction.commit()?;
            Ok(outcome)
        };
        write().with_context(|| self.cannot_use())
    }

    /// Imports an earlier release's files now, and not at the first change. If that fails, they are still read.
    pub fn upgrade(&self) {
        let Some(old) = self.old_files().next() else { return };
        if self.path.exists() {
            tracing::warn!("{} is ignored, as {} has taken its place", old.display(), self.path.display());
        } else if let Err(error) = self.create() {
            tracing::warn!("cannot create {}: {error:#}", self.path.display());
        }
    }

    fn old_files(&self) -> impl Iterator<Item = PathBuf> {
        let paths = self.migrations.iter().filter_map(|migration| match migration {
            Migration::Import { from, .. } => Some(self.path.with_file_name(from)),
            Migration::Sql(_) => None,
        });
        paths.filter(|path| path.exists())
    }

    fn create(&self) -> Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        files::create_dir(folder)?;
        let draft =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o640)).tempfile_in(folder)?;
        let mut connection = Connection::open(draft.path())?;
        connection.execute_batch("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = MEMORY;")?;
        migration::migrate(&mut connection, self.migrations, &self.path)?;
        drop(connection);
        draft.as_file().sync_all()?;
        // The journal of a file that was moved away would be played into this one.
        files::remove_if_there(&self.path.with_extension("sqlite-journal"))?;
        draft.persist_noclobber(&self.path)?;
        File::open(folder)?.sync_all()?;
        for old in self.old_files() {
            let removed = if old.is_dir() { fs::remove_dir_all(&old) } else { fs::remove_file(&old) };
            if let Err(error) = removed {
                tracing::warn!("cannot delete {}, which has been imported: {error}", old.display());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::texts;

    const TABLE: Migration = Migration::Sql("CREATE TABLE words (word TEXT NOT NULL)");
    const IMPORT: Migration = Migration::Import {
        from: "words.txt",
        import: |tables, path| {
            for word in fs::read_to_string(path)?.lines() {
                ensure!(word != "?", "that is no word");
                tables.execute("INSERT INTO words VALUES (?)", [word])?;
            }
            Ok(())
        },
    };
    const FIRST: &[Migration] = &[TABLE, IMPORT];
    const LATER: &[Migration] = &[TABLE, IMPORT, Migration::Sql("UPDATE words SET word = word || '!'")];

    fn file(folder: &Path, migrations: &'static [Migration]) -> StateFile {
        StateFile::new(folder.join("words.sqlite"), migrations)
    }

    fn words(file: &StateFile) -> Result<Vec<String>> {
        file.read(|tables| texts(tables, "SELECT word FROM words", []))
    }

    fn refusal(file: &StateFile) -> String {
        assert!(file.write(|_| Ok(())).is_err());
        format!("{:#}", words(file).unwrap_err())
    }

    fn names(folder: &Path) -> Vec<String> {
        files::entries(folder).map(|entry| entry.file_name().into_string().unwrap()).collect()
    }

    #[test]
    fn an_old_file_is_read_in_place_and_then_imported_once() {
        let folder = tempfile::tempdir().unwrap();
        let (file, old) = (file(folder.path(), FIRST), folder.path().join("words.txt"));
        fs::write(&old, "gate").unwrap();
        assert_eq!(words(&file).unwrap(), ["gate"]);
        assert_eq!(names(folder.path()), ["words.txt"]);

        file.upgrade();
        assert_eq!(words(&file).unwrap(), ["gate"]);
        assert_eq!(names(folder.path()), ["words.sqlite"]);
        assert_eq!(fs::metadata(&file.path).unwrap().permissions().mode() & 0o007, 0);

        // As after a crash just past the commit, or a downgrade.
        fs::write(&old, "door").unwrap();
        file.upgrade();
        assert_eq!(words(&file).unwrap(), ["gate"]);
        assert!(old.exists());
    }

    #[test]
    fn a_damaged_old_file_is_named_and_kept() {
        let folder = tempfile::tempdir().unwrap();
        let (file, old) = (file(folder.path(), FIRST), folder.path().join("words.txt"));
        fs::write(&old, "gate\n?").unwrap();
        file.upgrade();
        assert_eq!(refusal(&file), format!("cannot read {}: that is no word", old.display()));
        assert_eq!(names(folder.path()), ["words.txt"]);
    }

    #[test]
    fn a_migration_is_committed_by_a_write_and_then_an_older_release_refuses_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let (first, later) = (file(folder.path(), FIRST), file(folder.path(), LATER));
        first.write(|tables| Ok(tables.execute("INSERT INTO words VALUES ('gate')", [])?)).unwrap();
        assert_eq!(words(&later).unwrap(), ["gate!"]);
        assert_eq!(words(&first).unwrap(), ["gate"]);

        later.write(|_| Ok(())).unwrap();
        assert!(refusal(&first).ends_with("it has format 3, and this momentd reads format 2"));
        assert_eq!(words(&later).unwrap(), ["gate!"]);
    }

    #[test]
    fn a_damaged_or_emptied_file_does_not_pass_for_a_new_one() {
        let folder = tempfile::tempdir().unwrap();
        let file = file(folder.path(), FIRST);
        for bytes in [&[7; 4096][..], &[]] {
            fs::write(&file.path, bytes).unwrap();
            assert!(refusal(&file).contains("words.sqlite"));
            assert_eq!(fs::read(&file.path).unwrap(), bytes);
        }
    }
}
