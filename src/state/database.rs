//! An SQLite file that stays open, with a write-ahead log. A command may use it while the daemon does.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use rusqlite::{Connection, ErrorCode, Params, Transaction, TransactionBehavior};

use super::migration::{self, Migration};
use super::{BUSY_TIMEOUT, verify};
use crate::sync::lock;

pub struct Database {
    path: PathBuf,
    migrations: &'static [Migration],
    /// Opened at its first use, so that a damaged file stops only what needs it.
    connection: Mutex<Option<Connection>>,
    fault: Mutex<Option<String>>,
}

/// Reads all of a file, if it is there.
pub fn check(path: &Path) -> Result<()> {
    let check = || verify(&Connection::open(path)?);
    if path.exists() { check().with_context(|| format!("cannot use {}", path.display())) } else { Ok(()) }
}

impl Database {
    pub fn new(path: PathBuf, migrations: &'static [Migration]) -> Self {
        Self { path, migrations, connection: Mutex::default(), fault: Mutex::default() }
    }

    fn open(&self) -> Result<Connection> {
        let mut connection = Connection::open(&self.path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        if migration::version(&connection, self.migrations)? == 0 {
            connection.execute_batch("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL;")?;
        }
        migration::migrate(&mut connection, self.migrations, &self.path)?;
        connection.execute_batch(
            "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 4194304;",
        )?;
        Ok(connection)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut connection = lock(&self.connection);
        let outcome = match &mut *connection {
            Some(connection) => work(connection),
            None => self.open().and_then(|opened| work(connection.insert(opened))),
        };
        let outcome = outcome.with_context(|| format!("cannot use {}", self.path.display()));
        if let Err(error) = &outcome {
            let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
            if connection.is_none()
                || matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
            {
                *lock(&self.fault) = Some(format!("{error:#}"));
            }
        }
        outcome
    }

    /// Why it cannot be used, if that is known.
    pub fn fault(&self) -> Option<String> {
        lock(&self.fault).clone()
    }

    /// Opens it afresh and reads all of it, and notes how that went.
    pub fn examine(&self, also: impl FnOnce() -> Result<()>) -> Result<()> {
        lock(&self.connection).take();
        let outcome = self.read(verify).and_then(|()| also());
        *lock(&self.fault) = outcome.as_ref().err().map(|error| format!("{error:#}"));
        outcome
    }

    /// Creates no file.
    pub fn read<T: Default>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        match self.path.try_exists() {
            Ok(false) => Ok(T::default()),
            _ => self.with(|connection| work(connection)),
        }
    }

    /// Makes all of a change or none. Unless it is `durable`, a power cut may undo it, but it waits for no disk.
    pub fn write<T>(&self, durable: bool, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        self.with(|connection| {
            connection.pragma_update(None, "synchronous", if durable { "FULL" } else { "NORMAL" })?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let outcome = work(&transaction)?;
            transaction.commit()?;
            Ok(outcome)
        })
    }

    /// As [`Self::write`], for one statement.
    pub fn execute(&self, durable: bool, statement: &str, values: impl Params) -> Result<()> {
        self.write(durable, |tables| Ok(tables.execute(statement, values)?)).map(drop)
    }

    /// Folds the write-ahead log into the file, so that the file alone is a whole copy. It waits for no writer.
    pub fn close(&self) {
        drop(self.connection.try_lock().map(|mut connection| connection.take()));
    }

    /// Takes what has been deleted out of the write-ahead log too.
    pub fn scrub(&self) -> Result<()> {
        self.read(|connection| Ok(connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE);")?))
    }
}
