//! Small state that must outlast a crash.
//!
//! Each kind of state has a file of its own, so that damage to one, or moving it away, costs only that one. A
//! [`Database`] suits what changes all the time, and a [`StateFile`] what seldom does.

pub mod database;
mod file;
pub mod logfile;
mod migration;

use std::time::Duration;

use anyhow::{Result, ensure};
use rusqlite::{Connection, Params};
use serde::de::DeserializeOwned;

pub use database::Database;
pub use file::StateFile;
pub use migration::Migration;

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// The first column of each row, as text.
pub fn texts(connection: &Connection, query: &str, values: impl Params) -> Result<Vec<String>> {
    Ok(connection.prepare(query)?.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// The JSON in each row.
pub fn all_json<T: DeserializeOwned>(
    connection: &Connection,
    query: &str,
    values: impl Params,
) -> Result<Vec<T>> {
    texts(connection, query, values)?.iter().map(|text| Ok(serde_json::from_str(text)?)).collect()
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
