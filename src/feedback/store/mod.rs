//! `feedback.sqlite`: the answers that were given, the samples, the review queue, and what the workstation has been sent.

mod answers;
mod refresh;
mod reviews;
mod samples;
#[cfg(test)]
mod tests;
mod traces;

use std::sync::Arc;

pub use answers::{AnswerTable, MOST_ANSWERS, Question};
pub use refresh::{RefreshRequest, RefreshTable};
pub use reviews::{Label, Opinion, Review, ReviewTable};
pub use samples::{Entry, Full, MOST_SAMPLES, SampleTable};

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
    file: Arc<Database>,
    pub answers: Arc<AnswerTable>,
    pub samples: Arc<SampleTable>,
    pub reviews: ReviewTable,
    pub refresh: RefreshTable,
}

impl Store {
    pub fn new(config: &Config) -> Self {
        let file = Arc::new(Database::new(config.data_dir.join("feedback.sqlite"), MIGRATIONS));
        let samples = Arc::new(SampleTable { file: file.clone(), most_bytes: config.feedback.max_bytes.0 });
        Self {
            answers: Arc::new(AnswerTable { file: file.clone() }),
            reviews: ReviewTable { file: file.clone(), samples: samples.clone() },
            refresh: RefreshTable { file: file.clone() },
            samples,
            file,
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
