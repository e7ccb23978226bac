//! What each camera was doing, and what has expired. Ticks say what was seen; this says why the rest is missing.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::format::Reason;
use super::retention::Shortage;
use crate::files;
use crate::name::Name;
use crate::state::logfile;
use crate::sync::lock;
use crate::time::{BootTime, Mapping, Nanos, SECOND, Span, Stream, Time, Wall};

const FORMAT: u32 = 1;
/// Of each kind, for each camera. Older time has only the reasons that its ticks carry.
const MOST_ENTRIES: usize = 4000;
/// A connection that takes no longer than this belongs to the pause or the restart before it.
const PROMPT: Nanos = 15 * SECOND;
/// The most footage that is on its way to the disk when a daemon dies.
const UNSAVED: Nanos = 20 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Recording,
    Connecting,
    Missing(Reason),
    /// It is not in the settings, or its footage is not tied to the clock.
    Unwatched,
}

#[derive(Clone, Serialize, Deserialize)]
struct Change {
    at: BootTime,
    doing: Activity,
    zones: Vec<Name>,
    /// The camera had no footage before it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_first: bool,
}

/// Some time, on the clock that its footage was stored by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredSpan {
    Boot(u32, Span<Stream>),
    Dated(Span<Wall>),
}

impl StoredSpan {
    fn placed(self, mapping: &Mapping) -> Span<Wall> {
        match self {
            Self::Boot(boot, span) => span.placed(mapping.wall(BootTime { boot, uptime: Time::ZERO })),
            Self::Dated(span) => span,
        }
    }

    /// Takes in `next`, if that follows with no break.
    fn join(&mut self, next: Self) -> bool {
        match (self, next) {
            (Self::Boot(boot, span), Self::Boot(same, next)) if (*boot, span.end) == (same, next.start) => {
                span.end = next.end
            }
            (Self::Dated(span), Self::Dated(next)) if span.end == next.start => span.end = next.end,
            _ => return false,
        }
        true
    }
}

/// The latest time that footage went before it was due.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    pub at: BootTime,
    /// How much longer it was to be kept.
    pub early_ns: Nanos,
    pub shortage: Shortage,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Change(Change),
    /// With its zone.
    Expired(Option<Name>, StoredSpan),
    Cut(Cut),
}

#[derive(Serialize, Deserialize)]
struct Line {
    format: u32,
    camera: Name,
    #[serde(flatten)]
    entry: Entry,
}

#[derive(Serialize, Deserialize)]
struct Pulse {
    format: u32,
    at: BootTime,
}

#[derive(Default)]
struct CameraHistory {
    changes: Vec<Change>,
    expired: Vec<(Option<Name>, StoredSpan)>,
    cut: Option<Cut>,
}

impl CameraHistory {
    fn take(&mut self, entry: Entry) {
        match entry {
            Entry::Change(change) => self.changes.push(change),
            Entry::Expired(zone, when) => {
                let latest = self.expired.iter_mut().rfind(|(other, _)| *other == zone);
                if !latest.is_some_and(|(_, latest)| latest.join(when)) {
                    self.expired.push((zone, when));
                }
            }
            Entry::Cut(cut) => self.cut = Some(cut),
        }
        self.changes.drain(..self.changes.len().saturating_sub(MOST_ENTRIES));
        // Recording whose expiry is forgotten would pass for damage, so that is forgotten with it.
        for (_, when) in self.expired.drain(..self.expired.len().saturating_sub(MOST_ENTRIES)) {
            if let StoredSpan::Boot(boot, span) = when {
                self.changes.retain(|change| change.at >= BootTime { boot, uptime: span.end });
            }
        }
    }

    fn entries(&self) -> impl Iterator<Item = Entry> {
        let expired = self.expired.iter().map(|(zone, when)| Entry::Expired(zone.clone(), *when));
        self.changes.iter().cloned().map(Entry::Change).chain(expired).chain(self.cut.map(Entry::Cut))
    }
}

#[derive(Default)]
struct State {
    cameras: BTreeMap<Name, CameraHistory>,
    /// Lines that wait for room on the disk.
    unsaved: String,
    /// How many the file has, with those.
    lines: usize,
    /// When the daemon before this one was last known to run, until its end has been noted.
    last_pulse: Option<BootTime>,
    is_closed: bool,
}

/// Gives the span of a camera's latest tick, and the boot that it is on.
type LastTick<'a> = &'a dyn Fn(&Name) -> Option<(u32, Span<Stream>)>;

/// One view's history, on the wall clock.
#[derive(Default)]
pub struct ViewHistory {
    /// In order, and end to end. A period with no reason is one of recording.
    pub periods: Vec<(Span<Wall>, Option<Reason>)>,
    pub expired: Vec<Span<Wall>>,
}

pub struct History {
    path: PathBuf,
    state: Mutex<State>,
    saving: Mutex<()>,
}

fn line(camera: &Name, entry: Entry) -> String {
    logfile::line(&Line { format: FORMAT, camera: camera.clone(), entry })
}

impl State {
    fn add(&mut self, camera: &Name, entry: Entry) {
        self.unsaved += &line(camera, entry.clone());
        self.lines += 1;
        self.cameras.entry(camera.clone()).or_default().take(entry);
    }

    /// The cameras that were last known to be watched, with their latest change.
    fn watched(&self) -> Vec<(Name, Change)> {
        let latest = self.cameras.iter().filter_map(|(name, own)| Some((name, own.changes.last()?)));
        let watched = latest.filter(|(_, last)| last.doing != Activity::Unwatched);
        watched.map(|(name, last)| (name.clone(), last.clone())).collect()
    }

    fn note(
        &mut self,
        camera: &Name,
        doing: Activity,
        zones: Vec<Name>,
        seen: BootTime,
        last_tick: LastTick,
    ) {
        let before = self.cameras.get(camera).and_then(|own| own.changes.last());
        if before.map_or(doing == Activity::Unwatched, |last| (last.doing, &last.zones) == (doing, &zones)) {
            return;
        }
        // A change is seen only some time after it: a stall, once its time-out has passed.
        let (tick, earliest) = (last_tick(camera), before.map(|last| last.at));
        let edge = tick.and_then(|(boot, span)| match (before.map(|last| last.doing), doing) {
            (Some(Activity::Recording), _) => Some(BootTime { boot, uptime: span.end }),
            (_, Activity::Recording) => Some(BootTime { boot, uptime: span.start }),
            _ => None,
        });
        let at = edge.filter(|edge| Some(*edge) >= earliest).unwrap_or(seen);
        let (at, is_first) =
            (earliest.map_or(at, |earliest| at.max(earliest)), before.is_none() && tick.is_none());
        self.add(camera, Entry::Change(Change { at, doing, zones, is_first }));
    }

    /// A pause outlasts the daemon.
    fn stop(&mut self, seen: BootTime, last_tick: LastTick) {
        for (camera, Change { doing, zones, .. }) in self.watched() {
            if doing != Activity::Missing(Reason::Paused) {
                self.note(&camera, Activity::Missing(Reason::DaemonStopped), zones, seen, last_tick);
            }
        }
    }
}

impl History {
    pub fn open(data_dir: &Path) -> Result<Self> {
        let path = data_dir.join("history.log");
        let mut state = State::default();
        for Line { camera, entry, .. } in logfile::read(&path, FORMAT)? {
            state.cameras.entry(camera).or_default().take(entry);
            state.lines += 1;
        }
        let pulses: Vec<Pulse> = logfile::read(&path.with_extension("pulse"), FORMAT)?;
        let changes = state.cameras.values().filter_map(|own| Some(own.changes.last()?.at));
        state.last_pulse = pulses.iter().map(|pulse| pulse.at).chain(changes).max();
        Ok(Self { path, state: Mutex::new(state), saving: Mutex::default() })
    }

    /// Times at which the machine is known to have run.
    pub fn instants(&self) -> Vec<BootTime> {
        let state = lock(&self.state);
        let changes = state.cameras.values().flat_map(|own| &own.changes);
        changes.map(|change| change.at).chain(state.last_pulse).collect()
    }

    /// Notes what changes `present` shows, which has each camera of the settings with its zones.
    pub fn observe(
        &self,
        now: BootTime,
        present: impl FnOnce() -> BTreeMap<Name, (Activity, Vec<Name>)>,
        last_tick: LastTick,
    ) {
        let mut state = lock(&self.state);
        if state.is_closed {
            return;
        }
        if let Some(pulse) = state.last_pulse.take() {
            // Ticks that end long before the last pulse were lost, and not just on their way.
            let is_recent =
                |&(boot, span): &(u32, Span<Stream>)| BootTime { boot, uptime: span.end + UNSAVED } >= pulse;
            state.stop(pulse, &|camera| last_tick(camera).filter(is_recent));
        }
        let mut present = present();
        for (camera, _) in state.watched() {
            present.entry(camera).or_insert((Activity::Unwatched, Vec::new()));
        }
        for (camera, (doing, zones)) in present {
            state.note(&camera, doing, zones, now, last_tick);
        }
    }

    /// Notes that the daemon stops, and nothing after that.
    pub fn close(&self, now: BootTime, last_tick: LastTick) {
        let mut state = lock(&self.state);
        state.stop(now, last_tick);
        state.is_closed = true;
    }

    pub fn expired(&self, camera: &Name, zone: Option<&Name>, when: StoredSpan) {
        lock(&self.state).add(camera, Entry::Expired(zone.cloned(), when));
    }

    pub fn was_cut(&self, camera: &Name, cut: Cut) {
        lock(&self.state).add(camera, Entry::Cut(cut));
    }

    pub fn cut(&self, camera: &Name) -> Option<Cut> {
        lock(&self.state).cameras.get(camera)?.cut
    }

    /// Writes what is new. On a full disk that stays in memory, for the next call.
    pub fn save(&self) -> Result<()> {
        let (_saving, mut state) = (lock(&self.saving), lock(&self.state));
        let (waiting, lines) = (state.unsaved.len(), state.lines);
        if waiting == 0 {
            return Ok(());
        }
        let kept: usize = state.cameras.values().map(|own| own.changes.len() + own.expired.len()).sum();
        if lines > 2 * kept + MOST_ENTRIES {
            let all = state.cameras.iter().flat_map(|(name, own)| own.entries().map(|one| line(name, one)));
            let whole = String::from_iter(all);
            drop(state);
            files::write_whole(&self.path, whole.as_bytes())?;
            state = lock(&self.state);
            state.lines -= lines - kept;
        } else {
            let new = state.unsaved.clone();
            drop(state);
            let mut file = File::options().append(true).create(true).open(&self.path)?;
            let length = file.metadata()?.len();
            // Half of a batch would be written again with the rest.
            file.write_all(new.as_bytes()).inspect_err(|_| drop(file.set_len(length)))?;
            state = lock(&self.state);
        }
        state.unsaved.drain(..waiting);
        Ok(())
    }

    /// Says that the daemon still runs. It is written in place, which takes no new room.
    pub fn pulse(&self, at: BootTime) -> Result<()> {
        let path = self.path.with_extension("pulse");
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        let text = logfile::line(&Pulse { format: FORMAT, at });
        Ok(file.write_all_at(format!("{text:\n<128}").as_bytes(), 0)?)
    }

    pub fn of_view(&self, camera: &Name, zone: Option<&Name>, mapping: &Mapping) -> ViewHistory {
        let state = lock(&self.state);
        let Some(CameraHistory { changes, expired, .. }) = state.cameras.get(camera) else {
            return ViewHistory::default();
        };
        let doing = |change: &Change| {
            let is_there = zone.is_none_or(|zone| change.zones.contains(zone));
            if is_there { change.doing } else { Activity::Unwatched }
        };
        let mut periods = Vec::<(Span<Wall>, Option<Reason>)>::new();
        if let Some(first) = changes.first().filter(|first| first.is_first) {
            periods.push((Span { start: Time::MIN, end: mapping.wall(first.at) }, Some(Reason::NotRecorded)));
        }
        for (index, change) in changes.iter().enumerate() {
            let (before, next) = (periods.last(), changes.get(index + 1));
            let start = before.map_or(mapping.wall(change.at), |(span, _)| span.end);
            let span = Span { start, end: next.map_or(Time::MAX, |next| mapping.wall(next.at).max(start)) };
            let reason = match (doing(change), next.map(doing)) {
                (Activity::Recording, _) => None,
                (Activity::Unwatched, _) => Some(Reason::NotRecorded),
                (Activity::Missing(reason), _) => Some(reason),
                (Activity::Connecting, Some(Activity::Missing(Reason::Stalled))) => Some(Reason::Stalled),
                (Activity::Connecting, Some(Activity::Recording)) if span.length() <= PROMPT => {
                    before.and_then(|(_, reason)| *reason).or(Some(Reason::NotRecorded))
                }
                (Activity::Connecting, _) => Some(Reason::CameraDown),
            };
            periods.push((span, reason));
        }
        let own = expired.iter().filter(|(other, _)| other.as_ref() == zone);
        ViewHistory { periods, expired: own.map(|(_, when)| when.placed(mapping)).collect() }
    }
}
