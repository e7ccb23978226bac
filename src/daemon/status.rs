//! The payload of the `status` topic.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Daemon;
use super::problems::{Fault, faults};
use crate::api::Stamp;
use crate::archive::{CameraStatus, DaysKept};
use crate::config::Provider;
use crate::inference::Placement;
use crate::name::Name;
use crate::sync::lock;

const PROTOCOL: u32 = 1;

#[derive(Serialize)]
pub struct DeviceStatus {
    protocol: u32,
    pub version: &'static str,
    updated_at: Stamp,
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

impl DeviceStatus {
    pub fn of(daemon: &Daemon) -> Self {
        let (engine, vision) = (daemon.bundles.models.engine.get(), daemon.bundles.models.vision.get());
        let (mapping, layout) = (daemon.archive.mapping(), daemon.archive.cameras.layout.get());
        let expiry = daemon.upkeep.report.get();
        Self {
            stored: expiry.days.clone(),
            problems: faults(daemon, &expiry),
            protocol: PROTOCOL,
            version: env!("CARGO_PKG_VERSION"),
            updated_at: mapping.now().into(),
            clock_synced: mapping.synced(),
            device: layout.config.device.clone(),
            time_zone: layout.config.time_zone.iana_name().map(Into::into),
            config_error: lock(&daemon.config_error).clone(),
            model: engine.base.name.clone(),
            adapter: engine.adapter.as_ref().map(|adapter| adapter.name.clone()),
            provider: vision.placement().chosen.provider,
            inference: [("vision", vision.placement()), ("text", engine.text.placement())].into(),
            cameras: layout
                .cameras
                .iter()
                .map(|(name, camera)| (name.clone(), camera.status.get()))
                .collect(),
        }
    }
}
