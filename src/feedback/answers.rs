//! The latest answers, so that a verdict can name one. They are also the log of what was asked.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::store::Store;
use crate::name::Name;
use crate::state::database::{json, texts};
use crate::time::{Time, Wall};

pub const MOST_ANSWERS: u32 = 2000;

impl Store {
    pub fn remember(
        &self,
        id: &Name,
        asked: Time<Wall>,
        question: &Value,
        answer: &impl Serialize,
    ) -> Result<()> {
        self.file.write(false, |tables| {
            let row = (id.as_str(), asked.nanos(), question.to_string(), serde_json::to_string(answer)?);
            tables.execute("INSERT INTO answers VALUES (?, ?, ?, ?)", row)?;
            tables.execute("DELETE FROM answers WHERE rowid <= last_insert_rowid() - ?", [MOST_ANSWERS])?;
            Ok(())
        })
    }

    pub fn recall<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        self.file.read(|tables| json(tables, "SELECT json FROM answers WHERE id = ?", [id]))
    }

    /// The newest first.
    pub fn questions(&self, limit: u32) -> Result<Vec<Value>> {
        let rows = self.file.read(|tables| {
            texts(tables, "SELECT question FROM answers ORDER BY rowid DESC LIMIT ?", [limit])
        })?;
        Ok(rows.iter().map(|row| serde_json::from_str(row)).collect::<Result<_, _>>()?)
    }

    pub fn forget_answers(&self, before: Time<Wall>) -> Result<()> {
        let delete = "DELETE FROM answers WHERE asked_ns < ?";
        let count = self.file.read(|tables| Ok(tables.execute(delete, [before.nanos()])?))?;
        if count > 0 { self.file.scrub() } else { Ok(()) }
    }

    /// Stores each answer again for which `change` says that it has changed it.
    pub fn revise_answers<T: Serialize + DeserializeOwned>(
        &self,
        change: impl Fn(&mut T) -> bool,
    ) -> Result<()> {
        self.file.write(true, |tables| {
            for id in texts(tables, "SELECT id FROM answers", [])? {
                let mut answer: Option<T> = json(tables, "SELECT json FROM answers WHERE id = ?", [&id])?;
                if answer.as_mut().is_some_and(&change) {
                    tables.execute(
                        "UPDATE answers SET json = ? WHERE id = ?",
                        (serde_json::to_string(&answer)?, id),
                    )?;
                }
            }
            Ok(())
        })?;
        self.file.scrub()
    }
}
