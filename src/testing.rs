//! What unit tests share.

use std::sync::{Arc, Mutex};

use proptest::test_runner::{Config, RngSeed};

use crate::archive::{Codec, Kind, Packet, VideoFormat};
use crate::sync::lock;
use crate::time::{Clock, Nanos, Stream, Time, Wall};

/// Property tests are seeded, so that a failure repeats.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// A frame of made-up video.
pub fn packet(time: Nanos, kind: Kind, data: &[u8]) -> Packet {
    let (codec, config) = (Codec::H264, vec![1, 100, 0, 30, 255]);
    let format = VideoFormat { codec, config, width: 64, height: 48, pixel_aspect: [1, 1], rotation: 0 };
    Packet { time: Time::at(time), kind, format: Arc::new(format), data: data.into() }
}

/// A boot's id; and its uptime, the wall time at which it began, and whether that is synced.
pub struct FakeClock(String, Mutex<(Nanos, Time<Wall>, bool)>);

impl FakeClock {
    pub fn booted(id: &str, at: Time<Wall>, synced: bool) -> Arc<Self> {
        Arc::new(Self(id.into(), Mutex::new((0, at, synced))))
    }

    pub fn run(&self, length: Nanos) {
        lock(&self.1).0 += length;
    }

    /// As a time service does.
    pub fn set(&self, booted_at: Time<Wall>) {
        let mut state = lock(&self.1);
        (state.1, state.2) = (booted_at, true);
    }

    pub fn step(&self, by: Nanos) {
        let mut state = lock(&self.1);
        state.1 = state.1 + by;
    }
}

impl Clock for FakeClock {
    fn boot_id(&self) -> String {
        self.0.clone()
    }

    fn uptime(&self) -> Time<Stream> {
        Time::at(lock(&self.1).0)
    }

    fn wall(&self) -> Time<Wall> {
        let state = lock(&self.1);
        state.1 + state.0
    }

    fn synced(&self) -> bool {
        lock(&self.1).2
    }
}
