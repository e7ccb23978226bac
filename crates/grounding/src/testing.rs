//! What unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// Property tests are seeded, so that a failure repeats.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
