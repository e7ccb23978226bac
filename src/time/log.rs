//! Maps (boot, uptime) to wall time, through an append-only log of clock readings.
//!
//! Footage is stored by uptime, so a corrected wall clock corrects the times of everything from that boot.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Clock, Nanos, SECOND, Stream, Time, Wall};
use crate::state::logfile;
use crate::sync::lock;

const FORMAT: u32 = 1;
/// A smaller change in the offset between the two clocks is taken for reading jitter.
const STEP: Nanos = SECOND / 10;
/// A clock that no time service vouches for is believed once it has run this long without being set,
const SETTLED: Nanos = 300 * SECOND;
/// unless it says that the machine was off for longer than this, as one with a flat battery may.
const LONGEST_OFF: Nanos = 366 * 86_400 * SECOND;

/// An instant that orders correctly across reboots and clock steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BootTime {
    pub boot: u32,
    #[serde(rename = "uptime_ns")]
    pub uptime: Time<Stream>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Reading {
    format: u32,
    boot: u32,
    boot_id: String,
    uptime_ns: Time<Stream>,
    wall_ns: Time<Wall>,
    synced: bool,
}

impl Reading {
    fn boot_wall(&self) -> Time<Wall> {
        self.wall_ns - self.uptime_ns.nanos()
    }
}

#[derive(Clone, Copy)]
struct Boot {
    started: Time<Wall>,
    /// The latest uptime known.
    length: Nanos,
    synced: bool,
    /// The earliest and the latest `started` that a time service has given.
    vouched: Option<[Time<Wall>; 2]>,
    stepped: bool,
}

impl Boot {
    /// How long the machine was off before it, given that it ran until `ended`. When in doubt, it is the shorter time.
    fn off_since(&self, ended: Time<Wall>) -> Option<Nanos> {
        let steady = Some(self.started - ended)
            .filter(|off| !self.stepped && self.length >= SETTLED && *off <= LONGEST_OFF);
        self.vouched.map(|[earliest, _]| earliest - ended).or(steady).map(|off| off.max(0))
    }
}

/// The state of the mapping at one instant, so that all times in an answer agree.
#[derive(Clone, Default)]
pub struct Mapping {
    boots: BTreeMap<u32, Boot>,
}

impl Mapping {
    /// A boot that was never logged is placed at the epoch.
    pub fn wall(&self, time: BootTime) -> Time<Wall> {
        self.boots.get(&time.boot).map_or(Time::ZERO, |boot| boot.started) + time.uptime.nanos()
    }

    /// The boot and uptime at which this mapping was taken.
    pub fn current(&self) -> BootTime {
        let (boot, length) =
            self.boots.last_key_value().map_or((0, 0), |(number, boot)| (*number, boot.length));
        BootTime { boot, uptime: Time::at(length) }
    }

    pub fn now(&self) -> Time<Wall> {
        self.wall(self.current())
    }

    pub fn synced(&self) -> bool {
        self.boots.last_key_value().is_some_and(|(_, boot)| boot.synced)
    }

    /// Whether a time service set the clock at any time in that boot, which dates all of it.
    pub fn was_synced(&self, boot: u32) -> bool {
        self.boots.get(&boot).is_some_and(|boot| boot.synced)
    }

    /// How long the machine has run since `time`, and has been off as far as its clocks can be believed. A step of
    /// the clock adds nothing to it.
    pub fn age(&self, time: BootTime) -> Nanos {
        // `ended` is the earliest that the boots so far can have ended.
        let (mut age, mut ended) = (-time.uptime.nanos(), None);
        for boot in self.boots.range(time.boot..).map(|(_, boot)| boot) {
            let off = ended.and_then(|ended| boot.off_since(ended)).unwrap_or(0);
            age = age.saturating_add(off).saturating_add(boot.length);
            let started = ended.map(|ended| ended + off).max(boot.vouched.map(|[_, latest]| latest));
            ended = started.map(|started| started + boot.length);
        }
        age.max(0)
    }

    /// Moves boots whose clock was never set, just far enough that boots do not overlap.
    fn put_in_order(&mut self) {
        let mut earliest = None;
        for boot in self.boots.values_mut() {
            if let Some(earliest) = earliest.filter(|_| !boot.synced) {
                boot.started = boot.started.max(earliest);
            }
            earliest = (boot.synced || earliest.is_some()).then_some(boot.started + boot.length);
        }
        let mut next_start = Time::MAX;
        for boot in self.boots.values_mut().rev() {
            if !boot.synced {
                boot.started = boot.started.min(next_start - boot.length);
            }
            next_start = boot.started;
        }
    }

    fn learn(&mut self, reading: &Reading) {
        let known = self.boots.get(&reading.boot);
        let started = reading.boot_wall();
        // A clock that was set stays good when its time service goes away, until it steps.
        let still_set =
            known.is_some_and(|boot| boot.synced && (boot.started - started).saturating_abs() < STEP);
        let length = known.map_or(0, |boot| boot.length).max(reading.uptime_ns.nanos());
        let vouched = match known.and_then(|boot| boot.vouched) {
            Some([earliest, latest]) if reading.synced => Some([earliest.min(started), latest.max(started)]),
            before => before.or(reading.synced.then_some([started; 2])),
        };
        let stepped =
            known.is_some_and(|boot| boot.stepped || (boot.started - started).saturating_abs() >= STEP);
        let synced = reading.synced || still_set;
        self.boots.insert(reading.boot, Boot { started, length, synced, vouched, stepped });
    }
}

struct State {
    log: File,
    mapping: Mapping,
    last: Reading,
    /// The last reading is not on disk yet.
    unsaved: bool,
}

pub struct ClockLog {
    clock: Arc<dyn Clock>,
    state: Mutex<State>,
}

impl ClockLog {
    /// Opens the log at `path`. `footage` is the end of each stored segment: it shows how long each boot ran,
    /// and keeps boot numbers rising even if the log was lost.
    pub fn open(path: &Path, clock: Arc<dyn Clock>, footage: &[BootTime]) -> Result<Self> {
        let cannot = || format!("cannot open the clock log {}", path.display());
        let log = File::options().append(true).create(true).open(path).with_context(cannot)?;
        let readings: Vec<Reading> = logfile::read(path, FORMAT)?;
        let mut mapping = Mapping::default();
        readings.iter().for_each(|reading| mapping.learn(reading));
        for end in footage {
            let unknown =
                Boot { started: Time::ZERO, length: 0, synced: false, vouched: None, stepped: true };
            let boot = mapping.boots.entry(end.boot).or_insert(unknown);
            boot.length = boot.length.max(end.uptime.nanos());
        }

        let (boot_id, newest) = (clock.boot_id(), mapping.current());
        let same_boot =
            readings.last().is_some_and(|last| last.boot == newest.boot && last.boot_id == boot_id)
                && newest.uptime <= clock.uptime() + SECOND;
        let last = read(&*clock, newest.boot + u32::from(!same_boot), boot_id);
        mapping.learn(&last);
        let clock_log = Self { clock, state: Mutex::new(State { log, mapping, last, unsaved: true }) };
        clock_log.mapping();
        Ok(clock_log)
    }

    /// Reads the clocks, logs any step, and gives the mapping as it now stands.
    pub fn mapping(&self) -> Mapping {
        let mut state = lock(&self.state);
        let reading = read(&*self.clock, state.last.boot, state.last.boot_id.clone());
        let stepped = (reading.boot_wall() - state.last.boot_wall()).saturating_abs() >= STEP;
        if stepped || reading.synced != state.last.synced {
            state.mapping.learn(&reading);
            (state.last, state.unsaved) = (reading.clone(), true);
        }
        if state.unsaved {
            // Twice, since a boot's footage has no date without it. On a full disk the next call tries again.
            let lines = logfile::line(&state.last).repeat(2);
            state.unsaved =
                state.log.write_all(lines.as_bytes()).and_then(|()| state.log.sync_data()).is_err();
        }
        let mut mapping = state.mapping.clone();
        mapping.boots.entry(reading.boot).and_modify(|boot| boot.length = reading.uptime_ns.nanos());
        mapping.put_in_order();
        mapping
    }
}

fn read(clock: &dyn Clock, boot: u32, boot_id: String) -> Reading {
    // Being descheduled between the two clocks would look like a step, so keep the tightest of a few tries.
    let pair = |_| {
        let (before, wall, after) = (clock.uptime(), clock.wall(), clock.uptime());
        (after - before, before, wall)
    };
    let (_, uptime_ns, wall_ns) = (0..3).map(pair).min().expect("three tries");
    Reading { format: FORMAT, boot, boot_id, uptime_ns, wall_ns, synced: clock.synced() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::FakeClock;

    const TODAY: Time<Wall> = Time::at(1_800_000_000 * SECOND);
    const HOUR: Nanos = 3600 * SECOND;

    fn at(boot: u32, uptime: Nanos) -> BootTime {
        BootTime { boot, uptime: Time::at(uptime) }
    }

    #[test]
    fn setting_the_clock_corrects_earlier_footage_and_ages_nothing() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let clock = FakeClock::booted("a", Time::ZERO, false);
        let clock_log = ClockLog::open(log.path(), clock.clone(), &[]).unwrap();
        clock.run(HOUR);
        let footage = clock_log.mapping().current();
        clock.run(30 * SECOND);
        for booted_at in [TODAY, TODAY - 5 * HOUR] {
            clock.set(booted_at);
            let mapping = clock_log.mapping();
            assert_eq!(mapping.wall(footage), booted_at + HOUR);
            assert_eq!(mapping.now() - mapping.wall(footage), 30 * SECOND);
            assert_eq!(mapping.age(footage), 30 * SECOND);
        }
        let rebooted =
            ClockLog::open(log.path(), FakeClock::booted("b", TODAY + 99 * HOUR, true), &[]).unwrap();
        assert_eq!(rebooted.mapping().wall(footage), TODAY - 4 * HOUR);
    }

    #[test]
    fn a_restart_keeps_the_boot_and_a_reboot_starts_the_next() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let boot_of = |id| {
            ClockLog::open(log.path(), FakeClock::booted(id, TODAY, true), &[])
                .unwrap()
                .mapping()
                .current()
                .boot
        };
        assert_eq!([boot_of("a"), boot_of("a"), boot_of("b")], [1, 1, 2]);
    }

    #[test]
    fn a_boot_in_1970_comes_after_the_footage_before_it() {
        for (first_boot, synced) in [(TODAY, true), (Time::ZERO, false)] {
            let log = tempfile::NamedTempFile::new().unwrap();
            ClockLog::open(log.path(), FakeClock::booted("a", first_boot, synced), &[]).unwrap();
            let clock = FakeClock::booted("b", Time::ZERO, false);
            let clock_log = ClockLog::open(log.path(), clock.clone(), &[at(1, HOUR)]).unwrap();
            clock.run(120 * SECOND);
            let mapping = clock_log.mapping();
            assert_eq!(mapping.now() - mapping.wall(at(1, HOUR)), 120 * SECOND);
            assert_eq!(mapping.age(at(1, HOUR - SECOND)), 121 * SECOND);
            assert!(!mapping.synced());
        }
    }

    #[test]
    fn time_switched_off_counts_once_the_clock_can_be_believed() {
        const DAY: Nanos = 24 * HOUR;
        // Whether the first boot was synced; then the second's start, whether it is synced, and how long it has run.
        for (was_synced, start, synced, uptime, off) in [
            (true, 30 * DAY, true, SECOND, 30 * DAY - HOUR),
            (true, 30 * DAY, false, HOUR, 30 * DAY - HOUR),
            (true, 30 * DAY, false, SECOND, 0),
            (true, 3000 * DAY, false, HOUR, 0),
            (true, -30 * DAY, true, HOUR, 0),
            (false, 30 * DAY, true, HOUR, 0),
        ] {
            let log = tempfile::NamedTempFile::new().unwrap();
            ClockLog::open(log.path(), FakeClock::booted("a", TODAY, was_synced), &[]).unwrap();
            let clock = FakeClock::booted("b", TODAY + start, synced);
            let clock_log = ClockLog::open(log.path(), clock.clone(), &[at(1, HOUR)]).unwrap();
            clock.run(uptime);
            assert_eq!(clock_log.mapping().age(at(1, HOUR)), uptime + off, "{start} {synced} {uptime}");
            clock.step(90 * DAY);
            assert!(clock_log.mapping().age(at(1, HOUR)) <= uptime + off, "a step aged it");
        }
    }

    #[test]
    fn a_damaged_line_or_a_lost_log_is_survived() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let line = logfile::line(&read(&*FakeClock::booted("a", TODAY, true), 1, "a".into()));
        let clean = line.repeat(2).into_bytes();
        for index in (0..clean.len()).filter(|index| *index != line.len()) {
            let mut bytes = clean.clone();
            bytes[index] ^= 4;
            assert_eq!(logfile::parse::<Reading>(&bytes, FORMAT).unwrap().last().unwrap().wall_ns, TODAY);
        }
        let clock_log =
            ClockLog::open(log.path(), FakeClock::booted("z", TODAY, true), &[at(7, HOUR)]).unwrap();
        assert_eq!(clock_log.mapping().current().boot, 8, "a lost log must not reuse a boot number");
    }
}
