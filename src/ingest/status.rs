//! What a camera's thread reports about itself.

use std::sync::{Arc, Mutex};

use serde::Serialize;

use crate::config::Decoder;
use crate::sync::lock;
use crate::time::{Nanos, SECOND, TICK};

/// The examined rate is averaged over about this many ticks.
const RATE_TICKS: u64 = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Connecting,
    Streaming,
    Stalled,
    Finished,
    Error,
}

/// Counts are of ticks since the daemon started.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CameraStatus {
    pub state: State,
    pub frames: u64,
    pub encoded: u64,
    pub held: u64,
    pub unexamined: u64,
    /// Frames examined for each second of recent footage: 2 when the encoder keeps up.
    pub fps: f64,
    pub reconnects: u64,
    pub decoder: Option<Decoder>,
    pub error: Option<String>,
    /// How much of a file is still to be indexed.
    #[serde(skip)]
    pub remaining: Nanos,
}

impl CameraStatus {
    pub(super) fn count(&mut self, examined: bool) {
        self.frames += 1;
        let rate = if examined { (SECOND / TICK) as f64 } else { 0.0 };
        self.fps += (rate - self.fps) / self.frames.min(RATE_TICKS) as f64;
    }
}

#[derive(Clone, Default)]
pub struct Status(Arc<Mutex<CameraStatus>>);

impl Status {
    pub fn get(&self) -> CameraStatus {
        let status = lock(&self.0).clone();
        let fps = if status.state == State::Streaming { (status.fps * 100.0).round() / 100.0 } else { 0.0 };
        CameraStatus { fps, ..status }
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut CameraStatus)) {
        change(&mut lock(&self.0));
    }

    /// Sets the state, and says whether that is news.
    pub fn enter(&self, state: State, error: Option<String>) -> bool {
        let mut status = lock(&self.0);
        let news = (status.state, &status.error) != (state, &error);
        (status.state, status.error) = (state, error);
        news
    }
}
