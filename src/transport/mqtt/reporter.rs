//! Subscribes and announces the device at each connect, and keeps its status fresh in between.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rumqttc::v5::AsyncClient;
use rumqttc::v5::mqttbytes::v5::{Filter, RetainForwardRule};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::limits::{Limits, MOST_FILTERS};
use super::topics::Topics;
use crate::bundles::Report;
use crate::daemon::{BrokerUse, Daemon, DeviceStatus, OPERATIONS};
use crate::inference::Slot;

pub const STATUS_EVERY: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// What is to be published. Each includes those before it.
#[derive(PartialEq, PartialOrd)]
enum Due {
    Nothing,
    Status,
    Models,
    Availability,
}

struct Reading {
    at: Instant,
    models: Report,
    status: DeviceStatus,
}

/// Leaves out what changes all the time, such as counts and the wording of a fault.
fn news(status: &DeviceStatus) -> impl PartialEq {
    let cameras = status.cameras.iter().map(|(name, camera)| (name, camera.state));
    let faults = status.problems.iter().map(|fault| (fault.part, &fault.name, &fault.next_step));
    (Vec::from_iter(cameras), Vec::from_iter(faults), &status.config_error)
}

impl Reading {
    fn due_after(&self, published: Option<&Self>, limits: Limits) -> Due {
        let due = match published {
            None => Due::Availability,
            Some(last) if last.models != self.models => Due::Models,
            Some(last) if last.at.elapsed() >= STATUS_EVERY || news(&last.status) != news(&self.status) => {
                Due::Status
            }
            Some(_) => return Due::Nothing,
        };
        // With nothing retained, a client that comes later learns only what is said again.
        if limits.retains { due } else { Due::Availability }
    }
}

pub struct Reporter {
    pub client: AsyncClient,
    pub topics: Topics,
    pub daemon: Arc<Daemon>,
}

impl Reporter {
    /// `connection` has the broker's limits, or `None` while it is away.
    pub async fn run(self, mut connection: watch::Receiver<Option<Limits>>) -> Result<()> {
        loop {
            let Some(limits) = *connection.wait_for(Option::is_some).await? else { continue };
            self.subscribe(limits).await?;
            self.report(limits, &mut connection).await?;
        }
    }

    async fn subscribe(&self, limits: Limits) -> Result<()> {
        let requests = OPERATIONS
            .iter()
            .filter(|route| route.is_over_mqtt())
            .map(|route| self.topics.own(route.topic()));
        let mut filters = Vec::new();
        for topic in requests.chain([self.topics.fleet_query()]) {
            // A retained query would otherwise run again at every connect.
            filters.push(Filter {
                retain_forward_rule: RetainForwardRule::Never,
                ..Filter::new(topic, limits.qos)
            });
        }
        filters.extend(Slot::ALL.map(|slot| Filter::new(self.topics.order(slot), limits.qos)));
        for filters in filters.chunks(MOST_FILTERS) {
            self.client.subscribe_many(filters.to_vec()).await?;
        }
        Ok(())
    }

    /// Until the connection changes.
    async fn report(&self, limits: Limits, connection: &mut watch::Receiver<Option<Limits>>) -> Result<()> {
        let mut published = None;
        let mut models_fault = None;
        loop {
            // Before the status, so that the status is never behind it.
            let models = self.daemon.bundles.report();
            let reading = Reading { at: Instant::now(), models, status: DeviceStatus::of(&self.daemon) };
            let due = reading.due_after(published.as_ref(), limits);
            if due >= Due::Status {
                let fault =
                    self.retain(limits, self.topics.status(), serde_json::to_vec(&reading.status)?).await?;
                if due >= Due::Models {
                    let payload = serde_json::to_vec(&reading.models)?;
                    models_fault = self.retain(limits, self.topics.model_state(), payload).await?;
                }
                // Last, so that nobody takes what an earlier run left retained for this one's.
                if due == Due::Availability {
                    self.retain(limits, self.topics.availability(), "online".into()).await?;
                }
                self.daemon.broker.report(BrokerUse::Status, fault.or(models_fault.clone()));
                published = Some(reading);
            }
            if timeout(LOOK_EVERY, connection.changed()).await.is_ok() {
                return Ok(());
            }
        }
    }

    /// Only publishes, if the broker retains nothing. Says why not, if the broker would not take it.
    async fn retain(&self, limits: Limits, topic: String, payload: Vec<u8>) -> Result<Option<String>> {
        if limits.check(&topic, payload.len()).is_err() {
            // Without the size, which changes each time, and would make the fault news each time.
            return Ok(Some(format!("{topic} is over the broker's largest packet: raise that limit")));
        }
        self.client.publish(topic, limits.qos, limits.retains, payload).await?;
        Ok(None)
    }
}
