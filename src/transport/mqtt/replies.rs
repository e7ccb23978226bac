//! Sends the daemon's replies. One that the broker will not take becomes an error that says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use rumqttc::v5::AsyncClient;
use rumqttc::v5::mqttbytes::v5::PublishProperties;
use tokio::sync::watch;

use super::connect::client_id;
use super::limits::Limits;
use super::session::Session;
use super::trouble::is_forbidden;
use crate::api::{Call, Caller, Code, Operation, Problem};
use crate::config::{Config, Mqtt};
use crate::daemon::Daemon;
use crate::name::Name;
use crate::search::Request;

/// A broker may hang up at a size that it never named, as AWS IoT does past 128 KB and Mosquitto past its
/// `message_size_limit`. So larger replies than this have a connection of their own, which is all that they can end.
pub const LARGE_BYTES: usize = 16 << 10;
const MOST_LARGE_WAITING: usize = 256;

pub struct Outgoing {
    pub id: Name,
    pub topic: String,
    pub properties: PublishProperties,
    pub payload: Vec<u8>,
}

#[derive(Clone)]
pub struct Replies {
    client: AsyncClient,
    /// `None` while the broker is away.
    limits: watch::Receiver<Option<Limits>>,
    daemon: Arc<Daemon>,
    large: Option<SyncSender<Outgoing>>,
    is_dropping: Arc<AtomicBool>,
}

impl Replies {
    pub fn new(
        config: &Config,
        client: AsyncClient,
        limits: watch::Receiver<Option<Limits>>,
        daemon: Arc<Daemon>,
    ) -> Result<Self> {
        let direct = Self { client, limits, daemon, large: None, is_dropping: Arc::default() };
        // The embedded broker names its only limit.
        if config.mqtt.url.is_none() {
            return Ok(direct);
        }
        let ((large, queue), sender) = (mpsc::sync_channel(MOST_LARGE_WAITING), direct.clone());
        let (settings, id) = (config.mqtt.clone(), format!("{}-large", client_id(config)));
        thread::Builder::new()
            .name("replies".into())
            .spawn(move || sender.send_apart(&settings, &id, queue))?;
        Ok(Self { large: Some(large), ..direct })
    }

    /// It never waits.
    pub fn send(&self, reply: Outgoing) {
        match (self.check(&reply), &self.large) {
            (Err(cause), _) => self.refuse(reply, &cause),
            (Ok(_), Some(large)) if reply.payload.len() > LARGE_BYTES => {
                if let Err(TrySendError::Full(reply) | TrySendError::Disconnected(reply)) =
                    large.try_send(reply)
                {
                    self.publish(reply);
                }
            }
            (Ok(_), _) => self.publish(reply),
        }
    }

    fn check(&self, reply: &Outgoing) -> Result<Limits, String> {
        let limits = self.limits.borrow().unwrap_or(Limits::NONE.without_qos());
        let correlation = reply.properties.correlation_data.as_ref().map_or(0, |data| data.len());
        limits.check(&reply.topic, reply.payload.len() + correlation).map(|()| limits)
    }

    fn refuse(&self, reply: Outgoing, cause: &str) {
        let problem = Problem::new(Code::PayloadTooLarge, format!("{cause}: ask for less, or use HTTP"));
        // An answer's refusal has all the fields of any other's.
        let call = Call::new(reply.id.clone(), self.daemon.archive.now(), Caller::mqtt());
        let refusal = Request::refuse(None, &self.daemon.search, &call, &problem);
        let payload = serde_json::to_vec(&refusal).expect("plain data");
        self.publish(Outgoing { payload, ..reply });
    }

    fn publish(&self, reply: Outgoing) {
        let (limits, Outgoing { id, topic, properties, payload }) = (self.check(&reply), reply);
        let is_sent = limits.is_ok_and(|limits| {
            self.client.try_publish_with_properties(topic, limits.qos, false, payload, properties).is_ok()
        });
        if !self.is_dropping.swap(!is_sent, Ordering::Relaxed) && !is_sent {
            tracing::warn!(
                "replies are being dropped, from that to {id} on: the broker is not taking messages"
            );
        }
    }

    fn send_apart(&self, settings: &Mqtt, id: &str, queue: Receiver<Outgoing>) {
        let mut kept: Option<Session> = None;
        for reply in queue {
            let alive = kept.take().filter(|session| session.next(Duration::ZERO).is_ok());
            // A broker's rules may be for the daemon's own client id alone.
            let Some(session) = alive.or_else(|| Session::open_any(settings, id).ok()) else {
                self.publish(reply);
                continue;
            };
            match session.publish_with(&reply.topic, &reply.payload, false, reply.properties.clone()) {
                Ok(_) => kept = Some(session),
                Err(error) if is_forbidden(&error) => self.publish(reply),
                Err(error) => self.refuse(reply, &format!("{error:#}")),
            }
        }
    }
}
