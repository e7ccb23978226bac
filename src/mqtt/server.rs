//! The daemon's connection: takes queries, and publishes answers, status and availability.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rumqttc::Outgoing;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    Filter, LastWill, Packet, PubAckReason, Publish, PublishProperties, RetainForwardRule,
    SubscribeReasonCode,
};
use rumqttc::v5::{AsyncClient, Event, EventLoop};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::connect;
use super::topics::Topics;
use crate::config::Config;
use crate::files;
use crate::name::Name;
use crate::service::{Answer, Code, Daemon, Problem, Request};
use crate::time::{Time, Wall};

const MOST_QUEUED_QUERIES: usize = 64;
const OUTBOX: usize = 1024;
const STATUS_EVERY: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

/// Where an answer goes.
struct Reply {
    topic: String,
    properties: PublishProperties,
}

struct Job {
    id: Name,
    request: Request,
    received: Time<Wall>,
    reply: Reply,
}

#[derive(Clone)]
struct Link {
    client: AsyncClient,
    topics: Topics,
    daemon: Arc<Daemon>,
}

pub struct Server {
    client: AsyncClient,
    events: EventLoop,
    topics: Topics,
}

/// The same at each start, so that a restart replaces the old session. Different on each machine and for each
/// data folder, so that devices which share a config file do not evict each other.
fn client_id(config: &Config) -> String {
    let machine = ["/etc/machine-id", "/proc/device-tree/serial-number", "/proc/sys/kernel/hostname"]
        .map(std::fs::read);
    let identity = format!("{:?} {}", machine.map(Result::ok), config.data_dir.display());
    format!("momentd-{}-{}", config.device, &files::sha256(identity.as_bytes())[..8])
}

impl Server {
    /// Checks the settings, and reads the password and certificates.
    pub fn new(config: &Config) -> Result<Self> {
        let topics = Topics::new(&config.mqtt.topic_prefix, &config.device);
        let mut options = connect::options(
            &config.mqtt,
            &config.mqtt.client_id.clone().unwrap_or_else(|| client_id(config)),
        )?;
        options.set_last_will(LastWill::new(topics.availability(), "offline", QoS::AtLeastOnce, true, None));
        let (client, events) = AsyncClient::new(options, OUTBOX);
        Ok(Self { client, events, topics })
    }

    /// Serves until `shutdown` completes, reconnecting for as long as it takes.
    pub async fn run(mut self, daemon: Arc<Daemon>, shutdown: impl Future<Output = ()>) {
        let link = Link { client: self.client.clone(), topics: self.topics.clone(), daemon };
        let (jobs, queue) = mpsc::channel(MOST_QUEUED_QUERIES);
        let (connected, connections) = watch::channel(false);
        let tasks = [
            tokio::spawn(link.clone().answer_queries(queue)).abort_handle(),
            tokio::spawn(link.clone().report(connections)).abort_handle(),
        ];
        tokio::select! {
            () = self.poll(&link, &jobs, &connected) => {}
            () = shutdown => {}
        }
        tasks.iter().for_each(tokio::task::AbortHandle::abort);
        if *connected.borrow() && timeout(Duration::from_secs(1), self.sign_off()).await.is_err() {
            tracing::debug!("the broker did not see us leave; the last will covers that");
        }
    }

    /// Only this loop drains the client's outbox, so it must never wait on the client.
    async fn poll(&mut self, link: &Link, jobs: &mpsc::Sender<Job>, connected: &watch::Sender<bool>) {
        let (mut retry, mut last_error) = (FIRST_RETRY, String::new());
        loop {
            match self.events.poll().await {
                Ok(Event::Incoming(Packet::ConnAck(_))) => {
                    let (host, port) = self.events.options.broker_address();
                    tracing::info!(
                        "connected to the broker at {host}:{port}; listening on {}",
                        self.topics.query()
                    );
                    last_error.clear();
                    connected.send_replace(true);
                }
                Ok(Event::Incoming(Packet::Publish(message))) if message.retain => {}
                Ok(Event::Incoming(Packet::Publish(message))) => link.receive(message, jobs),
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
    /// Refuses at once what it can, and queues the rest.
    fn receive(&self, message: Publish, jobs: &mpsc::Sender<Job>) {
        let id = Request::id_in(&message.payload);
        let PublishProperties { response_topic, correlation_data, .. } =
            message.properties.unwrap_or_default();
        let allowed =
            response_topic.as_deref().map_or(Ok(()), |topic| self.topics.check_response_topic(topic));
        let reply = Reply {
            topic: response_topic.filter(|_| allowed.is_ok()).unwrap_or_else(|| self.topics.answer(&id)),
            properties: PublishProperties { correlation_data, ..PublishProperties::default() },
        };
        let request = match allowed.and_then(|()| Request::parse(&message.payload)) {
            Ok(request) => request,
            Err(problem) => return self.send(reply, &self.daemon.refuse(id, "", problem)),
        };
        if let Err(refused) = jobs.try_send(Job { id, request, received: self.daemon.now(), reply }) {
            let Job { id, request, reply, .. } = refused.into_inner();
            let problem = Problem::new(
                Code::Busy,
                format!("{MOST_QUEUED_QUERIES} queries are waiting already; try again soon"),
            );
            self.send(reply, &self.daemon.refuse(id, &request.text, problem));
        }
    }

    fn send(&self, reply: Reply, answer: &Answer) {
        let payload = serde_json::to_vec(answer).expect("plain data");
        if self
            .client
            .try_publish_with_properties(reply.topic, QoS::AtLeastOnce, false, payload, reply.properties)
            .is_err()
        {
            tracing::warn!("the answer to {} was dropped: the broker is not taking messages", answer.id);
        }
    }

    async fn answer_queries(self, mut queue: mpsc::Receiver<Job>) {
        while let Some(Job { id, request, received, reply }) = queue.recv().await {
            let daemon = self.daemon.clone();
            if let Ok(answer) =
                tokio::task::spawn_blocking(move || daemon.answer(id, &request, received)).await
            {
                self.send(reply, &answer);
            }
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
            self.client
                .subscribe_many([filter(self.topics.query()), filter(self.topics.fleet_query())])
                .await?;
            self.client.publish(self.topics.availability(), QoS::AtLeastOnce, true, "online").await?;
            let mut published: Option<(Instant, Vec<_>)> = None;
            loop {
                let status = self.daemon.status();
                let states: Vec<_> = status.cameras.values().map(|camera| camera.state).collect();
                if published
                    .as_ref()
                    .is_none_or(|(at, known)| at.elapsed() >= STATUS_EVERY || *known != states)
                {
                    self.client
                        .publish(self.topics.status(), QoS::AtLeastOnce, true, serde_json::to_vec(&status)?)
                        .await?;
                    published = Some((Instant::now(), states));
                }
                if timeout(Duration::from_millis(200), connected.changed()).await.is_ok() {
                    break;
                }
            }
        }
    }
}
