//! The operation that lists the cameras, with how each is set up.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CameraSetup, secrets};
use crate::api::{Call, Lane, Operation, Problem};
use crate::archive::{Catalog, Place};
use crate::config::{Camera, CameraSettings, Config, Source, Zones};
use crate::name::Name;
use crate::time::{Mapping, Nanos, SECOND, Span};
use crate::words::words;

/// How far before a segment's end its latest picture is sought.
const LOOK_BACK: Nanos = 60 * SECOND;

words! {
    /// Where a camera is set up.
    #[schemars(rename = "CameraOrigin")]
    Origin {
        /// In the settings file, so only its zones can be added to.
        Config = "config",
        /// It was added in the console or over HTTP.
        Api = "api",
        /// Nowhere: it was imported or has been removed, and only its footage is there.
        Footage = "footage"
    }
}

/// List the cameras, with their settings and zones.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListCameras {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CameraList {
    cameras: Vec<ListedCamera>,
}

/// How a camera is set up. The status says how it is doing.
#[derive(Serialize, Deserialize, JsonSchema)]
struct ListedCamera {
    name: Name,
    origin: Origin,
    /// Its source without a path or a login, or `file` or `pipeline`. A camera that has only imports has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    /// Those that were saved for it. With the origin `config`, the file has taken their place.
    #[serde(skip_serializing_if = "Option::is_none")]
    settings: Option<CameraSettings>,
    /// Whether those settings have a password.
    has_password: bool,
    /// Those that can be changed here.
    #[schemars(with = "BTreeMap<Name, [f64; 4]>")]
    zones: Zones,
    /// Those that the settings file gives it.
    #[schemars(with = "BTreeMap<Name, [f64; 4]>")]
    config_zones: Zones,
    /// A signed link to its latest stored picture.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(url)]
    picture_url: Option<String>,
    /// Why it, or one of its zones, does not apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

fn address(camera: &Camera) -> Option<String> {
    match &camera.source {
        Source::File { .. } => Some("file".into()),
        Source::Pipeline(_) => Some("pipeline".into()),
        source => crate::ingest::address(source),
    }
}

impl CameraSetup {
    /// Where a camera's latest stored picture is.
    pub(super) fn latest_picture(
        &self,
        catalog: &Catalog,
        camera: &Name,
        mapping: &Mapping,
    ) -> Option<Place> {
        let rings = catalog.rings.iter().filter(|listed| listed.camera == *camera && listed.zone.is_none());
        let ends = rings.filter_map(|listed| {
            let segment = listed.ring.segments().into_iter().rfind(|segment| segment.has_pictures())?;
            Some(segment.span()?.placed(listed.zero(&segment, mapping)).end)
        });
        let end = ends.max()?;
        let recent = Place { camera: camera.clone(), zone: None, span: Span { start: end - LOOK_BACK, end } };
        let (span, _) = self.archive.pictures(&recent, mapping).ok()?.pop()?;
        Some(Place { span, ..recent })
    }

    fn listed(&self, config: &Config, name: &Name, picture: Option<Place>) -> ListedCamera {
        let origins = &config.origins;
        let (in_file, stored) = (origins.in_file.get(name), origins.added.cameras.get(name));
        let config_zones = in_file.map(|camera| camera.zones.clone()).unwrap_or_default();
        let (origin, zones) = match (in_file, stored) {
            (Some(_), _) => (Origin::Config, origins.added.zones.get(name)),
            (None, Some(stored)) => (Origin::Api, stored.zones.as_ref()),
            (None, None) => (Origin::Footage, None),
        };
        let mut zones = zones.cloned().unwrap_or_default();
        zones.retain(|zone, _| !config_zones.contains_key(zone));
        ListedCamera {
            name: name.clone(),
            origin,
            address: config.cameras.get(name).and_then(address),
            settings: stored.map(secrets::masked),
            has_password: stored
                .and_then(|stored| stored.password.as_ref())
                .is_some_and(|text| !text.is_empty()),
            zones,
            config_zones,
            picture_url: picture.and_then(|place| self.evidence.urls(place, None, 0).thumbnail_url),
            error: origins.left_out.get(name).cloned(),
        }
    }
}

impl Operation for ListCameras {
    type Owner = CameraSetup;
    type Reply = CameraList;
    const TOPIC: &str = "cameras";
    const LANE: Lane = Lane::Quick;
    const LISTS: bool = true;
    const OVER_MQTT: bool = false;

    fn serve(&self, setup: &CameraSetup, _: &Call) -> Result<CameraList, Problem> {
        let (config, mapping) = (setup.archive.config(), setup.archive.mapping());
        let catalog = setup.archive.catalog(&mapping);
        let mut names = BTreeSet::from_iter(catalog.views().into_keys());
        names.extend(config.origins.added.cameras.keys().cloned());
        let listed = |name| setup.listed(&config, name, setup.latest_picture(&catalog, name, &mapping));
        Ok(CameraList { cameras: names.iter().map(listed).collect() })
    }
}
