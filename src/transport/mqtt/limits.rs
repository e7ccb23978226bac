//! What a broker says that it takes. It would hang up on anything more.

use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::ConnAck;

/// AWS IoT takes no more in one SUBSCRIBE, and MQTT gives it no way to say so.
pub const MOST_FILTERS: usize = 8;
/// More than a packet adds to its topic, payload and correlation data.
const HEADER_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub qos: QoS,
    pub retains: bool,
    most_bytes: usize,
}

impl Limits {
    pub const NONE: Self = Self { qos: QoS::AtLeastOnce, retains: true, most_bytes: usize::MAX };

    /// These, and those that the broker names.
    pub fn and(self, ack: &ConnAck) -> Self {
        let Some(named) = &ack.properties else { return self };
        Self {
            qos: if named.max_qos == Some(0) { QoS::AtMostOnce } else { self.qos },
            retains: self.retains && named.retain_available != Some(0),
            most_bytes: named.max_packet_size.map_or(self.most_bytes, |bytes| bytes as usize),
        }
    }

    pub fn without_retain(self) -> Self {
        Self { retains: false, ..self }
    }

    pub fn without_qos(self) -> Self {
        Self { qos: QoS::AtMostOnce, ..self }
    }

    /// `bytes` are those of the payload and any correlation data.
    pub fn check(&self, topic: &str, bytes: usize) -> Result<(), String> {
        match (topic.len() + bytes + HEADER_BYTES, self.most_bytes) {
            (bytes, most) if bytes > most => {
                Err(format!("the broker takes packets of at most {most} bytes, and {topic} needs {bytes}"))
            }
            _ => Ok(()),
        }
    }

    /// What a user loses by them, if anything.
    pub fn cost(&self) -> Option<String> {
        let costs = [
            (self.qos == QoS::AtMostOnce, "the broker has no QoS 1, so it may lose events and replies"),
            (
                !self.retains,
                "the broker keeps no retained messages, so states are repeated, and rollouts and refreshes cannot use it",
            ),
        ];
        let costs = Vec::from_iter(costs.into_iter().filter_map(|(holds, cost)| holds.then_some(cost)));
        (!costs.is_empty()).then(|| costs.join("; "))
    }
}
