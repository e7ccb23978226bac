//! An SQLite file with a format version. A command may use it while the daemon does.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, ErrorCode, Params, Transaction, TransactionBehavior};
use serde::de::DeserializeOwned;

use crate::sync::lock;

const FORMAT: u32 = 1;

pub struct Database {
    path: PathBuf,
    tables: &'static str,
    /// Opened at its first use, so that a damaged file stops only what needs it.
    connection: Mutex<Option<Connection>>,
    fault: Mutex<Option<String>>,
}

/// The first column of each row, as text.
pub fn texts(connection: &Connection, query: &str, values: impl Params) -> Result<Vec<String>> {
    Ok(connection.prepare(query)?.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// The JSON in the first row, if there is one.
pub fn json<T: DeserializeOwned>(
    connection: &Connection,
    query: &str,
    values: impl Params,
) -> Result<Option<T>> {
    Ok(texts(connection, query, values)?.first().map(|text| serde_json::from_str(text)).transpose()?)
}

fn verify(connection: &Connection) -> Result<()> {
    let verdict = texts(connection, "PRAGMA quick_check(1)", [])?.concat();
    ensure!(verdict == "ok", "it is damaged ({})", verdict.replace('\n', " "));
    Ok(())
}

/// Reads all of a file, if it is there.
pub fn check(path: &Path) -> Result<()> {
    let check = || verify(&Connection::open(path)?);
    if path.exists() { check().with_context(|| format!("cannot use {}", path.display())) } else { Ok(()) }
}

impl Database {
    /// `tables` makes those of a new file.
    pub fn new(path: PathBuf, tables: &'static str) -> Self {
        Self { path, tables, connection: Mutex::default(), fault: Mutex::default() }
    }

    fn open(&self) -> Result<Connection> {
        let mut connection = Connection::open(&self.path)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        let format = |connection: &Connection| {
            connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
        };
        let found = format(&connection)?;
        ensure!(found <= FORMAT, "it has format {found}, and this momentd reads format {FORMAT}");
        if found == 0 {
            connection.execute_batch("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL;")?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if format(&transaction)? == 0 {
                transaction.execute_batch(self.tables)?;
                transaction.pragma_update(None, "user_version", FORMAT)?;
            }
            transaction.commit()?;
        }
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

    /// Folds the write-ahead log into the file, so that the file alone is a whole copy. It waits for no writer.
    pub fn close(&self) {
        drop(self.connection.try_lock().map(|mut connection| connection.take()));
    }

    /// Takes what has been deleted out of the write-ahead log too.
    pub fn scrub(&self) -> Result<()> {
        self.read(|connection| Ok(connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE);")?))
    }
}
