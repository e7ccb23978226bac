//! The machine's clocks, and the mapping from uptime to wall time. The types that they give are `momentd_time`'s.

mod clock;
mod timeline;

pub use clock::{Clock, SystemClock, now, uptime};
pub use momentd_time::*;
pub use timeline::{BootTime, Mapping, Timeline};
