//! The daemon's connection: takes requests and orders, and publishes replies and its state.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    ConnectReturnCode, Filter, LastWill, Packet, Publish, PublishProperties, RetainForwardRule,
    SubscribeReasonCode,
};
use rumqttc::v5::{AsyncClient, ConnectionError, Event, EventLoop, MqttOptions};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::announcer::keep_announcing;
use super::faults::{Faults, Part};
use super::limits::{Limits, MOST_FILTERS};
use super::mailbox::keep_mailbox;
use super::replies::{Outgoing, Replies};
use super::topics::Topics;
use super::trouble::Trouble;
use super::{connect, start_broker};
use crate::config::{Config, Mqtt};
use crate::daemon::{Daemon, DeviceStatus, Dispatcher, Incoming, OPERATIONS, Reply};
use crate::inference::Slot;

/// Requests come in faster than a broker takes replies, so the refusals of a flood wait here.
const OUTBOX: usize = 16_384;
pub const STATUS_EVERY: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// A refused message is a fault until the broker has refused none for this long.
const REFUSAL_LASTS: Duration = Duration::from_secs(15);

#[derive(Clone)]
struct Link {
    client: AsyncClient,
    topics: Topics,
    dispatcher: Arc<Dispatcher>,
    replies: Replies,
    faults: Faults,
}

struct Server<'a> {
    settings: &'a Mqtt,
    events: EventLoop,
    link: Link,
    /// `None` while the broker is away.
    limits: watch::Sender<Option<Limits>>,
}

/// Reads the password and certificates, and starts the embedded broker if it is wanted, trying until both work.
/// Whatever else holds that one's port is never spoken to: it may be another user's.
async fn prepare(config: &Config, faults: &Faults) -> MqttOptions {
    let attempt = async || -> Result<MqttOptions> {
        let options = connect::options(&config.mqtt, &connect::client_id(config))?;
        if config.mqtt.url.is_none() {
            start_broker(config).await?;
        }
        Ok(options)
    };
    loop {
        match attempt().await {
            Ok(options) => return options,
            Err(error) => faults.report(Part::Connection, Some(format!("{error:#}"))),
        }
        sleep(LONGEST_RETRY).await;
    }
}

/// Serves until `shutdown` completes, reconnecting for as long as it takes. No fault of the broker's ends it.
pub async fn serve(
    config: &Config,
    dispatcher: Arc<Dispatcher>,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let (faults, mut shutdown) = (Faults::new(dispatcher.daemon.clone()), pin!(shutdown));
    let options = tokio::select! {
        options = prepare(config, &faults) => options,
        () = &mut shutdown => return Ok(()),
    };
    let spawn = |name: &str, work: fn(&Config, &Daemon, &Faults)| {
        let (config, daemon, faults) = (config.clone(), dispatcher.daemon.clone(), faults.clone());
        thread::Builder::new().name(name.into()).spawn(move || work(&config, &daemon, &faults))
    };
    spawn("refresh", keep_mailbox)?;
    spawn("events", keep_announcing)?;
    let ((client, events), (limits, connections)) = (AsyncClient::new(options, OUTBOX), watch::channel(None));
    let replies = Replies::new(config, client.clone(), connections.clone(), dispatcher.daemon.clone())?;
    let link = Link {
        client,
        topics: Topics::new(&config.mqtt.topic_prefix, &config.device),
        dispatcher,
        replies,
        faults,
    };
    let reporting = tokio::spawn(link.clone().report(connections));
    let mut server = Server { settings: &config.mqtt, events, link, limits };
    tokio::select! {
        () = server.poll() => {}
        () = shutdown => {}
    }
    reporting.abort();
    if timeout(Duration::from_secs(1), server.sign_off()).await.is_err() {
        tracing::debug!("the broker did not see us leave; the last will covers that");
    }
    Ok(())
}

impl Server<'_> {
    fn set_limits(&self, limits: Option<Limits>) {
        self.limits.send_replace(limits);
        self.link.dispatcher.daemon.broker_connected.store(limits.is_some(), Ordering::Relaxed);
    }

    /// Only this loop drains the client's outbox, so it must never wait on the client.
    async fn poll(&mut self) {
        use ConnectReturnCode::{QoSNotSupported, RetainNotSupported};
        let (mut retry, link) = (FIRST_RETRY, self.link.clone());
        loop {
            // A broker names its limits only after it has taken the last will, or refused the connection for it.
            let mut assumed = Limits::NONE;
            let error = loop {
                let will =
                    LastWill::new(link.topics.availability(), "offline", assumed.qos, assumed.retains, None);
                self.events.options.set_last_will(will);
                assumed = match self.listen(assumed, &mut retry).await {
                    ConnectionError::ConnectionRefused(RetainNotSupported) if assumed.retains => {
                        assumed.without_retain()
                    }
                    ConnectionError::ConnectionRefused(QoSNotSupported) if assumed.qos != QoS::AtMostOnce => {
                        assumed.without_qos()
                    }
                    error => break error,
                };
            };
            link.faults
                .report(Part::Connection, Some(Trouble::of_connection(self.settings, &error).to_string()));
            self.set_limits(None);
            sleep(retry).await;
            retry = (2 * retry).min(LONGEST_RETRY);
        }
    }

    /// Makes one connection, and gives what ended it.
    async fn listen(&mut self, assumed: Limits, retry: &mut Duration) -> ConnectionError {
        let (link, mut last_refusal) = (&self.link, Instant::now());
        loop {
            let packet = match self.events.poll().await {
                Ok(Event::Incoming(packet)) => packet,
                Ok(Event::Outgoing(_)) => continue,
                Err(error) => return error,
            };
            match packet {
                Packet::ConnAck(ack) => {
                    let ((host, port), limits) = (connect::address(self.settings), assumed.and(&ack));
                    link.faults.clear();
                    self.set_limits(Some(limits));
                    tracing::info!(
                        "connected to the broker at {host}:{port}; listening on {}",
                        link.topics.query()
                    );
                    limits.cost().inspect(|cost| tracing::warn!("{cost}"));
                }
                Packet::Publish(message) => {
                    match Slot::ALL.into_iter().find(|slot| message.topic == link.topics.order(*slot)) {
                        Some(slot) => link.dispatcher.daemon.bundles.orders.offer(slot, &message.payload),
                        None if message.retain => {}
                        None => link.receive(message),
                    }
                }
                Packet::SubAck(ack) => {
                    if let Some(code) =
                        ack.return_codes.iter().find(|code| !matches!(code, SubscribeReasonCode::Success(_)))
                    {
                        let fault =
                            format!("the broker refused a subscription ({code:?}): check its ACL and limits");
                        link.faults.report(Part::Subscriptions, Some(fault));
                    }
                }
                Packet::PubAck(ack) => match Trouble::of_message(ack.reason, "a status or a reply") {
                    Some(trouble) => {
                        last_refusal = Instant::now();
                        link.faults.report(Part::Messages, Some(trouble.to_string()));
                    }
                    None if last_refusal.elapsed() > REFUSAL_LASTS => {
                        link.faults.report(Part::Messages, None)
                    }
                    None => {}
                },
                Packet::PingResp(_) => *retry = FIRST_RETRY,
                _ => {}
            }
        }
    }

    /// A clean disconnect cancels the last will, so say it first.
    async fn sign_off(&mut self) {
        let Some(limits) = *self.limits.borrow() else { return };
        let client = &self.link.client;
        if client.try_publish(self.link.topics.availability(), limits.qos, limits.retains, "offline").is_err()
        {
            return;
        }
        let mut farewell = Some(client);
        if limits.qos == QoS::AtMostOnce {
            farewell.take().map(AsyncClient::try_disconnect);
        }
        while let Ok(event) = self.events.poll().await {
            match event {
                Event::Incoming(Packet::PubAck(_)) if self.events.state.inflight() == 0 => {
                    farewell.take().map(AsyncClient::try_disconnect);
                }
                Event::Outgoing(rumqttc::Outgoing::Disconnect) => return,
                _ => {}
            }
        }
    }
}

impl Link {
    fn receive(&self, message: Publish) {
        let topic = String::from_utf8_lossy(&message.topic);
        let Some(mut incoming) = Incoming::new(
            self.topics.leaf_of(&topic),
            &message.payload,
            self.dispatcher.daemon.archive.now(),
            "mqtt",
        ) else {
            return;
        };
        let PublishProperties { response_topic, correlation_data, .. } =
            message.properties.unwrap_or_default();
        incoming.call.expects_reply |= response_topic.is_some();
        let id = incoming.call.id.clone();
        let (client, progress) = (self.client.clone(), self.topics.progress(&id));
        // The next step will do as well as one that is lost.
        incoming.follow(move |step| {
            drop(client.try_publish(&progress, QoS::AtMostOnce, false, json!(step).to_string()))
        });
        let mut topic = incoming.call.expects_reply.then(|| self.topics.answer(&id));
        if let Some(wanted) = response_topic {
            match self.topics.check_response_topic(&wanted) {
                Ok(()) => topic = Some(wanted),
                Err(problem) => incoming.body = Err(problem),
            }
        }
        let replies = self.replies.clone();
        let properties = PublishProperties { correlation_data, ..PublishProperties::default() };
        self.dispatcher.submit(incoming, move |reply: Reply| {
            if let Some(topic) = topic {
                replies.send(Outgoing { id, topic, properties, payload: reply.json });
            }
        });
    }

    /// Retained, where the broker allows. Says why not, if the broker would not take it.
    async fn state(&self, limits: Limits, topic: String, payload: Vec<u8>) -> Result<Option<String>> {
        // Without the size, which changes each time, and would make the fault news each time.
        let fault = limits
            .check(&topic, payload.len())
            .err()
            .map(|_| format!("{topic} is over the broker's largest packet: raise that limit"));
        if fault.is_none() {
            self.client.publish(topic, limits.qos, limits.retains, payload).await?;
        }
        Ok(fault)
    }

    /// Subscribes and announces the device at each connect, and keeps its status fresh in between.
    async fn report(self, mut connected: watch::Receiver<Option<Limits>>) -> Result<()> {
        loop {
            let Some(limits) = *connected.wait_for(Option::is_some).await? else { continue };
            // A retained query would otherwise run again at every connect.
            let filter = |topic| Filter {
                retain_forward_rule: RetainForwardRule::Never,
                ..Filter::new(topic, limits.qos)
            };
            let requests = OPERATIONS
                .iter()
                .map(|route| self.topics.own(route.topic()))
                .chain([self.topics.fleet_query()])
                .map(filter);
            let orders = Slot::ALL.map(|slot| Filter::new(self.topics.order(slot), limits.qos));
            for filters in Vec::from_iter(requests.chain(orders)).chunks(MOST_FILTERS) {
                self.client.subscribe_many(filters.to_vec()).await?;
            }
            let mut published: Option<(Instant, _)> = None;
            let (mut reported, mut unreported) = (None, None);
            loop {
                // Before the status, so that the status is never behind it.
                let report = Some(self.dispatcher.daemon.bundles.report());
                let status = DeviceStatus::of(&self.dispatcher.daemon);
                let states = (
                    Vec::from_iter(status.cameras.iter().map(|(name, camera)| (name.clone(), camera.state))),
                    status.config_error.clone(),
                    Vec::from_iter(
                        status
                            .problems
                            .iter()
                            .map(|fault| (fault.part, fault.name.clone(), fault.next_step.clone())),
                    ),
                );
                if published
                    .as_ref()
                    .is_none_or(|(at, known)| at.elapsed() >= STATUS_EVERY || *known != states)
                    || report != reported
                {
                    // With nothing retained, a client that comes later learns only what is said again.
                    let is_unknown = published.is_none() || !limits.retains;
                    let fault =
                        self.state(limits, self.topics.status(), serde_json::to_vec(&status)?).await?;
                    if is_unknown || report != reported {
                        unreported = self
                            .state(limits, self.topics.model_state(), serde_json::to_vec(&report)?)
                            .await?;
                    }
                    // Last, so that nobody takes what an earlier run left retained for this one's.
                    if is_unknown {
                        self.state(limits, self.topics.availability(), "online".into()).await?;
                    }
                    self.faults.report(Part::Status, fault.or(unreported.clone()));
                    (published, reported) = (Some((Instant::now(), states)), report);
                }
                if timeout(Duration::from_millis(200), connected.changed()).await.is_ok() {
                    break;
                }
            }
        }
    }
}
