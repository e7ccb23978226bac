//! The cameras and zones that were added over the API. They are kept in `data_dir`, and the settings file wins.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Camera, CameraSettings, Config, Crop, MOST_ZONES};
use crate::name::Name;
use crate::state::{Migration, StateFile};

const MIGRATIONS: &[Migration] = &[Migration::Sql(
    "CREATE TABLE cameras (name TEXT PRIMARY KEY NOT NULL, json TEXT NOT NULL) WITHOUT ROWID;
     CREATE TABLE zones (name TEXT PRIMARY KEY NOT NULL, json TEXT NOT NULL) WITHOUT ROWID;",
)];

pub type Zones = BTreeMap<Name, Crop>;

/// All that `cameras.sqlite` holds.
#[derive(Clone, Debug, Default)]
pub struct Added {
    pub cameras: BTreeMap<Name, CameraSettings>,
    /// Those that were drawn on the settings file's cameras.
    pub zones: BTreeMap<Name, Zones>,
}

/// What a device's cameras were merged from.
#[derive(Clone, Debug, Default)]
pub struct Origins {
    pub in_file: BTreeMap<Name, Camera>,
    pub added: Added,
    /// Why `cameras.sqlite` could not be read.
    pub fault: Option<String>,
    /// By camera, why it or one of its zones does not apply.
    pub left_out: BTreeMap<Name, String>,
}

impl Origins {
    /// Whether some of what was added does not apply.
    pub fn is_partial(&self) -> bool {
        self.fault.is_some() || !self.left_out.is_empty()
    }
}

fn file(data_dir: &Path) -> StateFile {
    StateFile::new(data_dir.join("cameras.sqlite"), MIGRATIONS)
}

fn read_table<T: DeserializeOwned>(tables: &Connection, table: &str) -> Result<BTreeMap<Name, T>> {
    let mut query = tables.prepare(&format!("SELECT name, json FROM {table}"))?;
    let rows = query.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?)))?;
    rows.map(|row| {
        let (name, json) = row?;
        // The parser's message may quote a password.
        let entry = name.parse().ok().zip(serde_json::from_str(&json).ok());
        entry.ok_or(anyhow::anyhow!("it is damaged (an entry of its {table} cannot be read)"))
    })
    .collect()
}

fn write_table(tables: &Connection, table: &str, rows: &BTreeMap<Name, impl Serialize>) -> Result<()> {
    tables.execute(&format!("DELETE FROM {table}"), [])?;
    for (name, entry) in rows {
        let row = [name.as_str(), &serde_json::to_string(entry)?];
        tables.execute(&format!("INSERT INTO {table} VALUES (?, ?)"), row)?;
    }
    Ok(())
}

impl Added {
    /// A command may read them while the daemon runs.
    pub fn read(data_dir: &Path) -> Result<Self> {
        file(data_dir).read(|tables| {
            Ok(Self { cameras: read_table(tables, "cameras")?, zones: read_table(tables, "zones")? })
        })
    }

    pub fn write(&self, data_dir: &Path) -> Result<()> {
        file(data_dir).write(|tables| {
            write_table(tables, "cameras", &self.cameras)?;
            write_table(tables, "zones", &self.zones)
        })
    }
}

impl Config {
    /// Takes in what `data_dir` holds now. If that cannot be read, `otherwise` stands in for it.
    pub fn with_stored(&self, otherwise: &Added) -> Self {
        let stored = Added::read(&self.data_dir);
        let fault = stored.as_ref().err().map(|error| format!("{error:#}"));
        let mut config = self.with_added(stored.unwrap_or_else(|_| otherwise.clone()));
        config.origins.fault = fault;
        config
    }

    /// The file's cameras, with as much of `added` as fits beside them.
    pub fn with_added(&self, added: Added) -> Self {
        let in_file = self.origins.in_file.clone();
        let mut config = Self { cameras: in_file.clone(), ..self.clone() };
        let mut left_out = BTreeMap::new();
        for (name, drawn) in &added.zones {
            let Some(Camera { zones, .. }) = config.cameras.get_mut(name) else { continue };
            for (zone, crop) in drawn {
                if zones.len() < MOST_ZONES || zones.contains_key(zone) {
                    zones.entry(zone.clone()).or_insert(*crop);
                } else {
                    let why = format!("its zone {zone} does not fit, as a camera has at most {MOST_ZONES}");
                    left_out.insert(name.clone(), why);
                }
            }
        }
        for (name, settings) in added.cameras.iter().filter(|(name, _)| !in_file.contains_key(name)) {
            let taken = settings.camera().and_then(|camera| {
                config.cameras.insert(name.clone(), camera);
                config.check().map_err(|error| error.to_string())
            });
            if let Err(why) = taken {
                config.cameras.remove(name);
                left_out.insert(name.clone(), why);
            }
        }
        config.origins = Origins { in_file, added, fault: None, left_out };
        config
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn name(text: &str) -> Name {
        text.parse().unwrap()
    }

    #[test]
    fn the_file_wins_and_nothing_that_was_added_can_stop_its_cameras() {
        let folder = tempfile::tempdir().unwrap();
        let settings = folder.path().join("momentd.toml");
        let toml = "data_dir = '.'\nretention.max_bytes = '2MB'\n\
                    [cameras.gate]\nsource = 'csi://0'\nzones = { door = [0, 0, 0.5, 0.5] }";
        std::fs::write(&settings, toml).unwrap();
        let cameras = json!({
            "gate": { "source": "csi://1" },
            "local": { "source": "/etc/passwd" },
            "yard": { "source": "csi://2" },
            "zoo": { "source": "csi://3" },
        });
        let zones = json!({ "gate": { "door": [0, 0, 1, 1], "path": [0, 0, 1, 1] }, "gone": {} });
        let added = Added {
            cameras: serde_json::from_value(cameras).unwrap(),
            zones: serde_json::from_value(zones).unwrap(),
        };
        added.write(folder.path()).unwrap();

        let config = Config::load(Some(&settings)).unwrap();
        assert_eq!(Vec::from_iter(config.cameras.keys()), [&name("gate"), &name("yard")]);
        let gate = &config.cameras[&name("gate")];
        assert_eq!(gate.source, crate::config::Source::Csi { sensor: 0 });
        assert_eq!(json!(gate.zones), json!({ "door": [0.0, 0.0, 0.5, 0.5], "path": [0.0, 0.0, 1.0, 1.0] }));
        assert!(config.origins.left_out[&name("local")].contains("only the settings file"));
        assert!(config.origins.left_out[&name("zoo")].contains("1MB for each camera"));

        std::fs::write(folder.path().join("cameras.sqlite"), [7; 4096]).unwrap();
        let damaged = Config::load(Some(&settings)).unwrap();
        assert_eq!(Vec::from_iter(damaged.cameras.keys()), [&name("gate")]);
        assert!(damaged.origins.fault.as_ref().unwrap().contains("cameras.sqlite"));
        assert_eq!(damaged.with_stored(&added).cameras, config.cameras);
    }
}
