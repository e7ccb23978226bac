//! What is wrong with the broker, as the daemon's several connections see it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::sync::lock;

/// What the daemon needs the broker for. The gravest to lose comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum BrokerUse {
    Connection,
    Subscriptions,
    Messages,
    Status,
    Events,
    States,
    Samples,
}

/// With the gravest fault.
pub enum BrokerHealth {
    Well,
    Refusing(String),
    Away(String),
}

pub struct Broker {
    faults: Mutex<BTreeMap<BrokerUse, String>>,
}

impl Default for Broker {
    fn default() -> Self {
        Self { faults: Mutex::new([(BrokerUse::Connection, "it has not answered yet".into())].into()) }
    }
}

impl Broker {
    pub fn health(&self) -> BrokerHealth {
        match lock(&self.faults).first_key_value() {
            None => BrokerHealth::Well,
            Some((BrokerUse::Connection, why)) => BrokerHealth::Away(why.clone()),
            Some((_, why)) => BrokerHealth::Refusing(why.clone()),
        }
    }

    pub fn is_connected(&self) -> bool {
        !matches!(self.health(), BrokerHealth::Away(_))
    }

    /// The broker may have changed, so its faults are forgotten. What it still refuses shows again.
    pub fn note_connected(&self) {
        lock(&self.faults).clear();
    }

    /// `None` when that use works. Says whether this is news.
    pub fn set(&self, of: BrokerUse, fault: Option<String>) -> bool {
        let mut faults = lock(&self.faults);
        let before = match &fault {
            Some(fault) => faults.insert(of, fault.clone()),
            None => faults.remove(&of),
        };
        before != fault
    }

    /// As [`Self::set`], and logs a new fault.
    pub fn report(&self, of: BrokerUse, fault: Option<String>) {
        if self.set(of, fault.clone())
            && let Some(fault) = fault
        {
            let meanwhile =
                if of == BrokerUse::Connection { "; still recording, and trying again" } else { "" };
            tracing::warn!("{fault}{meanwhile}");
        }
    }
}
