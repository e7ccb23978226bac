//! The broker, by round trips: an ACL may drop a message without a word.

use std::fmt::Display;
use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Check;
use crate::config::Config;
use crate::daemon::DeviceStatus;
use crate::daemon::problems::Part;
use crate::name::Name;
use crate::search::Request;
use crate::transport::mqtt::{Client, Session, Topics};

const PATIENCE: Duration = Duration::from_secs(5);
/// A daemon refuses it at once, and so it is not logged as a question.
const EMPTY_QUERY: &str = r#"{"text": ""}"#;
const PORT_FIX: &str = "if a broker runs there, set mqtt.url; otherwise set mqtt.listen";
const LOGIN_FIX: &str = "start the broker, or correct the address, login or certificates in [mqtt]";

fn round_trip(session: &Session, topic: &str) -> Result<()> {
    session.subscribe(topic)?;
    session.publish(topic, EMPTY_QUERY.as_bytes(), false)?;
    ensure!(session.next(PATIENCE)?.is_some(), "a message on {topic} did not come back");
    Ok(())
}

fn ask_the_daemon(config: &Config) -> Result<()> {
    let client = Client { settings: &config.mqtt, device: &config.device, patience: PATIENCE };
    client.call(None, &Request::default()).map(drop)
}

pub fn check(config: &Config, status: Option<&DeviceStatus>) -> Check {
    let settings = &config.mqtt;
    let id = Name::unique();
    let is_running = status.is_some();
    let fail = |why: &dyn Display, fix: &str| Check::fail("broker", why, fix);
    let fault = status.and_then(|status| status.problems.iter().find(|fault| fault.part == Part::Broker));
    let fault = fault.map(|fault| &fault.message);
    // Whatever answers on that port is then not the daemon's.
    if let (None, Some(fault)) = (&settings.url, fault) {
        return fail(fault, PORT_FIX);
    }
    if settings.url.is_none() && !is_running {
        let address = settings.listen;
        return match TcpListener::bind(address) {
            Ok(_) => Check::ok("broker", format!("the embedded one can listen on {address}")),
            Err(error) => fail(&format!("the embedded one cannot listen on {address}: {error}"), PORT_FIX),
        };
    }
    let session = match Session::open_any(settings, &format!("momentd-doctor-{id}")) {
        Ok(session) => session,
        Err(error) => return fail(&error, LOGIN_FIX),
    };
    if let Some(fault) = fault {
        return fail(fault, "correct the broker's ACL or limits, or the daemon's login");
    }
    let topics = Topics::new(&settings.topic_prefix, &config.device);
    let fix = format!("in the broker's ACL, let this user read and write {}", topics.own("#"));
    if let Err(error) = round_trip(&session, &topics.answer(&id)) {
        return fail(&error, &fix);
    }
    match if is_running { ask_the_daemon(config) } else { round_trip(&session, &topics.query()) } {
        Ok(()) => match session.limits.cost() {
            Some(cost) => {
                Check::warn("broker", cost, "allow QoS 1 and retained messages in the broker's settings")
            }
            None => Check::ok("broker", "a query and an answer each get through"),
        },
        // An ACL may rightly keep a device from asking itself.
        Err(error) => Check::warn(
            "broker",
            format!("answers get through, but a query from this user did not: {error:#}"),
            &format!("try `momentd ask` as an operator; if that fails too, {fix}"),
        ),
    }
}
