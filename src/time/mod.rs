//! The machine's clocks, and the mapping from uptime to wall time. The types that they give are `momentd_time`'s.

mod clock;
mod log;

pub use clock::{Clock, SystemClock, now, uptime};
pub use log::{BootTime, ClockLog, Mapping};
pub use momentd_time::*;
