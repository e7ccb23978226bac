//! Tells systemd how the daemon is doing. Without `NOTIFY_SOCKET`, it does nothing.

use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::time::{Instant, sleep};

use super::{Daemon, DeviceStatus};
use crate::archive::CameraState;
use crate::watchdog;

/// With no slower provider to serve meanwhile, a TensorRT engine is built before the daemon is ready.
const LONGEST_START: Duration = Duration::from_secs(3600);
/// Readiness waits this long for the broker, so that a question can follow `systemctl start` at once.
const BROKER: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_secs(1);

fn tell(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::debug!("cannot reach systemd: {error}");
    }
}

pub fn starting() {
    let more_time = NotifyState::ExtendTimeoutUsec(LONGEST_START.as_micros() as u32);
    tell(&[NotifyState::Status("loading the models"), more_time]);
}

/// systemd would kill a daemon that had said it stops, and then went on.
pub fn restarting() {
    tell(&[NotifyState::Reloading, NotifyState::Status("restoring a backup"), NotifyState::Watchdog]);
}

pub fn stopping() {
    tell(&[NotifyState::Stopping]);
}

fn summary(daemon: &Daemon) -> String {
    let status = DeviceStatus::of(daemon);
    let streaming = status.cameras.values().filter(|camera| camera.state == CameraState::Streaming).count();
    let mut text =
        format!("{streaming} of {} cameras streaming, on {}", status.cameras.len(), status.provider);
    for (model, placement) in [("text", &status.inference.text), ("vision", &status.inference.vision)] {
        if let Some(building) = &placement.building {
            text += &format!("; building the {model} engine for {} min", building.minutes());
        }
    }
    if !daemon.broker.is_connected() {
        text += "; the broker is away";
    }
    text
}

/// It runs beside the broker's connection and takes the daemon's locks, so a hang in either also starves the watchdog.
pub async fn report(daemon: Arc<Daemon>) {
    let began = Instant::now();
    loop {
        let is_connected = daemon.broker.is_connected();
        sleep(Duration::from_millis(100)).await;
        if is_connected || began.elapsed() > BROKER {
            break;
        }
    }
    tell(&[NotifyState::Ready]);
    let interval = sd_notify::watchdog_enabled();
    let mut said = String::new();
    loop {
        let fault = daemon
            .threads
            .ended()
            .filter(|_| !daemon.stop.requested())
            .map(|name| format!("the {name} thread has died"));
        let fault = fault.or_else(|| interval.and_then(watchdog::stuck).map(|what| format!("stuck {what}")));
        let text = fault.clone().unwrap_or_else(|| summary(&daemon));
        if fault.is_none() && interval.is_some() {
            tell(&[NotifyState::Watchdog]);
        }
        if text != said {
            fault.inspect(|fault| tracing::error!("{fault}, so the watchdog is not fed"));
            tell(&[NotifyState::Status(&text)]);
            said = text;
        }
        sleep(interval.map_or(LOOK_EVERY, |interval| LOOK_EVERY.min(interval / 4))).await;
    }
}
