//! Keeps the refresh request, and the samples that the workstation lacks, retained on the broker.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::connect::client_id;
use super::session::{Session, persist};
use super::topics::Topics;
use crate::config::Config;
use crate::daemon::{BrokerUse, Daemon};
use crate::feedback::{RefreshRequest, Store};
use crate::files;
use crate::name::{Name, excerpt};

const FORMAT: u32 = 1;
const MOST_WAITING: usize = 256;
const LOOK_EVERY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// What the workstation has, and how its training goes.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "RefreshState")]
pub struct Workstation {
    #[serde(rename = "format")]
    #[schemars(extend("const" = FORMAT))]
    _format: u32,
    /// The samples that it has stored.
    have: Vec<Name>,
    /// The request that `phase` is about.
    #[serde(default, rename = "request")]
    #[schemars(with = "Option<Name>")]
    _request: IgnoredAny,
    #[serde(default)]
    #[schemars(extend("enum" = ["collecting", "training", "promoted", "kept", "failed"]))]
    phase: String,
    #[serde(default)]
    message: String,
}

/// Lasts for one connection.
struct Mailbox<'a> {
    config: &'a Config,
    store: &'a Store,
    session: Session,
    topics: Topics,
    request: Option<RefreshRequest>,
    sent: BTreeSet<Name>,
    phase: String,
}

impl Mailbox<'_> {
    /// The topics are noted first, so that they are cleared in time even after a crash.
    fn post(&self, messages: Vec<(String, Vec<u8>)>) -> Result<()> {
        let (topics, payloads): (Vec<_>, Vec<_>) =
            messages.into_iter().map(|(leaf, payload)| (self.topics.refresh(&leaf), payload)).unzip();
        self.store.refresh.note_posted(&topics, true)?;
        topics.iter().zip(payloads).try_for_each(|(topic, payload)| self.session.retain(topic, &payload))
    }

    /// Clears all but the topics whose levels under `refresh` are `wanted`.
    fn clear(&self, wanted: impl Fn(&[&str]) -> bool) -> Result<()> {
        let (mut stale, own) = (self.store.refresh.posted()?, self.topics.refresh(""));
        stale.retain(|topic| {
            !topic.strip_prefix(&own).is_some_and(|leaf| wanted(&Vec::from_iter(leaf.split('/'))))
        });
        for topics in stale.chunks(256) {
            // After a change of name or prefix, the broker may not let the device reach its old topics.
            let clear = |topic: &String| {
                self.session
                    .retain(topic, b"")
                    .or_else(|error| if topic.starts_with(&own) { Err(error) } else { Ok(()) })
            };
            topics.iter().try_for_each(clear)?;
            self.store.refresh.note_posted(topics, false)?;
        }
        Ok(())
    }

    fn hear(&mut self, payload: &[u8]) -> Result<()> {
        match files::parse_format(payload, FORMAT) {
            Ok(Workstation { have, phase, message, .. }) => {
                if std::mem::replace(&mut self.phase, phase) != self.phase {
                    let (phase, message) = (excerpt(&self.phase), excerpt(&message));
                    tracing::info!("the workstation reports {phase:?}: {message:?}");
                }
                self.store.refresh.note_delivered(&have)?;
            }
            Err(_) if payload.is_empty() => {}
            Err(error) => tracing::warn!("cannot read the workstation's state: {error:#}"),
        }
        Ok(())
    }

    /// Posts at most one sample, and says whether it did.
    fn update(&mut self, request: RefreshRequest) -> Result<bool> {
        let waiting = &request.undelivered[..request.undelivered.len().min(MOST_WAITING)];
        let send_pictures = self.config.refresh.send_pictures;
        let is_posted =
            |posted: &RefreshRequest| posted.asked == request.asked && posted.kept == request.kept;
        if !self.request.as_ref().is_some_and(is_posted) {
            self.post(vec![("request".into(), serde_json::to_vec(&request)?)])?;
        }
        if self.request.as_ref() != Some(&request) {
            let waits = |id: &str| waiting.iter().any(|waiting| waiting.as_str() == id);
            self.clear(|levels| match levels {
                ["sample", id] => waits(id),
                ["picture", id, _] => send_pictures && waits(id),
                _ => true,
            })?;
            self.sent.retain(|id| waiting.contains(id));
        }
        let next = waiting.iter().find(|id| !self.sent.contains(id)).cloned();
        self.request = Some(request);
        let Some(id) = next else { return Ok(false) };
        let pictures = if send_pictures { self.store.samples.pictures(&id)? } else { Vec::new() };
        if let Some(sample) = self.store.samples.get(&id)? {
            let pictures =
                pictures.into_iter().enumerate().map(|(row, jpeg)| (format!("picture/{id}/{row}"), jpeg));
            self.post(pictures.chain([(format!("sample/{id}"), serde_json::to_vec(&sample)?)]).collect())?;
        }
        Ok(self.sent.insert(id))
    }
}

/// Returns when there is nothing more to do. Calls `healthy` whenever the broker retains all that it should.
fn connect(config: &Config, daemon: &Daemon, healthy: &mut dyn FnMut()) -> Result<()> {
    if !config.refresh.enabled && daemon.feedback.store.refresh.posted()?.is_empty() {
        return Ok(());
    }
    let mut mailbox = Mailbox {
        config,
        store: &daemon.feedback.store,
        session: Session::open(&config.mqtt, &format!("{}-refresh", client_id(config)))?,
        topics: Topics::new(&config.mqtt.topic_prefix, &config.device),
        request: None,
        sent: BTreeSet::new(),
        phase: String::new(),
    };
    if !config.refresh.enabled {
        return mailbox.clear(|_| false);
    }
    mailbox.session.subscribe(&mailbox.topics.refresh("state"))?;
    let mut busy = false;
    while !daemon.stop.requested() {
        let mut latest = mailbox.session.next(if busy { Duration::ZERO } else { LOOK_EVERY })?;
        while let Some(later) = mailbox.session.next(Duration::ZERO)? {
            latest = Some(later);
        }
        latest.into_iter().try_for_each(|state| mailbox.hear(&state.payload))?;
        busy = mailbox.update(daemon.feedback.refresh_request()?)?;
        if !busy {
            healthy();
        }
    }
    Ok(())
}

/// Runs until the daemon stops. If refreshes are off, it only takes back what is still on the broker.
pub fn keep_mailbox(config: &Config, daemon: &Daemon) {
    persist(daemon, BrokerUse::Samples, "the samples wait", LONGEST_RETRY, |healthy| {
        connect(config, daemon, healthy)
    });
}
