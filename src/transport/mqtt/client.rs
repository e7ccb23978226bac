//! Makes one request of a daemon, or asks all of them one question.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rumqttc::Outgoing;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Filter, Packet, PubAckReason, PublishProperties, SubscribeReasonCode};
use rumqttc::v5::{AsyncClient, Event, EventLoop};
use tokio::time::{Instant, timeout, timeout_at};

use super::connect;
use super::limits::Limits;
use super::reporter::STATUS_EVERY;
use super::topics::Topics;
use super::trouble::Trouble;
use crate::api::{Code, Operation, Problem, Refusal, Step};
use crate::config::Mqtt;
use crate::describe::Cancel;
use crate::name::Name;
use crate::search::{FleetAnswer, Replies, Request};

/// Nothing says that a broker has sent all its retained messages, so a client waits until they have paused this long.
pub const ROLL_CALL: Duration = Duration::from_millis(700);
const CANCELLING: Duration = Duration::from_secs(5);

enum Heard {
    /// The broker has taken the question. With `false`, nothing is subscribed to it.
    Sent(bool),
    Answer(Name, String),
    Online(Name, bool),
    Progress(Step),
}

struct Exchange {
    id: Name,
    client: AsyncClient,
    events: EventLoop,
    settings: Mqtt,
    limits: Limits,
    topics: Topics,
    request_topic: String,
    payload: Vec<u8>,
    is_job: bool,
}

impl Exchange {
    /// A `request` of null is an empty payload.
    fn new<O: Operation>(
        settings: &Mqtt,
        topics: Topics,
        request_topic: String,
        request: &O,
    ) -> Result<Self> {
        let id = Name::unique();
        let mut object = serde_json::to_value(request)?;
        let payload = match object.as_object_mut() {
            Some(fields) => {
                fields.insert("id".into(), id.as_str().into());
                serde_json::to_vec(fields)?
            }
            None => Vec::new(),
        };
        let (client, events) = AsyncClient::new(connect::options(settings, &format!("momentd-ask-{id}"))?, 8);
        Ok(Self {
            id,
            client,
            events,
            settings: settings.clone(),
            limits: Limits::NONE,
            topics,
            request_topic,
            payload,
            is_job: O::LANE.runs_jobs(),
        })
    }

    async fn next(&mut self) -> Result<Heard> {
        let answers = self.topics.answer(&self.id);
        let availability = self.topics.availability();
        let progress = self.topics.progress(&self.id);
        loop {
            let event = self.events.poll().await;
            let event = event.map_err(|error| {
                Problem::new(Code::Offline, Trouble::of_connection(&self.settings, &error).to_string())
            })?;
            let packet = match event {
                Event::Incoming(packet) => packet,
                // No acknowledgement will come.
                Event::Outgoing(Outgoing::Publish(_)) if self.limits.qos == QoS::AtMostOnce => {
                    return Ok(Heard::Sent(true));
                }
                Event::Outgoing(_) => continue,
            };
            match packet {
                Packet::ConnAck(ack) => {
                    self.limits = Limits::NONE.and(&ack);
                    let filters =
                        [&answers, &availability, &progress].map(|topic| Filter::new(topic, self.limits.qos));
                    self.client.try_subscribe_many(filters.into_iter().take(2 + usize::from(self.is_job)))?;
                }
                Packet::SubAck(ack) => {
                    let granted = matches!(ack.return_codes.first(), Some(SubscribeReasonCode::Success(_)));
                    ensure!(granted, "the broker does not let this user read {answers}");
                    // An empty payload has no id to be answered under.
                    let response_topic = self.payload.is_empty().then(|| answers.clone());
                    self.client.try_publish_with_properties(
                        &self.request_topic,
                        self.limits.qos,
                        false,
                        self.payload.clone(),
                        PublishProperties { response_topic, ..PublishProperties::default() },
                    )?;
                }
                Packet::PubAck(ack) if ack.reason == PubAckReason::NotAuthorized => {
                    bail!("the broker does not let this user publish to {}", self.request_topic);
                }
                Packet::PubAck(ack) => {
                    if let Some(trouble) = Trouble::of_message(ack.reason, "the request") {
                        bail!(trouble);
                    }
                    return Ok(Heard::Sent(ack.reason != PubAckReason::NoMatchingSubscribers));
                }
                Packet::Publish(message) => {
                    let topic = String::from_utf8_lossy(&message.topic);
                    let Some(device) = self.topics.device_in(&topic) else { continue };
                    if topic == progress {
                        let Ok(step) = serde_json::from_slice(&message.payload) else { continue };
                        return Ok(Heard::Progress(step));
                    }
                    return Ok(match topic.ends_with("/availability") {
                        true => Heard::Online(device, message.payload != "offline"),
                        false => {
                            Heard::Answer(device, String::from_utf8_lossy(&message.payload).into_owned())
                        }
                    });
                }
                _ => {}
            }
        }
    }
}

fn offline(device: &Name) -> Problem {
    Problem::new(Code::Offline, format!("device {device} is offline"))
}

fn late(device: &Name, patience: Duration) -> Problem {
    Problem::new(Code::Timeout, format!("device {device} gave no answer within {patience:?}"))
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// A device's reply to an `O`.
pub struct Reply<O> {
    /// As it came, with any fields that this version does not know.
    pub payload: String,
    operation: PhantomData<O>,
}

impl<O: Operation> Reply<O> {
    fn new(payload: String) -> Self {
        Self { payload, operation: PhantomData }
    }

    pub fn read(&self) -> Result<O::Reply> {
        serde_json::from_str(&self.payload).context("cannot read the device's answer")
    }

    /// Why the request failed, if it did.
    pub fn error(&self) -> Result<Option<Problem>> {
        let json: serde_json::Value =
            serde_json::from_str(&self.payload).context("cannot read the device's answer")?;
        Ok(serde_json::from_value::<Refusal>(json).ok().map(|refusal| refusal.error))
    }
}

pub struct Client<'a> {
    pub settings: &'a Mqtt,
    pub device: &'a Name,
    /// How long to wait for a reply.
    pub patience: Duration,
}

impl Client<'_> {
    /// `name` stands for the `+` of the operation's topic.
    pub fn call<O: Operation>(&self, name: Option<&Name>, request: &O) -> Result<Reply<O>> {
        block_on(self.follow(name, request, drop, std::future::pending()))
    }

    /// As [`Self::call`]. A job's steps go to `report`. Once `interrupt` completes, the job is cancelled, and its reply
    /// has what it had done by then.
    pub async fn follow<O: Operation>(
        &self,
        name: Option<&Name>,
        request: &O,
        report: impl Fn(Step),
        interrupt: impl Future<Output = ()>,
    ) -> Result<Reply<O>> {
        let Self { settings, device, patience } = *self;
        ensure!(
            device.as_str() != "all",
            "the device name \"all\" is reserved: name one device, or use `ask --all`"
        );
        let topics = Topics::new(&settings.topic_prefix, device);
        let topic = topics.own(&O::TOPIC.replace('+', name.map_or("", Name::as_str)));
        let mut exchange = Exchange::new(settings, topics.clone(), topic.clone(), request)?;
        let client = exchange.client.clone();
        let cancellation = serde_json::to_vec(&Cancel { job: exchange.id.clone() })?;
        let cancel = async {
            interrupt.await;
            client.publish(topics.own(Cancel::TOPIC), QoS::AtMostOnce, false, cancellation).await?;
            tokio::time::sleep(CANCELLING).await;
            bail!(Problem::new(
                Code::Cancelled,
                format!("device {device} did not confirm that it was cancelled")
            ))
        };
        let wait = async {
            loop {
                match exchange.next().await? {
                    Heard::Answer(_, payload) => return Ok(Reply::new(payload)),
                    Heard::Online(_, false) => bail!(offline(device)),
                    Heard::Sent(false) => {
                        let message =
                            format!("device {device} is offline or unknown: nothing listens on {topic}");
                        bail!(Problem::new(Code::Offline, message));
                    }
                    Heard::Progress(step) => report(step),
                    Heard::Online(..) | Heard::Sent(_) => {}
                }
            }
        };
        tokio::select! {
            reply = timeout(patience, wait) => reply.map_err(|_| late(device, patience))?,
            unconfirmed = cancel => unconfirmed,
        }
    }
}

/// Waits until every device that the broker shows as online has answered, or for `patience`.
pub fn ask_all(settings: &Mqtt, request: &Request, patience: Duration) -> Result<FleetAnswer> {
    block_on(gather(settings, request, patience))
}

async fn gather(settings: &Mqtt, request: &Request, patience: Duration) -> Result<FleetAnswer> {
    let topics = Topics::of_any_device(&settings.topic_prefix);
    let mut exchange = Exchange::new(settings, topics.clone(), topics.fleet_query(), request)?;
    let deadline = Instant::now() + patience;
    // When every device will have said that it is online. It is not known until the question has gone out.
    let mut roll_called = None;
    let mut online = BTreeMap::new();
    let mut replies = Replies::new();
    let mut lost = None;
    loop {
        // With no device known, an ACL may be hiding their availability, so only the deadline ends the wait.
        let all_in = !online.is_empty()
            && online.iter().all(|(device, up): (_, &bool)| !up || replies.contains_key(device));
        let until = roll_called.filter(|_| all_in).map_or(deadline, |called: Instant| called.min(deadline));
        match timeout_at(until, exchange.next()).await {
            Err(_) => break,
            Ok(Err(error)) if replies.is_empty() => return Err(error),
            Ok(Err(error)) => {
                lost = Some(Problem::from(error));
                break;
            }
            Ok(Ok(Heard::Answer(device, payload))) => {
                replies.insert(device, Reply::<Request>::new(payload).read().map_err(Into::into));
            }
            Ok(Ok(Heard::Progress(_))) => {}
            // Devices can then only repeat that they are online.
            Ok(Ok(Heard::Sent(_))) if !exchange.limits.retains => {
                roll_called = Some(Instant::now() + STATUS_EVERY + ROLL_CALL)
            }
            Ok(Ok(Heard::Sent(_))) => roll_called = Some(Instant::now() + ROLL_CALL),
            Ok(Ok(Heard::Online(device, up))) => {
                if online.insert(device, up).is_none() {
                    roll_called = roll_called.map(|called| called.max(Instant::now() + ROLL_CALL));
                }
            }
        }
    }
    for (device, up) in online {
        let silence =
            if up { lost.clone().unwrap_or_else(|| late(&device, patience)) } else { offline(&device) };
        replies.entry(device).or_insert(Err(silence));
    }
    Ok(FleetAnswer::merge(exchange.id, request, replies))
}
