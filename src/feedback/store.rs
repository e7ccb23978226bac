//! The file that holds answers, samples and the review queue.

use crate::config::Config;
use crate::state::{Database, Migration};

const MIGRATIONS: &[Migration] = &[Migration::Sql(TABLES)];

/// A sample's payload is its last column, so that a list need not read past it.
const TABLES: &str = "
    CREATE TABLE answers (
        id TEXT UNIQUE NOT NULL, asked_ns INTEGER NOT NULL, question TEXT NOT NULL, json TEXT NOT NULL);
    CREATE TABLE samples (
        id TEXT UNIQUE NOT NULL, subject TEXT UNIQUE NOT NULL, claim TEXT NOT NULL, space TEXT NOT NULL,
        pictures INTEGER NOT NULL, delivered INTEGER NOT NULL, bytes INTEGER NOT NULL, payload TEXT NOT NULL);
    CREATE TABLE pictures (
        sample TEXT NOT NULL REFERENCES samples (id) ON DELETE CASCADE ON UPDATE CASCADE,
        row INTEGER NOT NULL, jpeg BLOB NOT NULL, UNIQUE (sample, row));
    CREATE TABLE proposed (id TEXT UNIQUE NOT NULL);
    CREATE TABLE reviews (
        id TEXT UNIQUE NOT NULL,
        sample TEXT UNIQUE NOT NULL REFERENCES samples (id) ON DELETE CASCADE ON UPDATE CASCADE, json TEXT NOT NULL);
    CREATE TABLE refresh (only INTEGER PRIMARY KEY CHECK (only = 1), json TEXT NOT NULL);
    CREATE TABLE posted (topic TEXT UNIQUE NOT NULL);
";

pub struct Store {
    pub(super) file: Database,
    pub(super) most_bytes: u64,
}

impl Store {
    pub fn new(config: &Config) -> Self {
        Self {
            file: Database::new(config.data_dir.join("feedback.sqlite"), MIGRATIONS),
            most_bytes: config.feedback.max_bytes.0,
        }
    }

    pub fn fault(&self) -> Option<String> {
        self.file.fault()
    }

    pub fn examine(&self) -> anyhow::Result<()> {
        self.file.examine(|| Ok(()))
    }

    pub fn close(&self) {
        self.file.close();
    }
}
