//! The samples that wait for a person: those that teachers made, and those that they dispute.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::samples::{SampleTable, StoredClaim, name};
use crate::feedback::{Claim, NewSample};
use crate::name::Name;
use crate::state::{Database, texts};
use crate::time::{Span, Wall};

/// So many are remembered, so that none is raised twice.
const MOST_PROPOSALS: u32 = 20_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    pub text: String,
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Label {
    pub fn new(text: &str, span: Span<Wall>) -> Self {
        Self { text: text.into(), start: span.start.timestamp(), end: span.end.timestamp() }
    }
}

/// What the teachers say.
#[derive(Serialize, Deserialize)]
pub struct Opinion {
    pub created: Timestamp,
    pub teachers: Vec<String>,
    pub agreement: f64,
    /// Whether the sample was there before. If not, it has the proposal.
    pub disputes: bool,
    /// `None` if they have nothing better than a doubt.
    pub proposal: Option<Label>,
}

pub struct Review {
    pub id: Name,
    pub sample: Name,
    pub claim: Claim,
    pub opinion: Opinion,
}

fn raise(tables: &Connection, id: &Name, sample: &Name, opinion: &Opinion) -> Result<()> {
    tables.execute("INSERT INTO proposed VALUES (?)", [id.as_str()])?;
    tables.execute("DELETE FROM proposed WHERE rowid <= last_insert_rowid() - ?", [MOST_PROPOSALS])?;
    let row = (id.as_str(), sample.as_str(), serde_json::to_string(opinion)?);
    Ok(tables.execute("INSERT OR REPLACE INTO reviews VALUES (?, ?, ?)", row).map(drop)?)
}

pub struct ReviewTable {
    pub(super) file: Arc<Database>,
    pub(super) samples: Arc<SampleTable>,
}

impl ReviewTable {
    /// Whether the proposal has been made before, or a sample has its `subject`.
    pub fn knows(&self, id: &Name, subject: &str) -> Result<bool> {
        let query = "SELECT id FROM proposed WHERE id = ? UNION SELECT id FROM samples WHERE subject = ?";
        self.file.read(|tables| Ok(!texts(tables, query, [id.as_str(), subject])?.is_empty()))
    }

    pub fn propose(&self, id: &Name, cut: NewSample, opinion: &Opinion) -> Result<()> {
        self.file.write(true, |tables| {
            let sample = cut.sample.id.clone();
            self.samples.insert(tables, cut)?;
            raise(tables, id, &sample, opinion)
        })
    }

    /// It takes the place of any review that the sample waits for.
    pub fn dispute(&self, id: &Name, sample: &Name, opinion: &Opinion) -> Result<()> {
        self.file.write(true, |tables| raise(tables, id, sample, opinion))
    }

    /// The oldest first.
    pub fn list(&self) -> Result<Vec<Review>> {
        let review = |row: &rusqlite::Row| {
            let StoredClaim { claim, .. } = serde_json::from_str(&row.get::<_, String>(2)?)?;
            let opinion = serde_json::from_str(&row.get::<_, String>(3)?)?;
            Ok(Review { id: name(row.get(0)?)?, sample: name(row.get(1)?)?, claim, opinion })
        };
        let query = "SELECT reviews.id, sample, claim, json FROM reviews JOIN samples ON sample = samples.id
                     ORDER BY reviews.rowid";
        self.file.read(|tables| tables.prepare(query)?.query_and_then([], review)?.collect())
    }

    /// Ends the review of `sample`, which stays as it is.
    pub fn settle(&self, sample: &Name) -> Result<()> {
        self.file.execute(true, "DELETE FROM reviews WHERE sample = ?", [sample.as_str()])
    }
}
