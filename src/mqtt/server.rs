//! The daemon's connection: takes queries, feedback and orders, and publishes answers and its state.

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
use serde::Serialize;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::connect;
use super::topics::Topics;
use crate::config::Config;
use crate::model::Slot;
use crate::name::Name;
use crate::service::{Code, Daemon, Feedback, Problem, Request};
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

enum Task {
    Query(Request),
    Feedback(Feedback),
}

struct Job {
    id: Name,
    task: Task,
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
                Ok(Event::Incoming(Packet::Publish(message))) => {
                    match Slot::ALL.into_iter().find(|slot| message.topic == self.topics.order(*slot)) {
                        Some(slot) => link.daemon.offer(slot, &message.payload),
                        None if message.retain => {}
                        None => link.receive(message, jobs),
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
        let is_feedback = message.topic == self.topics.feedback();
        let refuse = |id, text: &str, reply, problem| match is_feedback {
            true => self.send(reply, &self.daemon.acknowledge(id, Err(problem))),
            false => self.send(reply, &self.daemon.refuse(id, text, problem)),
        };
        let task = allowed.and_then(|()| match is_feedback {
            true => Feedback::parse(&message.payload).map(Task::Feedback),
            false => Request::parse(&message.payload).map(Task::Query),
        });
        let task = match task {
            Ok(task) => task,
            Err(problem) => return refuse(id, "", reply, problem),
        };
        if let Err(refused) = jobs.try_send(Job { id, task, received: self.daemon.now(), reply }) {
            let Job { id, task, reply, .. } = refused.into_inner();
            let message = format!("{MOST_QUEUED_QUERIES} requests are waiting already; try again soon");
            let text = if let Task::Query(request) = &task { &request.text } else { "" };
            refuse(id, text, reply, Problem::new(Code::Busy, message));
        }
    }

    fn send(&self, Reply { topic, properties }: Reply, answer: &impl Serialize) {
        let payload = serde_json::to_vec(answer).expect("plain data");
        if self
            .client
            .try_publish_with_properties(&topic, QoS::AtLeastOnce, false, payload, properties)
            .is_err()
        {
            tracing::warn!("the answer for {topic} was dropped: the broker is not taking messages");
        }
    }

    async fn answer_queries(self, mut queue: mpsc::Receiver<Job>) {
        while let Some(Job { id, task, received, reply }) = queue.recv().await {
            let link = self.clone();
            let work = move || match task {
                Task::Query(request) => link.send(reply, &link.daemon.answer(id, &request, received)),
                Task::Feedback(feedback) => link.send(reply, &link.daemon.take_feedback(id, &feedback)),
            };
            let _ = tokio::task::spawn_blocking(work).await;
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
            let requests =
                [self.topics.query(), self.topics.fleet_query(), self.topics.feedback()].map(filter);
            let orders = Slot::ALL.map(|slot| Filter::new(self.topics.order(slot), QoS::AtLeastOnce));
            self.client.subscribe_many(requests.into_iter().chain(orders)).await?;
            self.client.publish(self.topics.availability(), QoS::AtLeastOnce, true, "online").await?;
            let mut published: Option<(Instant, Vec<_>)> = None;
            let mut reported = None;
            loop {
                // Before the status, so that the status is never behind it.
                let report = Some(self.daemon.report());
                let status = self.daemon.status();
                let states: Vec<_> = status.cameras.values().map(|camera| camera.state).collect();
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
                if timeout(Duration::from_millis(200), connected.changed()).await.is_ok() {
                    break;
                }
            }
        }
    }
}
