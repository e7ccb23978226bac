//! The topic names of one device.

use crate::api::{Code, Problem};
use crate::digest::Digest;
use crate::inference::Slot;
use crate::name::{Name, excerpt};

#[derive(Clone)]
pub struct Topics {
    prefix: String,
    device: String,
}

impl Topics {
    pub fn new(prefix: &str, device: &Name) -> Self {
        Self { prefix: prefix.into(), device: device.to_string() }
    }

    /// The topics of every device at once, to subscribe to.
    pub fn of_any_device(prefix: &str) -> Self {
        Self { prefix: prefix.into(), device: "+".into() }
    }

    /// The device that a topic belongs to.
    pub fn device_in(&self, topic: &str) -> Option<Name> {
        topic.strip_prefix(&self.prefix)?.split('/').nth(1)?.parse().ok()
    }

    /// What follows the device's name, or `all`.
    pub fn leaf_of<'a>(&self, topic: &'a str) -> &'a str {
        topic.strip_prefix(&self.prefix).and_then(|rest| rest.splitn(3, '/').nth(2)).unwrap_or_default()
    }

    pub fn own(&self, leaf: &str) -> String {
        format!("{}/{}/{leaf}", self.prefix, self.device)
    }

    pub fn query(&self) -> String {
        self.own("query")
    }

    pub fn fleet_query(&self) -> String {
        format!("{}/all/query", self.prefix)
    }

    pub fn answer(&self, id: &Name) -> String {
        self.own(&format!("answer/{id}"))
    }

    pub fn progress(&self, id: &Name) -> String {
        self.own(&format!("progress/{id}"))
    }

    pub fn status(&self) -> String {
        self.own("status")
    }

    pub fn availability(&self) -> String {
        self.own("availability")
    }

    /// `watch` may be `+`.
    pub fn watch(&self, watch: &str, leaf: &str) -> String {
        self.own(&format!("watch/{watch}/{leaf}"))
    }

    pub fn refresh(&self, leaf: &str) -> String {
        self.own(&format!("refresh/{leaf}"))
    }

    pub fn model_state(&self) -> String {
        self.own("model/state")
    }

    pub fn order(&self, slot: Slot) -> String {
        self.own(&format!("model/set/{slot}"))
    }

    pub fn chunk(&self, archive: &Digest, number: u64) -> String {
        self.own(&format!("bundle/{archive}/{number}"))
    }

    /// A client chooses its response topic, but the daemon publishes there with its own rights. So under the
    /// prefix only `answer` topics will do: any other is, or may become, a command or a device's state.
    pub fn check_response_topic(&self, topic: &str) -> Result<(), Problem> {
        let under_prefix = topic.strip_prefix(&self.prefix).and_then(|rest| rest.strip_prefix('/'));
        let fault = if topic.is_empty() || topic.len() > 512 || topic.split('/').count() > 32 {
            "is empty or too long"
        } else if topic.starts_with('$') || topic.contains(['+', '#']) || topic.contains(is_forbidden) {
            "holds a wildcard or a reserved character"
        } else if under_prefix.is_some_and(|rest| rest.split('/').nth(1) != Some("answer")) {
            "is one of momentd's own"
        } else {
            return Ok(());
        };
        Err(Problem::new(Code::BadResponseTopic, format!("the response topic {:?} {fault}", excerpt(topic))))
    }
}

/// Control characters and non-characters, for which a broker may drop the connection (MQTT 5, 1.5.4).
fn is_forbidden(c: char) -> bool {
    c.is_control() || ('\u{fdd0}'..='\u{fdef}').contains(&c) || u32::from(c) & 0xfffe == 0xfffe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn response_topics_cannot_reach_commands_or_state() {
        let topics = Topics::new("momentd", &Name::resembling("shop"));
        for topic in ["app/reply", "momentd/shop/answer/x", "momentd-clients/1"] {
            assert_eq!(topics.check_response_topic(topic), Ok(()), "{topic}");
        }
        for topic in [
            "",
            "a/#",
            "a/+/b",
            "$SYS/x",
            "a\n",
            "momentd/all/query",
            "momentd/other/query",
            "momentd/shop/status",
        ] {
            assert!(topics.check_response_topic(topic).is_err(), "{topic}");
        }
    }
}
