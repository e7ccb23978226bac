//! Asks a daemon one question.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Filter, Packet, PubAckReason, SubscribeReasonCode};
use rumqttc::v5::{AsyncClient, Event};

use super::connect;
use super::topics::Topics;
use crate::config::Mqtt;
use crate::name::Name;
use crate::service::{Answer, Code, Problem, Request};

/// Gives the answer, and its payload as it came, which may have fields that this version does not know.
pub async fn ask(
    settings: &Mqtt,
    device: &Name,
    request: Request,
    patience: Duration,
) -> Result<(Answer, String)> {
    let (id, topics) = (Name::unique(), Topics::new(&settings.topic_prefix, device));
    let payload = serde_json::to_vec(&Request { id: Some(id.as_str().into()), ..request })?;
    let (client, mut events) = AsyncClient::new(connect::options(settings, &format!("momentd-ask-{id}"))?, 8);
    let (answer_topic, availability) = (topics.answer(&id), topics.availability());
    let exchange = async {
        loop {
            let event = events
                .poll()
                .await
                .map_err(|error| Problem::new(Code::Offline, connect::explain(&events.options, &error)))?;
            let Event::Incoming(packet) = event else { continue };
            match packet {
                Packet::ConnAck(_) => {
                    client.try_subscribe_many(
                        [&answer_topic, &availability].map(|topic| Filter::new(topic, QoS::AtLeastOnce)),
                    )?;
                }
                Packet::SubAck(ack) => {
                    let granted = matches!(ack.return_codes.first(), Some(SubscribeReasonCode::Success(_)));
                    ensure!(granted, "the broker does not let this user read {answer_topic}");
                    client.try_publish(topics.query(), QoS::AtLeastOnce, false, payload.clone())?;
                }
                Packet::PubAck(ack) if ack.reason == PubAckReason::NotAuthorized => {
                    bail!("the broker does not let this user publish to {}", topics.query());
                }
                Packet::PubAck(ack) if ack.reason == PubAckReason::NoMatchingSubscribers => {
                    bail!(Problem::new(
                        Code::Offline,
                        format!(
                            "device {device} is offline or unknown: nothing listens on {}",
                            topics.query()
                        )
                    ));
                }
                Packet::Publish(message) if message.topic == answer_topic => {
                    let text = String::from_utf8_lossy(&message.payload).into_owned();
                    return Ok((
                        serde_json::from_str(&text).context("cannot read the device's answer")?,
                        text,
                    ));
                }
                Packet::Publish(message) if message.payload == "offline" => {
                    bail!(Problem::new(Code::Offline, format!("device {device} is offline")));
                }
                _ => {}
            }
        }
    };
    let late = || Problem::new(Code::Timeout, format!("device {device} gave no answer within {patience:?}"));
    tokio::time::timeout(patience, exchange).await.map_err(|_| late())?
}
