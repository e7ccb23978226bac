//! The operations that save and remove a camera, and set its zones.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{CameraSetup, secrets};
use crate::api::{Body, Call, Code, Lane, Operation, Problem};
use crate::archive::{check_known, paused_cameras};
use crate::config::{CameraSettings, Zones};
use crate::name::Name;

fn in_the_file(name: &Name) -> Problem {
    Problem::invalid(format!("the camera {name} is in the settings file, which wins: change it there"))
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CameraChanged {
    camera: Name,
}

/// Add a camera, or replace the settings of one that was added. It starts at once, and is kept in `data_dir`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SaveCamera {
    settings: CameraSettings,
    /// With true, the name must be free. With false, the camera must be there already.
    new: Option<bool>,
}

impl Operation for SaveCamera {
    type Owner = CameraSetup;
    type Reply = CameraSaved;
    const TOPIC: &str = "camera/+/save";
    const LANE: Lane = Lane::Quick;
    const OVER_MQTT: bool = false;

    fn read(body: Body) -> Result<Self, Problem> {
        secrets::read(body)
    }

    fn serve(&self, setup: &CameraSetup, call: &Call) -> Result<CameraSaved, Problem> {
        let name = call.name()?;
        let (mut address, mut changed) = (None, Vec::new());
        setup.change(&name, |config, added| {
            if config.origins.in_file.contains_key(&name) {
                return Err(in_the_file(&name));
            }
            // A question ignores letter case, and could not tell the two apart.
            let mut names = config.cameras.keys().chain(added.cameras.keys());
            let is_taken = |other: &&Name| {
                other.as_str().eq_ignore_ascii_case(name.as_str())
                    && (**other != name || self.new == Some(true))
            };
            if let Some(other) = names.find(is_taken) {
                return Err(Problem::invalid(format!("there is a camera named {other} already")));
            }
            if self.new == Some(false) {
                check_known(&[name.to_string()], added.cameras.keys(), Code::UnknownCamera)?;
            }
            let settings = secrets::completed(&self.settings, added.cameras.get(&name))?;
            address = crate::ingest::address(&settings.camera().map_err(Problem::invalid)?.source);
            let [new, old] = [json!(settings), json!(added.cameras.insert(name.clone(), settings))];
            let keys = BTreeSet::from_iter(
                [&new, &old].into_iter().filter_map(Value::as_object).flat_map(Map::keys),
            );
            changed.extend(keys.into_iter().filter(|key| new[key] != old[key]).cloned());
            Ok(())
        })?;
        tracing::info!(camera = %name, "saved");
        Ok(CameraSaved { camera: name, address, changed })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CameraSaved {
    camera: Name,
    /// Its source, without a path or a login.
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    /// The keys of its settings that are new, different or gone.
    changed: Vec<String>,
}

/// Remove a camera that was added. Its footage can be searched until it expires.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveCamera {}

impl Operation for RemoveCamera {
    type Owner = CameraSetup;
    type Reply = CameraChanged;
    const TOPIC: &str = "camera/+/remove";
    const LANE: Lane = Lane::Quick;
    const OVER_MQTT: bool = false;

    fn serve(&self, setup: &CameraSetup, call: &Call) -> Result<CameraChanged, Problem> {
        let name = call.name()?;
        setup.change(&name, |config, added| {
            if config.origins.in_file.contains_key(&name) && !added.cameras.contains_key(&name) {
                return Err(in_the_file(&name));
            }
            check_known(&[name.to_string()], added.cameras.keys(), Code::UnknownCamera)?;
            added.cameras.remove(&name);
            Ok(())
        })?;
        tracing::info!(camera = %name, "removed");
        // Or a camera that is added under this name would not start.
        let config = setup.archive.config();
        if !config.cameras.contains_key(&name)
            && paused_cameras(&config.data_dir).is_ok_and(|paused| paused.contains(&name))
        {
            setup.archive.set_paused(&name, false)?;
        }
        Ok(CameraChanged { camera: name })
    }
}

/// Replace a camera's zones. On a camera of the settings file, they are added to the file's own. A camera that is
/// known only from its footage becomes one that has only imports.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetZones {
    /// By name, each as `[left, top, right, bottom]` from 0 to 1.
    #[schemars(with = "BTreeMap<Name, [f64; 4]>")]
    zones: Zones,
}

impl Operation for SetZones {
    type Owner = CameraSetup;
    type Reply = CameraChanged;
    const TOPIC: &str = "camera/+/zones";
    const LANE: Lane = Lane::Quick;
    const OVER_MQTT: bool = false;

    fn serve(&self, setup: &CameraSetup, call: &Call) -> Result<CameraChanged, Problem> {
        let (name, views) = (call.name()?, setup.archive.catalog(&setup.archive.mapping()).views());
        setup.change(&name, |config, added| {
            check_known(&[name.to_string()], views.keys().chain(added.cameras.keys()), Code::UnknownCamera)?;
            let Some(in_file) = config.origins.in_file.get(&name) else {
                added.cameras.entry(name.clone()).or_default().zones = Some(self.zones.clone());
                return Ok(());
            };
            if let Some(zone) = self.zones.keys().find(|zone| in_file.zones.contains_key(zone)) {
                let message = format!("the zone {zone} is in the settings file, which wins: change it there");
                return Err(Problem::invalid(message));
            }
            added.zones.insert(name.clone(), self.zones.clone());
            Ok(())
        })?;
        Ok(CameraChanged { camera: name })
    }
}
