//! The daemon's connection: takes requests and orders, and publishes replies and its state.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use rumqttc::Outgoing;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    Filter, LastWill, Packet, PubAckReason, Publish, PublishProperties, RetainForwardRule,
    SubscribeReasonCode,
};
use rumqttc::v5::{AsyncClient, Event, EventLoop};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::connect;
use super::topics::Topics;
use crate::config::Config;
use crate::model::Slot;
use crate::name::Name;
use crate::service::{Call, Code, Desk, Kind, Problem, Reply};

/// Requests come in faster than a broker takes replies, so the refusals of a flood wait here.
const OUTBOX: usize = 16_384;
const STATUS_EVERY: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

/// More than a packet adds to its topic, payload and correlation data.
const HEADER_BYTES: usize = 32;

#[derive(Clone)]
struct Link {
    client: AsyncClient,
    topics: Topics,
    desk: Arc<Desk>,
    /// The largest packet that the broker takes. A larger one would end the connection.
    most_bytes: usize,
    is_dropping: Arc<AtomicBool>,
}

pub struct Server {
    client: AsyncClient,
    events: EventLoop,
    topics: Topics,
}

impl Server {
    /// Checks the settings, and reads the password and certificates.
    pub fn new(config: &Config) -> Result<Self> {
        let topics = Topics::new(&config.mqtt.topic_prefix, &config.device);
        let mut options = connect::options(&config.mqtt, &connect::client_id(config))?;
        options.set_last_will(LastWill::new(topics.availability(), "offline", QoS::AtLeastOnce, true, None));
        let (client, events) = AsyncClient::new(options, OUTBOX);
        Ok(Self { client, events, topics })
    }

    /// Serves until `shutdown` completes, reconnecting for as long as it takes.
    pub async fn run(mut self, desk: Arc<Desk>, shutdown: impl Future<Output = ()>) {
        let link = Link {
            client: self.client.clone(),
            topics: self.topics.clone(),
            desk,
            most_bytes: usize::MAX,
            is_dropping: Arc::default(),
        };
        let (connected, connections) = watch::channel(false);
        let reporting = tokio::spawn(link.clone().report(connections));
        tokio::select! {
            () = self.poll(link, &connected) => {}
            () = shutdown => {}
        }
        reporting.abort();
        if *connected.borrow() && timeout(Duration::from_secs(1), self.sign_off()).await.is_err() {
            tracing::debug!("the broker did not see us leave; the last will covers that");
        }
    }

    /// Only this loop drains the client's outbox, so it must never wait on the client.
    async fn poll(&mut self, mut link: Link, connected: &watch::Sender<bool>) {
        let (mut retry, mut last_error) = (FIRST_RETRY, String::new());
        loop {
            match self.events.poll().await {
                Ok(Event::Incoming(Packet::ConnAck(ack))) => {
                    link.most_bytes = ack
                        .properties
                        .and_then(|limits| limits.max_packet_size)
                        .map_or(usize::MAX, |bytes| bytes as usize);
                    let (host, port) = self.events.options.broker_address();
                    tracing::info!(
                        "connected to the broker at {host}:{port}; listening on {}",
                        self.topics.query()
                    );
                    last_error.clear();
                    connected.send_replace(true);
                    link.desk.daemon.broker_connected.store(true, Ordering::Relaxed);
                }
                Ok(Event::Incoming(Packet::Publish(message))) => {
                    match Slot::ALL.into_iter().find(|slot| message.topic == self.topics.order(*slot)) {
                        Some(slot) => link.desk.daemon.offer(slot, &message.payload),
                        None if message.retain => {}
                        None => link.receive(message),
                    }
                }
                Ok(Event::Incoming(Packet::SubAck(ack)))
                    if !ack
                        .return_codes
                        .iter()
                        .all(|code| matches!(code, SubscribeReasonCode::Success(_))) =>
                {
                    tracing::error!(
                        "the broker refused a subscription ({:?}): check its ACL",
                        ack.return_codes
                    );
                }
                Ok(Event::Incoming(Packet::PubAck(ack))) if ack.reason == PubAckReason::NotAuthorized => {
                    tracing::error!("the broker refused a message: check its ACL");
                }
                Ok(Event::Incoming(Packet::PingResp(_))) => retry = FIRST_RETRY,
                Ok(_) => {}
                Err(error) => {
                    connected.send_replace(false);
                    link.desk.daemon.broker_connected.store(false, Ordering::Relaxed);
                    let error = connect::explain(&self.events.options, &error);
                    if error != last_error {
                        tracing::warn!("{error}; still recording, and trying again");
                    }
                    last_error = error;
                    sleep(retry).await;
                    retry = (2 * retry).min(LONGEST_RETRY);
                }
            }
        }
    }

    /// A clean disconnect cancels the last will, so say it first.
    async fn sign_off(&mut self) {
        if self.client.try_publish(self.topics.availability(), QoS::AtLeastOnce, true, "offline").is_err() {
            return;
        }
        let mut farewell = Some(&self.client);
        while let Ok(event) = self.events.poll().await {
            match event {
                Event::Incoming(Packet::PubAck(_)) if self.events.state.inflight() == 0 => {
                    farewell.take().map(AsyncClient::try_disconnect);
                }
                Event::Outgoing(Outgoing::Disconnect) => return,
                _ => {}
            }
        }
    }
}

impl Link {
    fn receive(&self, message: Publish) {
        let topic = String::from_utf8_lossy(&message.topic);
        let Some(mut call) =
            Call::new(self.topics.leaf_of(&topic), &message.payload, self.desk.daemon.now(), "mqtt")
        else {
            return;
        };
        let PublishProperties { response_topic, correlation_data, .. } =
            message.properties.unwrap_or_default();
        call.expects_reply |= response_topic.is_some();
        let (client, progress) = (self.client.clone(), self.topics.progress(&call.id));
        // The next step will do as well as one that is lost.
        call.follow(move |step| {
            drop(client.try_publish(&progress, QoS::AtMostOnce, false, json!(step).to_string()))
        });
        let (call, topic) =
            match response_topic.map(|topic| self.topics.check_response_topic(&topic).map(|()| topic)) {
                Some(Ok(topic)) => (call, Some(topic)),
                Some(Err(problem)) => (call.refused(problem), None),
                None => (call, None),
            };
        let (link, id, topic) = (
            self.clone(),
            call.id.clone(),
            call.expects_reply.then(|| topic.unwrap_or_else(|| self.topics.answer(&call.id))),
        );
        let properties = PublishProperties { correlation_data, ..PublishProperties::default() };
        self.desk.submit(call, move |reply| {
            topic.into_iter().for_each(|topic| link.send(&id, &topic, properties.clone(), &reply))
        });
    }

    fn send(&self, id: &Name, topic: &str, properties: PublishProperties, reply: &Reply) {
        let bytes = topic.len()
            + reply.json.len()
            + properties.correlation_data.as_ref().map_or(0, |data| data.len())
            + HEADER_BYTES;
        let payload = if bytes <= self.most_bytes {
            reply.json.clone()
        } else {
            let message = format!(
                "the reply has {bytes} bytes, and the broker takes at most {}: ask for less",
                self.most_bytes
            );
            serde_json::to_vec(&self.desk.daemon.refuse(
                id.clone(),
                "",
                Problem::new(Code::PayloadTooLarge, message),
            ))
            .expect("plain data")
        };
        let sent =
            self.client.try_publish_with_properties(topic, QoS::AtLeastOnce, false, payload, properties);
        if !self.is_dropping.swap(sent.is_err(), Ordering::Relaxed) && sent.is_err() {
            tracing::warn!(
                "replies are being dropped, from that to {id} on: the broker is not taking messages"
            );
        }
    }

    /// Subscribes and announces the device at each connect, and keeps its status fresh in between.
    async fn report(self, mut connected: watch::Receiver<bool>) -> Result<()> {
        // A retained query would otherwise run again at every connect.
        let filter = |topic| Filter {
            retain_forward_rule: RetainForwardRule::Never,
            ..Filter::new(topic, QoS::AtLeastOnce)
        };
        loop {
            connected.wait_for(|up| *up).await?;
            let requests = Kind::TOPICS
                .map(|(_, leaf)| self.topics.own(leaf))
                .into_iter()
                .chain([self.topics.fleet_query()])
                .map(filter);
            let orders = Slot::ALL.map(|slot| Filter::new(self.topics.order(slot), QoS::AtLeastOnce));
            self.client.subscribe_many(requests.chain(orders)).await?;
            let mut published: Option<(Instant, _)> = None;
            let mut reported = None;
            loop {
                let is_first = published.is_none();
                // Before the status, so that the status is never behind it.
                let report = Some(self.desk.daemon.report());
                let status = self.desk.daemon.status();
                let states = (
                    Vec::from_iter(status.cameras.iter().map(|(name, camera)| (name.clone(), camera.state))),
                    status.config_error.clone(),
                );
                if published
                    .as_ref()
                    .is_none_or(|(at, known)| at.elapsed() >= STATUS_EVERY || *known != states)
                    || report != reported
                {
                    self.client
                        .publish(self.topics.status(), QoS::AtLeastOnce, true, serde_json::to_vec(&status)?)
                        .await?;
                    published = Some((Instant::now(), states));
                }
                if report != reported {
                    self.client
                        .publish(
                            self.topics.model_state(),
                            QoS::AtLeastOnce,
                            true,
                            serde_json::to_vec(&report)?,
                        )
                        .await?;
                    reported = report;
                }
                // Last, so that nobody takes what an earlier run left retained for this one's.
                if is_first {
                    self.client.publish(self.topics.availability(), QoS::AtLeastOnce, true, "online").await?;
                }
                if timeout(Duration::from_millis(200), connected.changed()).await.is_ok() {
                    break;
                }
            }
        }
    }
}
