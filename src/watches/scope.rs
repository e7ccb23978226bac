//! Where a watch's text says to look, and what of that text a watch cannot check.

use jiff::tz::TimeZone;

use super::{request, texts};
use crate::archive::Cameras;
use crate::config::Watch;
use crate::search::question::Places;
use crate::time;

pub struct Scope {
    /// With the cameras and zones that its text names.
    pub watch: Watch,
    pub unchecked: Vec<String>,
}

impl Scope {
    pub fn among(watch: &Watch, places: &Places, zone: &TimeZone) -> Self {
        let request = request(watch);
        let (mut watch, mut unchecked) = (watch.clone(), Vec::new());
        // A text that cannot be read is the watch's error.
        if let Ok(reading) = request.reading(Some(time::now()), zone) {
            let (description, Places { cameras, zones }, notes) = request.understand(&reading, places);
            watch.cameras = Some(cameras).filter(|named| !named.is_empty()).or(watch.cameras);
            watch.zones = Some(zones).filter(|named| !named.is_empty()).or(watch.zones);
            let asked = description.asked;
            let limits = [
                (
                    asked.needs_paths(),
                    "paths: a watch reads only how the picture looks, and not where a subject goes",
                ),
                (reading.how_many || asked.together.is_some(), "numbers: a watch does not count"),
                (asked.longer_than_s.is_some(), "lengths: a watch fires at once, however long it lasts"),
            ];
            let own = limits.into_iter().filter(|(is_asked, _)| *is_asked).map(|(_, why)| why.into());
            unchecked = notes.into_iter().chain(description.unchecked).chain(own).collect();
        }
        Self { watch, unchecked }
    }

    /// Among the cameras that record.
    pub fn live(watch: &Watch, cameras: &Cameras) -> Self {
        let chosen = texts(&watch.cameras);
        let among = cameras.keys().filter(|name| chosen.is_empty() || chosen.contains(&name.to_string()));
        let zones = among.flat_map(|name| cameras.zones_of(name)).cloned().collect();
        let places = Places { cameras: cameras.keys().cloned().collect(), zones };
        Self::among(watch, &places, &cameras.config.time_zone)
    }
}
