//! A blocking connection. It ends at its first error, so that its user starts afresh.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use rumqttc::Outgoing;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Packet, PubAckReason, SubscribeReasonCode};
use rumqttc::v5::{Client, Connection, Event};

use super::connect;
use crate::config::Mqtt;
use crate::sync::Stop;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(60);
/// More than a packet adds to its topic and payload.
const HEADER_BYTES: usize = 16;

pub struct Message {
    pub topic: String,
    pub payload: Vec<u8>,
    pub retained: bool,
}

/// Each ends with the error that ended the connection.
type Feed<T> = Sender<Result<T, String>>;

pub struct Session {
    client: Client,
    acknowledgements: Receiver<Result<Packet, String>>,
    messages: Receiver<Result<Message, String>>,
    most_bytes: usize,
}

fn drive(mut connection: Connection, acknowledgements: &Feed<Packet>, messages: &Feed<Message>) {
    while let Ok(event) = connection.recv() {
        let heard = match event {
            Ok(Event::Incoming(Packet::Publish(message))) => {
                let topic = String::from_utf8_lossy(&message.topic).into_owned();
                messages
                    .send(Ok(Message { topic, payload: message.payload.into(), retained: message.retain }))
                    .is_ok()
            }
            Ok(Event::Incoming(packet @ (Packet::ConnAck(_) | Packet::SubAck(_) | Packet::PubAck(_)))) => {
                acknowledgements.send(Ok(packet)).is_ok()
            }
            Ok(Event::Outgoing(Outgoing::Disconnect)) => false,
            Ok(_) => true,
            Err(error) => {
                let error = connect::explain(&connection.eventloop.options, &error);
                let _ = (acknowledgements.send(Err(error.clone())), messages.send(Err(error)));
                false
            }
        };
        if !heard {
            return;
        }
    }
}

fn receive<T>(feed: &Receiver<Result<T, String>>, wait: Duration) -> Result<Option<T>> {
    match feed.recv_timeout(wait) {
        Ok(item) => item.map(Some).map_err(anyhow::Error::msg),
        Err(RecvTimeoutError::Timeout) => Ok(None),
        Err(RecvTimeoutError::Disconnected) => bail!("the connection to the broker has ended"),
    }
}

impl Session {
    pub fn open(settings: &Mqtt, client_id: &str) -> Result<Self> {
        let (client, connection) = Client::new(connect::options(settings, client_id)?, 8);
        let ((acknowledge, acknowledgements), (deliver, messages)) = (mpsc::channel(), mpsc::channel());
        thread::Builder::new()
            .name("mqtt".into())
            .spawn(move || drive(connection, &acknowledge, &deliver))?;
        let mut session = Self { client, acknowledgements, messages, most_bytes: usize::MAX };
        if let Packet::ConnAck(ack) = session.acknowledged(true)?
            && let Some(limits) = ack.properties
        {
            ensure!(limits.retain_available != Some(0), "the broker does not keep retained messages");
            session.most_bytes = limits.max_packet_size.map_or(usize::MAX, |bytes| bytes as usize);
        }
        Ok(session)
    }

    /// A request that could not be `sent` gets the reason that the connection ended.
    fn acknowledged(&self, sent: bool) -> Result<Packet> {
        let packet = receive(&self.acknowledgements, if sent { PATIENCE } else { Duration::ZERO })?;
        packet.ok_or(anyhow!("the broker does not answer"))
    }

    /// At QoS 0, as a broker queues only so many others, and drops the rest.
    pub fn subscribe(&self, filter: &str) -> Result<()> {
        match self.acknowledged(self.client.subscribe(filter, QoS::AtMostOnce).is_ok())? {
            Packet::SubAck(ack) if matches!(ack.return_codes[..], [SubscribeReasonCode::Success(_)]) => {
                Ok(())
            }
            _ => bail!("the broker does not let this user read {filter}"),
        }
    }

    pub fn unsubscribe(&self, filter: &str) {
        let _ = self.client.unsubscribe(filter);
    }

    /// An empty payload clears the topic.
    pub fn retain(&self, topic: &str, payload: &[u8]) -> Result<()> {
        self.publish(topic, payload, true)
    }

    /// Returns once the broker has it.
    pub fn publish(&self, topic: &str, payload: &[u8], retain: bool) -> Result<()> {
        let (bytes, most) = (topic.len() + payload.len() + HEADER_BYTES, self.most_bytes);
        ensure!(bytes <= most, "the broker takes packets of at most {most} bytes, and {topic} needs {bytes}");
        match self
            .acknowledged(self.client.publish(topic, QoS::AtLeastOnce, retain, payload.to_vec()).is_ok())?
        {
            Packet::PubAck(ack)
                if !matches!(ack.reason, PubAckReason::Success | PubAckReason::NoMatchingSubscribers) =>
            {
                bail!("the broker refused a message for {topic} ({:?}): check its ACL and limits", ack.reason)
            }
            _ => Ok(()),
        }
    }

    /// `None` if nothing comes within `wait`.
    pub fn next(&self, wait: Duration) -> Result<Option<Message>> {
        receive(&self.messages, wait)
    }
}

/// Runs `work` again after each error, until it succeeds or is stopped. It calls its argument whenever all is well.
pub fn persist(
    stop: &Stop,
    meanwhile: &str,
    longest_wait: Duration,
    work: impl Fn(&mut dyn FnMut()) -> Result<()>,
) {
    let (mut wait, mut last_error) = (FIRST_RETRY, String::new());
    while let Err(error) = work(&mut || (wait, last_error) = (FIRST_RETRY, String::new())) {
        if std::mem::replace(&mut last_error, format!("{error:#}")) != last_error {
            tracing::warn!("{meanwhile}: {last_error}");
        }
        if !stop.sleep(wait) {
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
