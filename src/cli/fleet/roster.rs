//! What the broker retains about each device, kept current.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::bundles::{Order, Report};
use crate::config::Mqtt;
use crate::inference::Slot;
use crate::name::Name;
use crate::transport::mqtt::{Message, ROLL_CALL, Session, Topics};

#[derive(Default)]
pub struct Device {
    pub online: bool,
    pub state: Option<Report>,
    /// How often it has been seen to go offline.
    pub drops: u32,
}

pub struct Roster {
    pub session: Session,
    prefix: String,
    pub devices: BTreeMap<Name, Device>,
    /// The payloads on the topics of the slot that is followed.
    pub orders: BTreeMap<Name, Vec<u8>>,
}

impl Roster {
    pub fn call(settings: &Mqtt, slot: Option<Slot>) -> Result<Self> {
        let session = Session::open(settings, &format!("momentd-fleet-{}", Name::unique()))?;
        let any = Topics::of_any_device(&settings.topic_prefix);
        for filter in
            [any.availability(), any.model_state()].into_iter().chain(slot.map(|slot| any.order(slot)))
        {
            session.subscribe(&filter)?;
        }
        let prefix = settings.topic_prefix.clone();
        let mut roster = Self { session, prefix, devices: BTreeMap::new(), orders: BTreeMap::new() };
        let mut quiet_at = Instant::now() + ROLL_CALL;
        while let Some(message) = roster.session.next(quiet_at.saturating_duration_since(Instant::now()))? {
            quiet_at = if message.retained { Instant::now() + ROLL_CALL } else { quiet_at };
            roster.take(message);
        }
        Ok(roster)
    }

    pub fn topics(&self, device: &Name) -> Topics {
        Topics::new(&self.prefix, device)
    }

    fn take(&mut self, Message { topic, payload, .. }: Message) {
        let device = Topics::of_any_device(&self.prefix).device_in(&topic);
        let Some(device) = device.filter(|device| device.as_str() != "all") else { return };
        let topics = self.topics(&device);
        if topic == topics.availability() {
            let known = self.devices.entry(device).or_default();
            known.online = payload == b"online";
            known.drops += u32::from(!known.online);
        } else if topic == topics.model_state() {
            let state = Report::parse(&payload);
            if let Some(error) = state.as_ref().err().filter(|_| !payload.is_empty()) {
                tracing::warn!("cannot read the state of {device}: {error:#}");
            }
            self.devices.entry(device).or_default().state = state.ok();
        } else {
            self.orders.insert(device, payload);
        }
    }

    /// Takes in all that has come, or waits a moment for something.
    pub fn listen(&mut self) -> Result<()> {
        let mut wait = Duration::from_millis(100);
        while let Some(message) = self.session.next(std::mem::take(&mut wait))? {
            self.take(message);
        }
        Ok(())
    }

    /// Those `named`, each once, or else all that the broker knows.
    pub fn chosen(&self, named: &[Name]) -> Result<Vec<Name>> {
        if named.is_empty() {
            ensure!(!self.devices.is_empty(), "the broker knows no devices");
            return Ok(self.devices.keys().cloned().collect());
        }
        let mut chosen = Vec::new();
        for device in named {
            ensure!(device.as_str() != "all", "the device name \"all\" is reserved: leave --devices out");
            if !self.devices.contains_key(device) {
                tracing::warn!("the broker knows no device {device}, so it counts as offline");
            }
            if !chosen.contains(device) {
                chosen.push(device.clone());
            }
        }
        Ok(chosen)
    }

    pub fn is_online(&self, device: &Name) -> bool {
        self.devices.get(device).is_some_and(|known| known.online)
    }

    pub fn state(&self, device: &Name) -> Option<&Report> {
        self.devices.get(device)?.state.as_ref()
    }

    /// The payload of the order that waits for a device which has not taken it.
    pub fn pending(&self, device: &Name) -> Option<&[u8]> {
        let payload = self.orders.get(device)?;
        let order = Order::unverified(payload)?;
        let progress = self.state(device).map(|state| state.progress(order.slot));
        let dealt_with = progress.is_some_and(|progress| {
            progress.has_refused(payload).is_some() || progress.has_finished(order.generation)
        });
        (!dealt_with).then_some(payload)
    }

    /// One that every device will take. Anyone may have published what it rests on, so far-off numbers are ignored.
    pub fn next_generation(&self, slot: Slot) -> u64 {
        let now = jiff::Timestamp::now().as_second().unsigned_abs();
        let reported =
            self.devices.values().filter_map(|known| Some(known.state.as_ref()?.progress(slot).generation));
        let ordered = self.orders.values().filter_map(|payload| Some(Order::unverified(payload)?.generation));
        reported
            .chain(ordered)
            .filter(|generation| *generation < 2 * now)
            .map(|generation| generation + 1)
            .fold(now, u64::max)
    }
}
