//! The payload of the `status` topic.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Daemon;
use super::problems::Fault;
use crate::api::in_milliseconds;
use crate::archive::status::CameraStatus;
use crate::archive::upkeep::DaysKept;
use crate::config::Provider;
use crate::inference::Placement;
use crate::name::Name;
use crate::sync::lock;

const PROTOCOL: u32 = 1;

#[derive(Serialize)]
pub struct DeviceStatus {
    protocol: u32,
    pub version: &'static str,
    #[serde(serialize_with = "in_milliseconds")]
    updated_at: jiff::Timestamp,
    clock_synced: bool,
    pub device: Name,
    time_zone: Option<String>,
    pub config_error: Option<String>,
    pub model: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adapter: Option<Name>,
    pub provider: Provider,
    pub inference: BTreeMap<&'static str, Placement>,
    pub cameras: BTreeMap<Name, CameraStatus>,
    pub stored: BTreeMap<Name, DaysKept>,
    pub problems: Vec<Fault>,
}

impl Daemon {
    pub fn status(&self) -> DeviceStatus {
        let (mapping, engine, vision) =
            (self.device.clock_log.mapping(), self.device.models.engine.get(), self.vision());
        let keeper = self.keeper.get();
        DeviceStatus {
            stored: keeper.days.clone(),
            problems: self.faults(&keeper),
            protocol: PROTOCOL,
            version: env!("CARGO_PKG_VERSION"),
            updated_at: mapping.now().timestamp(),
            clock_synced: mapping.synced(),
            device: engine.device.clone(),
            time_zone: engine.time_zone.iana_name().map(Into::into),
            config_error: lock(&self.config_error).clone(),
            model: engine.base.name.clone(),
            adapter: engine.adapter.as_ref().map(|adapter| adapter.name.clone()),
            provider: vision.placement().chosen.provider,
            inference: [("vision", vision.placement()), ("text", engine.text.placement())].into(),
            cameras: self
                .device
                .cameras
                .layout
                .get()
                .cameras
                .iter()
                .map(|(name, camera)| (name.clone(), camera.status.get()))
                .collect(),
        }
    }
}
