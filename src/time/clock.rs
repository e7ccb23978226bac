//! The machine's clocks, behind a trait so that tests can step and reboot them.

use rustix::time::{ClockId, clock_gettime};

use super::{SECOND, Stream, Time, Wall};

pub trait Clock: Send + Sync {
    /// Differs after each reboot.
    fn boot_id(&self) -> String;
    fn uptime(&self) -> Time<Stream>;
    fn wall(&self) -> Time<Wall>;
    /// Whether a time service vouches for the wall clock.
    fn synced(&self) -> bool;
}

pub struct SystemClock;

/// By the system's clock. The daemon asks its [`super::Mapping`] instead.
pub fn now() -> Time<Wall> {
    Time::from_timestamp(jiff::Timestamp::now())
}

/// `CLOCK_BOOTTIME`: it never steps, and it counts time spent suspended.
pub fn uptime() -> Time<Stream> {
    let time = clock_gettime(ClockId::Boottime);
    Time::at(time.tv_sec.saturating_mul(SECOND).saturating_add(time.tv_nsec))
}

impl Clock for SystemClock {
    fn boot_id(&self) -> String {
        std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
    }

    fn uptime(&self) -> Time<Stream> {
        uptime()
    }

    fn wall(&self) -> Time<Wall> {
        now()
    }

    fn synced(&self) -> bool {
        // systemd's test. STA_UNSYNC is no use, as some time services leave it set on purpose.
        const UNSYNCED_ERROR_US: libc::c_long = 16_000_000;
        // SAFETY: all zeroes is a valid timex, and with no mode bits set adjtimex only fills it in.
        unsafe {
            let mut state: libc::timex = std::mem::zeroed();
            libc::adjtimex(&mut state) >= 0 && state.maxerror < UNSYNCED_ERROR_US
        }
    }
}
