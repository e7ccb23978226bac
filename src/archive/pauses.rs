//! Which cameras are paused, so that they stay so after a restart.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use rusqlite::Connection;

use crate::name::Name;
use crate::state::{Migration, StateFile, texts};
use crate::sync::lock;

const MIGRATIONS: &[Migration] = &[
    Migration::Sql("CREATE TABLE paused (camera TEXT PRIMARY KEY NOT NULL) WITHOUT ROWID"),
    Migration::Import { from: "paused", import },
];
const PAUSE: &str = "INSERT OR IGNORE INTO paused VALUES (?)";
const RESUME: &str = "DELETE FROM paused WHERE camera = ?";

/// The folder has an empty file for each paused camera.
fn import(tables: &Connection, folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        if let Ok(camera) = entry?.file_name().to_string_lossy().parse::<Name>() {
            tables.execute(PAUSE, [camera.as_str()])?;
        }
    }
    Ok(())
}

fn file(data_dir: &Path) -> StateFile {
    StateFile::new(data_dir.join("pauses.sqlite"), MIGRATIONS)
}

/// A command may ask while the daemon runs.
pub fn paused_cameras(data_dir: &Path) -> Result<BTreeSet<Name>> {
    file(data_dir).read(|tables| {
        let names = texts(tables, "SELECT camera FROM paused", [])?;
        names.iter().map(|name| name.parse().map_err(anyhow::Error::msg)).collect()
    })
}

pub struct Pauses {
    file: StateFile,
    /// Or why the file could not be read at the start.
    paused: Mutex<Result<BTreeSet<Name>, String>>,
}

impl Pauses {
    pub fn open(data_dir: &Path) -> Self {
        let file = file(data_dir);
        file.upgrade();
        Self { file, paused: Mutex::new(paused_cameras(data_dir).map_err(|error| format!("{error:#}"))) }
    }

    /// If it is not known which cameras must not record, none does until it is resumed.
    pub fn contains(&self, camera: &Name) -> bool {
        lock(&self.paused).as_ref().map_or(true, |paused| paused.contains(camera))
    }

    pub fn fault(&self) -> Option<String> {
        lock(&self.paused).as_ref().err().cloned()
    }

    pub fn set(&self, camera: &Name, is_paused: bool) -> Result<()> {
        let mut paused = lock(&self.paused);
        match &mut *paused {
            Ok(paused) if is_paused => _ = paused.insert(camera.clone()),
            Ok(paused) => _ = paused.remove(camera),
            Err(_) => {}
        }
        let change = if is_paused { PAUSE } else { RESUME };
        self.file.write(|tables| Ok(tables.execute(change, [camera.as_str()])?)).map(drop)
    }
}
