//! Keeps the holds in `holds.sqlite`.

use std::fs;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use anyhow::Result;
use rusqlite::Connection;

use super::HoldSet;
use crate::archive::catalog::Catalog;
use crate::files;
use crate::name::Name;
use crate::state::{Migration, StateFile, json};
use crate::sync::lock;

const MIGRATIONS: &[Migration] = &[
    Migration::Sql("CREATE TABLE holds (name TEXT UNIQUE NOT NULL, json TEXT NOT NULL)"),
    Migration::Import { from: "holds.json", import },
];

fn file(data_dir: &Path) -> StateFile {
    StateFile::new(data_dir.join("holds.sqlite"), MIGRATIONS)
}

fn import(tables: &Connection, path: &Path) -> Result<()> {
    replace(tables, &files::parse_format(&fs::read(path)?, 1)?)
}

fn replace(tables: &Connection, set: &HoldSet) -> Result<()> {
    tables.execute("DELETE FROM holds", [])?;
    for (name, hold) in &set.holds {
        tables.execute("INSERT INTO holds VALUES (?, ?)", (name.as_str(), serde_json::to_string(hold)?))?;
    }
    Ok(())
}

fn read(tables: &Connection) -> Result<HoldSet> {
    let holds = json(tables, "SELECT json_group_object(name, json(json)) FROM holds", [])?;
    Ok(HoldSet { holds: holds.unwrap_or_default() })
}

/// For a command that runs beside the daemon.
pub(super) fn stored(data_dir: &Path) -> Result<HoldSet> {
    file(data_dir).read(read)
}

pub fn check_holds(data_dir: &Path) -> Result<()> {
    stored(data_dir).map(drop)
}

/// For a command that runs beside the daemon: a hold on the ring in this folder, if there is one.
pub fn hold_on(data_dir: &Path, ring: &Path) -> Result<Option<Name>> {
    let key = ring.strip_prefix(data_dir).unwrap_or(ring);
    Ok(stored(data_dir)?.first(|hold| hold.segments.contains_key(key)).cloned())
}

/// How the holds in memory stand to their file.
#[derive(PartialEq)]
enum FileState {
    Unread,
    Unreadable(String),
    Saved,
    Unsaved,
}

pub struct Holds {
    file: StateFile,
    set: Mutex<HoldSet>,
    /// It has a lock of its own, so that the status does not wait for an erasure.
    state: Mutex<FileState>,
}

impl Holds {
    pub fn open(data_dir: &Path) -> Self {
        let file = file(data_dir);
        file.upgrade();
        Self { file, set: Mutex::default(), state: Mutex::new(FileState::Unread) }
    }

    pub fn fault(&self) -> Option<String> {
        match &*lock(&self.state) {
            FileState::Unreadable(why) => Some(why.clone()),
            _ => None,
        }
    }

    /// Each call tries the file again until it has been read.
    pub fn lock(&self) -> Result<MutexGuard<'_, HoldSet>> {
        let mut set = lock(&self.set);
        if matches!(*lock(&self.state), FileState::Unread | FileState::Unreadable(_)) {
            let outcome = self.file.read(read);
            *lock(&self.state) = match &outcome {
                Ok(_) => FileState::Saved,
                Err(error) => FileState::Unreadable(format!("{error:#}")),
            };
            *set = outcome?;
        }
        Ok(set)
    }

    /// Takes new footage into the holds that cover it, and tells the rings what is held.
    pub fn refresh(&self, set: &mut HoldSet, catalog: &Catalog) {
        let before = set.clone();
        set.gather(catalog);
        set.protect(catalog);
        let needs_saving = *set != before || *lock(&self.state) == FileState::Unsaved;
        // On a full disk the holds stand all the same, and the next call tries again.
        if needs_saving && self.save(set).is_err() {
            *lock(&self.state) = FileState::Unsaved;
        }
    }

    pub(super) fn save(&self, set: &HoldSet) -> Result<()> {
        self.file.write(|tables| replace(tables, set))?;
        *lock(&self.state) = FileState::Saved;
        Ok(())
    }
}
