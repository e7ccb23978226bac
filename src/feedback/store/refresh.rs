//! When to ask the workstation for a refresh, and what has been sent to it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rusqlite::Connection;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::samples::{Entry, entries};
use crate::config::Refresh;
use crate::inference::{Identity, Space};
use crate::name::Name;
use crate::state::{Database, json, texts};
use crate::time::{Time, Wall};
use crate::words::words;

const FORMAT: u32 = 1;

words! {
    #[schemars(rename = "RefreshReason")]
    Reason { Samples = "samples", Schedule = "schedule", NewBase = "new_base", Manual = "manual" }
}

/// The latest request. Before the first, it only notes the base.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Asked {
    pub id: Option<Name>,
    pub reason: Option<Reason>,
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    requested_at: Option<Timestamp>,
    #[schemars(with = "Identity")]
    base: Option<Identity>,
    #[schemars(with = "Space")]
    space: Option<Space>,
    /// The ids to train on.
    pub samples: BTreeSet<Name>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct State {
    asked: Asked,
    /// `momentd samples refresh` has been run since.
    wished: bool,
}

/// What a device asks of its workstation.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct RefreshRequest {
    #[schemars(extend("const" = FORMAT))]
    format: u32,
    #[serde(flatten)]
    pub asked: Asked,
    /// All the samples on the device.
    pub kept: BTreeSet<Name>,
    /// Those that are yet to reach the workstation, and that it can use. The oldest come first.
    #[serde(skip)]
    pub undelivered: Vec<Name>,
}

fn state(tables: &Connection) -> Result<State> {
    Ok(json(tables, "SELECT json FROM refresh", [])?.unwrap_or_default())
}

fn save(tables: &Connection, state: &State) -> Result<()> {
    tables.execute("INSERT OR REPLACE INTO refresh VALUES (1, ?)", [serde_json::to_string(state)?])?;
    Ok(())
}

impl State {
    fn next(
        self,
        all: &[Entry],
        settings: &Refresh,
        base: &Identity,
        space: &Space,
        now: Time<Wall>,
    ) -> Self {
        let Self { asked, wished } = &self;
        let usable = || all.iter().filter(|entry| entry.space == *space);
        let samples: BTreeSet<Name> = usable().map(|entry| entry.id.clone()).collect();
        let changes = samples.symmetric_difference(&asked.samples).count();
        let since = asked.requested_at.or(usable().map(|entry| entry.created).min());
        // Either way round, so that a clock which was once far ahead cannot put it off.
        let waited = since.map_or(0, |since| (now - Time::from_timestamp(since)).saturating_abs());
        let recoding = all.iter().any(|entry| entry.space != *space && entry.pictures);
        let reasons = [
            (Reason::Manual, *wished),
            (Reason::NewBase, !recoding && asked.base.as_ref().is_some_and(|old| old != base)),
            (Reason::Samples, !recoding && (1..=changes).contains(&(settings.after_samples as usize))),
            (Reason::Schedule, !recoding && changes > 0 && (1..=waited).contains(&settings.every.0)),
        ];
        let (base, space) = (Some(base.clone()), Some(space.clone()));
        match reasons.into_iter().find(|(_, due)| *due && !samples.is_empty()) {
            Some((reason, _)) => {
                let (id, reason, requested_at) = (Some(Name::unique()), Some(reason), Some(now.timestamp()));
                Self { asked: Asked { id, reason, requested_at, base, space, samples }, wished: false }
            }
            // With nothing to train on, a request for another base is of no use.
            None if !recoding && samples.is_empty() && asked.base != base => {
                Self { asked: Asked { base, space, ..Asked::default() }, wished: false }
            }
            None if asked.base.is_none() => Self { asked: Asked { base, space, ..self.asked }, ..self },
            None => self,
        }
    }
}

pub struct RefreshTable {
    pub(super) file: Arc<Database>,
}

impl RefreshTable {
    /// What the workstation should be told now. It makes a new request if one is due.
    pub fn request(
        &self,
        settings: &Refresh,
        base: &Identity,
        space: &Space,
        now: Time<Wall>,
    ) -> Result<RefreshRequest> {
        let (all, State { mut asked, .. }) = self.file.write(true, |tables| {
            let (all, before) = (entries(tables)?, state(tables)?);
            let after = before.clone().next(&all, settings, base, space, now);
            if after != before {
                save(tables, &after)?;
            }
            Ok((all, after))
        })?;
        let kept: BTreeSet<Name> = all.iter().map(|entry| entry.id.clone()).collect();
        asked.samples.retain(|id| kept.contains(id));
        let undelivered = all.iter().filter(|entry| !entry.delivered && entry.space == *space);
        let undelivered = undelivered.map(|entry| entry.id.clone()).collect();
        Ok(RefreshRequest { format: FORMAT, asked, kept, undelivered })
    }

    pub fn ask_now(&self) -> Result<()> {
        let samples = self.file.read(entries)?;
        ensure!(!samples.is_empty(), "there are no samples to learn from: see `momentd feedback`");
        self.file.write(true, |tables| save(tables, &State { wished: true, ..state(tables)? }))
    }

    /// The workstation has these, and no others.
    pub fn note_delivered(&self, ids: &[Name]) -> Result<()> {
        let had = "(id IN (SELECT value FROM json_each(?1)))";
        let update = format!("UPDATE samples SET delivered = {had} WHERE delivered != {had}");
        self.file.execute(false, &update, [serde_json::to_string(ids)?])
    }

    /// The topics that may retain something of the device's, which must be cleared one day.
    pub fn posted(&self) -> Result<Vec<String>> {
        self.file.read(|tables| texts(tables, "SELECT topic FROM posted ORDER BY rowid DESC", []))
    }

    pub fn note_posted(&self, topics: &[String], posted: bool) -> Result<()> {
        let change = match posted {
            true => "INSERT OR IGNORE INTO posted SELECT value FROM json_each(?)",
            false => "DELETE FROM posted WHERE topic IN (SELECT value FROM json_each(?))",
        };
        self.file.execute(posted, change, [serde_json::to_string(topics)?])
    }
}
