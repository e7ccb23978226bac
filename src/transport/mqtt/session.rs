//! A blocking connection. It ends at its first error, so that its user starts afresh.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rumqttc::Outgoing;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Packet, PubAckReason, PublishProperties, SubscribeReasonCode};
use rumqttc::v5::{Client, Connection, Event};

use super::connect;
use super::limits::Limits;
use super::replies::LARGE_BYTES;
use super::trouble::Trouble;
use crate::config::Mqtt;
use crate::daemon::{BrokerUse, Daemon};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Message {
    pub topic: String,
    pub payload: Vec<u8>,
    pub retained: bool,
}

/// Each ends with the error that ended the connection.
type Feed<T> = Sender<Result<T, Trouble>>;

pub struct Session {
    client: Client,
    acknowledgements: Receiver<Result<Packet, Trouble>>,
    messages: Receiver<Result<Message, Trouble>>,
    /// How long the broker may take to acknowledge anything.
    patience: Duration,
    pub limits: Limits,
}

fn drive(
    settings: &Mqtt,
    mut connection: Connection,
    acknowledgements: &Feed<Packet>,
    messages: &Feed<Message>,
) {
    while let Ok(event) = connection.recv() {
        let heard = match event {
            Ok(Event::Incoming(Packet::Publish(message))) => {
                let topic = String::from_utf8_lossy(&message.topic).into_owned();
                messages
                    .send(Ok(Message { topic, payload: message.payload.into(), retained: message.retain }))
                    .is_ok()
            }
            Ok(Event::Incoming(
                packet @ (Packet::ConnAck(_) | Packet::SubAck(_) | Packet::UnsubAck(_) | Packet::PubAck(_)),
            )) => acknowledgements.send(Ok(packet)).is_ok(),
            Ok(Event::Outgoing(Outgoing::Disconnect)) => false,
            Ok(_) => true,
            Err(error) => {
                let error = Trouble::of_connection(settings, &error);
                let _ = (acknowledgements.send(Err(error.clone())), messages.send(Err(error)));
                false
            }
        };
        if !heard {
            return;
        }
    }
}

fn receive<T>(feed: &Receiver<Result<T, Trouble>>, wait: Duration) -> Result<Option<T>> {
    match feed.recv_timeout(wait) {
        Ok(item) => Ok(Some(item?)),
        Err(RecvTimeoutError::Timeout) => Ok(None),
        Err(RecvTimeoutError::Disconnected) => {
            bail!(Trouble::Away("the connection to the broker has ended".into()))
        }
    }
}

impl Session {
    /// For work that rests on retained messages.
    pub fn open(settings: &Mqtt, client_id: &str) -> Result<Self> {
        let session = Self::open_any(settings, client_id)?;
        let refusal = "the broker does not keep retained messages, which rollouts and refreshes need";
        ensure!(session.limits.retains, Trouble::Refused(refusal.into()));
        Ok(session)
    }

    pub fn open_any(settings: &Mqtt, client_id: &str) -> Result<Self> {
        Self::open_within(settings, client_id, PATIENCE)
    }

    pub fn open_within(settings: &Mqtt, client_id: &str, patience: Duration) -> Result<Self> {
        let settings = settings.clone();
        let (client, connection) = Client::new(connect::options(&settings, client_id)?, 8);
        let ((acknowledge, acknowledgements), (deliver, messages)) = (mpsc::channel(), mpsc::channel());
        thread::Builder::new()
            .name("mqtt".into())
            .spawn(move || drive(&settings, connection, &acknowledge, &deliver))?;
        let mut session = Self {
            client,
            acknowledgements,
            messages,
            patience: patience.min(PATIENCE),
            limits: Limits::NONE,
        };
        if let Packet::ConnAck(ack) = session.acknowledged(true)? {
            session.limits = Limits::NONE.and(&ack);
        }
        Ok(session)
    }

    /// A request that could not be `sent` gets the reason that the connection ended.
    fn acknowledged(&self, sent: bool) -> Result<Packet> {
        let packet = receive(&self.acknowledgements, if sent { self.patience } else { Duration::ZERO })?;
        Ok(packet.ok_or(Trouble::Away("the broker does not answer".into()))?)
    }

    /// At QoS 0, as a broker queues only so many others, and drops the rest.
    pub fn subscribe(&self, filter: &str) -> Result<()> {
        self.subscribe_at(QoS::AtMostOnce, filter)
    }

    pub(super) fn subscribe_at(&self, qos: QoS, filter: &str) -> Result<()> {
        match self.acknowledged(self.client.subscribe(filter, qos).is_ok())? {
            Packet::SubAck(ack) if matches!(ack.return_codes[..], [SubscribeReasonCode::Success(_)]) => {
                Ok(())
            }
            _ => bail!(Trouble::Forbidden(format!("the broker does not let this user read {filter}"))),
        }
    }

    pub fn unsubscribe(&self, filter: &str) -> Result<()> {
        self.acknowledged(self.client.unsubscribe(filter).is_ok()).map(drop)
    }

    /// An empty payload clears the topic.
    pub fn retain(&self, topic: &str, payload: &[u8]) -> Result<()> {
        self.publish(topic, payload, true)
    }

    /// Returns once the broker has it.
    pub fn publish(&self, topic: &str, payload: &[u8], retain: bool) -> Result<()> {
        self.publish_with(topic, payload, retain, PublishProperties::default()).map(drop)
    }

    /// Gives false if the broker says that nothing is subscribed to `topic`.
    pub(super) fn publish_with(
        &self,
        topic: &str,
        payload: &[u8],
        retain: bool,
        properties: PublishProperties,
    ) -> Result<bool> {
        let qos = self.limits.qos;
        let correlation = properties.correlation_data.as_ref().map_or(0, |data| data.len());
        self.limits.check(topic, payload.len() + correlation).map_err(Trouble::Refused)?;
        let sent =
            self.client.publish_with_properties(topic, qos, retain, payload.to_vec(), properties).is_ok();
        // Nothing answers a message at QoS 0. But a broker takes packets in order, so any later answer will do.
        let sent = sent && (qos != QoS::AtMostOnce || self.client.unsubscribe("momentd-nothing").is_ok());
        let what = format!("a message of {} bytes for {topic}", payload.len());
        match self.acknowledged(sent) {
            Ok(Packet::PubAck(ack)) => match Trouble::of_message(ack.reason, &what) {
                Some(trouble) => bail!(trouble),
                None => Ok(ack.reason != PubAckReason::NoMatchingSubscribers),
            },
            Ok(_) => Ok(true),
            Err(error) if payload.len() > LARGE_BYTES => {
                bail!(Trouble::Refused(format!(
                    "{what} ended the connection, and may be over the broker's limit: {error}"
                )))
            }
            Err(error) => Err(error),
        }
    }

    /// `None` if nothing comes within `wait`.
    pub fn next(&self, wait: Duration) -> Result<Option<Message>> {
        receive(&self.messages, wait)
    }
}

/// Runs `work` again after each error, until it succeeds or is stopped. It calls its argument whenever all is well.
pub fn persist(
    daemon: &Daemon,
    of: BrokerUse,
    meanwhile: &str,
    longest_wait: Duration,
    work: impl Fn(&mut dyn FnMut()) -> Result<()>,
) {
    let mut wait = FIRST_RETRY;
    let mut last_error = String::new();
    while let Err(error) = work(&mut || {
        wait = FIRST_RETRY;
        last_error.clear();
        daemon.broker.set(of, None);
    }) {
        // The main connection is the first to know when the broker is away, and when it is back.
        let refusal = error.downcast_ref::<Trouble>().filter(|trouble| !matches!(trouble, Trouble::Away(_)));
        daemon.broker.set(of, refusal.map(|refusal| format!("{meanwhile}: {refusal}")));
        if std::mem::replace(&mut last_error, format!("{error:#}")) != last_error {
            tracing::warn!("{meanwhile}: {last_error}");
        }
        if !daemon.stop.sleep(wait) {
            return;
        }
        wait = (2 * wait).min(longest_wait);
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.client.try_disconnect();
    }
}
