//! Adds, lists and deletes samples.

use std::sync::Arc;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use crate::feedback::{Claim, LabelledBy, NewSample, Sample};
use crate::inference::Space;
use crate::name::Name;
use crate::state::{Database, json, texts};
use crate::time::{Span, Wall};

pub const MOST_SAMPLES: i64 = 2000;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}: delete some with `momentd samples delete`")]
pub struct Full(String);

#[derive(Serialize, Deserialize)]
pub(super) struct StoredClaim {
    pub created: Timestamp,
    #[serde(flatten)]
    pub claim: Claim,
    /// It is about a span that was marked, and about no moment.
    #[serde(default)]
    pub is_mark: bool,
}

#[derive(Debug, Serialize)]
pub struct Entry {
    pub id: Name,
    pub created: Timestamp,
    #[serde(flatten)]
    pub claim: Claim,
    pub pictures: bool,
    pub delivered: bool,
    #[serde(skip)]
    pub space: Space,
    /// The moment or event as it was given.
    #[serde(skip)]
    pub judged: Option<Span<Wall>>,
}

pub(super) fn name(text: String) -> Result<Name> {
    Name::try_from(text).map_err(anyhow::Error::msg)
}

pub(super) fn entries(tables: &Connection) -> Result<Vec<Entry>> {
    let entry = |row: &rusqlite::Row| {
        let StoredClaim { created, claim, is_mark } = serde_json::from_str(&row.get::<_, String>(1)?)?;
        let space = serde_json::from_str(&row.get::<_, String>(2)?)?;
        Ok(Entry {
            id: name(row.get(0)?)?,
            created,
            judged: if is_mark { None } else { claim.judged(&row.get::<_, String>(5)?) },
            claim,
            space,
            pictures: row.get(3)?,
            delivered: row.get(4)?,
        })
    };
    let mut query = tables
        .prepare("SELECT id, claim, space, pictures, delivered, subject FROM samples ORDER BY rowid")?;
    query.query_and_then([], entry)?.collect()
}

fn remove(tables: &Connection, ids: &[Name]) -> Result<()> {
    let query = "DELETE FROM samples WHERE id IN (SELECT value FROM json_each(?))";
    Ok(tables.execute(query, [serde_json::to_string(ids)?]).map(drop)?)
}

pub struct SampleTable {
    pub(super) file: Arc<Database>,
    pub(super) most_bytes: u64,
}

impl SampleTable {
    /// The oldest first.
    pub fn list(&self) -> Result<Vec<Entry>> {
        self.file.read(entries)
    }

    pub fn entry(&self, id: &Name) -> Result<Option<Entry>> {
        Ok(self.list()?.into_iter().find(|entry| entry.id == *id))
    }

    /// The sample that says `claim` of `subject` already.
    pub fn repeated(&self, subject: &str, claim: &Claim) -> Result<Option<Name>> {
        self.file.read(|tables| {
            let said: Option<StoredClaim> =
                json(tables, "SELECT claim FROM samples WHERE subject = ?", [subject])?;
            let id = texts(tables, "SELECT id FROM samples WHERE subject = ?", [subject])?.pop();
            id.filter(|_| said.is_some_and(|said| said.claim == *claim)).map(name).transpose()
        })
    }

    /// It takes the place of the `replaced`, and of any sample of the same subject.
    pub fn add(&self, cut: NewSample, replaced: &[Name]) -> Result<()> {
        self.file.write(true, |tables| {
            remove(tables, replaced)?;
            self.insert(tables, cut)
        })
    }

    pub(super) fn insert(&self, tables: &Connection, cut: NewSample) -> Result<()> {
        let NewSample { claim, judged, sample, pictures } = cut;
        let (subject, is_mark) = (&claim.subject(judged), judged.is_none());
        let (payload, id) = (serde_json::to_string(&sample)?, sample.id.as_str());
        let bytes = i64::try_from(payload.len() + pictures.iter().map(Vec::len).sum::<usize>())?;
        tables.execute("DELETE FROM samples WHERE subject = ?", [subject])?;
        let totals = "SELECT count(*), coalesce(sum(bytes), 0) FROM samples";
        let (count, used): (i64, i64) = tables.query_row(totals, [], |row| row.try_into())?;
        // A model may fill only half of the room, so that an operator's verdict always has a place.
        let (share, part) = if claim.labelled_by == LabelledBy::Model { (2, "half of ") } else { (1, "") };
        ensure!(count < MOST_SAMPLES / share, Full(format!("the device has {count} samples")));
        ensure!(
            ((used + bytes) * share).unsigned_abs() <= self.most_bytes,
            Full(format!("the samples would pass {part}feedback.max_bytes"))
        );
        let claim = serde_json::to_string(&StoredClaim { created: sample.created, claim, is_mark })?;
        let space = serde_json::to_string(&sample.space)?;
        tables.execute(
            "INSERT INTO samples VALUES (?, ?, ?, ?, ?, FALSE, ?, ?)",
            (id, subject, claim, space, !pictures.is_empty(), bytes, payload),
        )?;
        for (row, jpeg) in (0_u32..).zip(pictures) {
            tables.execute("INSERT INTO pictures VALUES (?, ?, ?)", (id, row, jpeg))?;
        }
        Ok(())
    }

    /// Deletes all of them, or none if one is not there.
    pub fn delete(&self, ids: &[Name]) -> Result<()> {
        let known = self.list()?;
        for id in ids {
            ensure!(known.iter().any(|entry| entry.id == *id), "there is no sample {id}");
        }
        if !ids.is_empty() {
            self.file.write(true, |tables| remove(tables, ids))?;
        }
        self.file.scrub()
    }

    /// `None` if it has been deleted.
    pub fn get(&self, id: &Name) -> Result<Option<Sample>> {
        self.file.read(|tables| json(tables, "SELECT payload FROM samples WHERE id = ?", [id.as_str()]))
    }

    pub fn pictures(&self, id: &Name) -> Result<Vec<Vec<u8>>> {
        self.file.read(|tables| {
            let mut query = tables.prepare("SELECT jpeg FROM pictures WHERE sample = ? ORDER BY row")?;
            Ok(query.query_map([id.as_str()], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }
}
