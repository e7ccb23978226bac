//! The latest answers, so that a verdict can name one.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::store::{Store, json};
use crate::name::Name;

pub(super) const MOST_ANSWERS: u32 = 2000;

impl Store {
    pub fn remember(&self, id: &Name, answer: &impl Serialize) -> Result<()> {
        self.write(false, |tables| {
            tables.execute(
                "INSERT INTO answers VALUES (?, ?)",
                (id.as_str(), serde_json::to_string(answer)?),
            )?;
            tables.execute("DELETE FROM answers WHERE rowid <= last_insert_rowid() - ?", [MOST_ANSWERS])?;
            Ok(())
        })
    }

    pub fn recall<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        self.read(|tables| json(tables, "SELECT json FROM answers WHERE id = ?", [id]))
    }
}
