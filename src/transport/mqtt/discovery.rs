//! Home Assistant's MQTT discovery: one retained message for each entity.

use serde_json::{Value, json};

use super::topics::Topics;
use crate::config::Config;
use crate::name::Name;
use crate::watches::WatchState;

pub struct Discovery<'a> {
    config: &'a Config,
    topics: Topics,
    node: String,
}

impl<'a> Discovery<'a> {
    pub fn new(config: &'a Config) -> Self {
        let node = format!("{}-{}", config.mqtt.topic_prefix.replace('/', "-"), config.device);
        Self { config, topics: Topics::new(&config.mqtt.topic_prefix, &config.device), node }
    }

    pub fn topic(&self, platform: &str, object: &str) -> String {
        format!("{}/{platform}/{}/{object}/config", self.config.home_assistant.prefix, self.node)
    }

    fn entity(&self, platform: &str, object: &str, name: &str, mut entity: Value) -> (String, Value) {
        let version = env!("CARGO_PKG_VERSION");
        entity["name"] = name.into();
        entity["unique_id"] = format!("{}-{platform}-{object}", self.node).into();
        entity["availability_topic"] = self.topics.availability().into();
        entity["device"] = json!({ "identifiers": [self.node], "name": self.config.device, "model": "momentd", "sw_version": version });
        entity["origin"] = json!({ "name": "momentd", "sw_version": version });
        (self.topic(platform, object), entity)
    }

    /// Only names go into the templates, and no name has a quote or a brace.
    pub fn entities(&self, cameras: &[Name], watches: &[WatchState]) -> Vec<(String, Value)> {
        let reading = |topic: &str, expression: &str, more: &[(&str, &str)]| {
            let mut entity =
                json!({ "state_topic": topic, "value_template": format!("{{{{ {expression} }}}}") });
            more.iter().for_each(|(key, value)| entity[*key] = (*value).into());
            entity
        };
        let (mut entities, status) = (Vec::new(), self.topics.status());
        for camera in cameras {
            let (object, state) =
                (format!("camera-{camera}"), format!("value_json.cameras['{camera}'].state"));
            let (failing, paused) = (
                format!("'ON' if {state} in ['stalled', 'error'] else 'OFF'"),
                format!("'ON' if {state} == 'paused' else 'OFF'"),
            );
            let command = self.topics.own(&format!("camera/{camera}/set"));
            let switch = [
                ("command_topic", command.as_str()),
                ("payload_on", r#"{"paused": true}"#),
                ("payload_off", r#"{"paused": false}"#),
                ("state_on", "ON"),
                ("state_off", "OFF"),
            ];
            entities.extend([
                self.entity(
                    "sensor",
                    &object,
                    &format!("{camera} camera"),
                    reading(&status, &state, &[("entity_category", "diagnostic")]),
                ),
                self.entity(
                    "binary_sensor",
                    &object,
                    &format!("{camera} problem"),
                    reading(&status, &failing, &[("device_class", "problem")]),
                ),
                self.entity(
                    "switch",
                    &object,
                    &format!("{camera} paused"),
                    reading(&status, &paused, &switch),
                ),
            ]);
        }
        for watch in watches.iter().map(|state| state.name.as_str()) {
            let (object, state) = (format!("watch-{watch}"), self.topics.watch(watch, "state"));
            // To Home Assistant, None is unknown.
            let seen = "'ON' if value_json.active else 'None' if value_json.state == 'blind' else 'OFF'";
            let picture =
                json!({ "image_topic": self.topics.watch(watch, "picture"), "content_type": "image/jpeg" });
            entities.extend([
                self.entity(
                    "binary_sensor",
                    &object,
                    watch,
                    reading(&state, seen, &[("device_class", "occupancy")]),
                ),
                self.entity(
                    "sensor",
                    &object,
                    &format!("{watch} watch"),
                    reading(&state, "value_json.state", &[("entity_category", "diagnostic")]),
                ),
                self.entity("image", &object, &format!("{watch} picture"), picture),
            ]);
        }
        entities
    }
}
