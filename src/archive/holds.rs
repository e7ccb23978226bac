//! Footage that must not expire or be erased. A hold is pinned to the clocks that its footage is stored by, so neither
//! a step of the wall clock nor a new date for an import can move it off.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use anyhow::Result;
use rusqlite::Connection;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Archive;
use super::cameras::Cameras;
use super::store::{Segment, Timebase};
use super::stored::Stored;
use crate::api::{Body, Call, Code, Lane, Operation, Problem, Stamp, When, range};
use crate::files;
use crate::name::Name;
use crate::state::{Migration, StateFile, json};
use crate::sync::lock;
use crate::time::{Mapping, Span, Stream, Wall};

const MIGRATIONS: &[Migration] = &[
    Migration::Sql("CREATE TABLE holds (name TEXT UNIQUE NOT NULL, json TEXT NOT NULL)"),
    Migration::Import { from: "holds.json", import },
];
const MOST_HOLDS: usize = 256;
const LONGEST_NOTE: usize = 500;

/// Keep a range of footage from expiry and erasure. An empty payload releases the hold.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SetHold(pub Option<HoldRange>);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct HoldRange {
    /// All, if absent or empty.
    #[schemars(with = "Option<Vec<Name>>")]
    pub cameras: Option<Vec<String>>,
    #[schemars(with = "When")]
    pub start: String,
    #[schemars(with = "When")]
    pub end: String,
    #[schemars(length(max = LONGEST_NOTE))]
    pub note: Option<String>,
}

/// List the holds.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListHolds {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HoldList {
    pub holds: Vec<ListedHold>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Hold")]
pub struct ListedHold {
    pub name: Name,
    pub cameras: BTreeSet<Name>,
    pub start: Stamp,
    pub end: Stamp,
    pub note: String,
    /// How much of the disk it keeps.
    pub bytes: u64,
}

impl Operation for SetHold {
    type Owner = Archive;
    type Reply = HoldList;
    const TOPIC: &str = "hold/+/set";
    const LANE: Lane = Lane::Quick;

    fn read(body: Body) -> Result<Self, Problem> {
        body.parse_unless_empty().map(Self)
    }

    fn serve(&self, archive: &Archive, call: &Call) -> Result<HoldList, Problem> {
        archive.holds.change(archive, &call.name()?, self.0.as_ref())?;
        ListHolds {}.serve(archive, call)
    }
}

impl Operation for ListHolds {
    type Owner = Archive;
    type Reply = HoldList;
    const TOPIC: &str = "holds";
    const LANE: Lane = Lane::Quick;
    const LISTS: bool = true;

    fn serve(&self, archive: &Archive, _: &Call) -> Result<HoldList, Problem> {
        let Settled { book, rings, .. } = archive.holds.settle(archive)?;
        let listed = |(name, hold): (&Name, &Hold)| ListedHold {
            name: name.clone(),
            cameras: hold.cameras.clone(),
            start: hold.span_ns.start.into(),
            end: hold.span_ns.end.into(),
            note: hold.note.clone(),
            bytes: bytes([hold], &rings),
        };
        Ok(HoldList { holds: book.all.holds.iter().map(listed).collect() })
    }
}

/// A boot's number, or a file's hash.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Clock {
    Boot(u32),
    Media(String),
}

impl Clock {
    fn of(segment: &Segment) -> Self {
        match &segment.header.timebase {
            Timebase::Boot { boot, .. } => Self::Boot(*boot),
            media => Self::Media(media.source().unwrap_or_default()),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Hold {
    cameras: BTreeSet<Name>,
    span_ns: Span<Wall>,
    note: String,
    /// The segments that stay, by each ring's folder under `data_dir`.
    segments: BTreeMap<PathBuf, BTreeSet<u64>>,
    /// The time in them that may not be erased.
    #[serde(default)]
    pins: BTreeMap<PathBuf, Vec<(Clock, Span<Stream>)>>,
}

impl Hold {
    fn pins(&self, stored: &Stored, segment: &Segment) -> impl Iterator<Item = Span<Stream>> {
        let (clock, all) = (Clock::of(segment), self.pins.get(&stored.key).into_iter().flatten());
        all.filter(move |(other, _)| *other == clock).map(|(_, span)| *span)
    }

    fn pin(&mut self, stored: &Stored, segment: &Segment, span: Span<Stream>) {
        let (clock, pins) = (Clock::of(segment), self.pins.entry(stored.key.clone()).or_default());
        match pins.iter_mut().find(|(other, pinned)| *other == clock && pinned.within(span).is_some()) {
            Some((_, pinned)) => {
                *pinned = Span { start: pinned.start.min(span.start), end: pinned.end.max(span.end) }
            }
            None => pins.push((clock, span)),
        }
    }

    fn keeps(&self, stored: &Stored, sequence: u64) -> bool {
        self.segments.get(&stored.key).is_some_and(|kept| kept.contains(&sequence))
    }

    /// Takes in whatever lies in its range now, and lets go of nothing.
    fn gather(&mut self, stored: &Stored, mapping: &Mapping) {
        let had_pins = self.pins.contains_key(&stored.key);
        for segment in stored.ring.segments() {
            let Some(own) = segment.span() else { continue };
            let wanted = self.span_ns.counted_from(stored.zero(&segment, mapping));
            if own.within(wanted).is_some() {
                self.pin(stored, &segment, wanted);
            } else if !had_pins && self.keeps(stored, segment.sequence) {
                // It was held by its number alone, and has moved since. Which part was meant is not known.
                self.pin(stored, &segment, own);
            }
            if self.pins(stored, &segment).any(|pinned| pinned.within(own).is_some()) {
                self.segments.entry(stored.key.clone()).or_default().insert(segment.sequence);
            }
        }
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct All {
    holds: BTreeMap<Name, Hold>,
}

impl All {
    fn gather(&mut self, rings: &[Stored], mapping: &Mapping) {
        for hold in self.holds.values_mut() {
            let own = Vec::from_iter(rings.iter().filter(|stored| hold.cameras.contains(&stored.camera)));
            own.into_iter().for_each(|stored| hold.gather(stored, mapping));
        }
    }

    fn protect(&self, rings: &[Stored]) {
        for stored in rings {
            let kept = self.holds.values().filter_map(|hold| hold.segments.get(&stored.key));
            stored.ring.hold(kept.flatten().copied().collect());
        }
    }

    fn first(&self, covers: impl Fn(&Hold) -> bool) -> Option<&Name> {
        self.holds.iter().find(|(_, hold)| covers(hold)).map(|(name, _)| name)
    }

    /// A hold whose stated range has some of this time.
    pub fn at(&self, camera: &Name, span: Span<Wall>) -> Option<&Name> {
        self.first(|hold| hold.cameras.contains(camera) && hold.span_ns.within(span).is_some())
    }

    /// A hold that keeps some of this time, on the clock of `segment`.
    pub fn on(&self, stored: &Stored, segment: &Segment, span: Span<Stream>) -> Option<&Name> {
        self.first(|hold| hold.pins(stored, segment).any(|pinned| pinned.within(span).is_some()))
    }

    pub fn of_segment(&self, stored: &Stored, sequence: u64) -> Option<&Name> {
        self.first(|hold| hold.keeps(stored, sequence))
    }
}

fn bytes<'a>(holds: impl IntoIterator<Item = &'a Hold> + Clone, rings: &[Stored]) -> u64 {
    let of = |stored: &Stored| -> u64 {
        let mut held = stored.ring.segments();
        held.retain(|segment| holds.clone().into_iter().any(|hold| hold.keeps(stored, segment.sequence)));
        held.iter().map(|segment| segment.all_bytes()).sum()
    };
    rings.iter().map(of).sum()
}

fn file(data_dir: &Path) -> StateFile {
    StateFile::new(data_dir.join("holds.sqlite"), MIGRATIONS)
}

fn import(tables: &Connection, path: &Path) -> Result<()> {
    replace(tables, &files::parse_format(&fs::read(path)?, 1)?)
}

fn replace(tables: &Connection, all: &All) -> Result<()> {
    tables.execute("DELETE FROM holds", [])?;
    for (name, hold) in &all.holds {
        tables.execute("INSERT INTO holds VALUES (?, ?)", (name.as_str(), serde_json::to_string(hold)?))?;
    }
    Ok(())
}

fn read(tables: &Connection) -> Result<All> {
    let holds = json(tables, "SELECT json_group_object(name, json(json)) FROM holds", [])?;
    Ok(All { holds: holds.unwrap_or_default() })
}

pub fn check_holds(data_dir: &Path) -> Result<()> {
    file(data_dir).read(read).map(drop)
}

/// For a command that runs beside the daemon: a hold on the ring in this folder, if there is one.
pub fn hold_on(data_dir: &Path, ring: &Path) -> Result<Option<Name>> {
    let key = ring.strip_prefix(data_dir).unwrap_or(ring);
    Ok(file(data_dir).read(read)?.first(|hold| hold.segments.contains_key(key)).cloned())
}

#[derive(Default)]
pub struct Book {
    pub all: All,
    /// What the file has; `None` until it has been read.
    saved: Option<All>,
}

pub struct Holds {
    file: StateFile,
    book: Mutex<Book>,
    fault: Mutex<Option<String>>,
}

impl Holds {
    pub fn open(data_dir: &Path) -> Self {
        let file = file(data_dir);
        file.upgrade();
        Self { file, book: Mutex::default(), fault: Mutex::default() }
    }

    /// Why the file cannot be read, if it cannot. Nothing is then erased or expired, as any of it may be held.
    pub fn fault(&self) -> Option<String> {
        lock(&self.fault).clone()
    }

    fn save(&self, all: &All) -> Result<()> {
        self.file.write(|tables| replace(tables, all))
    }
}

/// The holds, and the rings that have been told of them. No hold changes while this lives.
pub struct Settled<'a> {
    pub book: MutexGuard<'a, Book>,
    pub rings: Vec<Stored>,
    pub mapping: Mapping,
}

impl Holds {
    /// Tells the rings what is held. A failure also shows as the [`Self::fault`].
    pub fn settle(&self, archive: &Archive) -> Result<Settled<'_>> {
        let (mut book, mapping) = (lock(&self.book), archive.mapping());
        if book.saved.is_none() {
            let all = self.file.read(read);
            *lock(&self.fault) = all.as_ref().err().map(|error| format!("{error:#}"));
            book.all = all?;
            book.saved = Some(book.all.clone());
        }
        let rings = archive.cameras.all_rings(&mapping);
        book.all.gather(&rings, &mapping);
        book.all.protect(&rings);
        // On a full disk the holds stand all the same, and the next call tries again.
        if book.saved.as_ref() != Some(&book.all) && self.save(&book.all).is_ok() {
            book.saved = Some(book.all.clone());
        }
        Ok(Settled { book, rings, mapping })
    }

    fn resolve(
        cameras: &Cameras,
        wanted: &HoldRange,
        rings: &[Stored],
        mapping: &Mapping,
    ) -> Result<Hold, Problem> {
        let (note, named) =
            (wanted.note.clone().unwrap_or_default(), wanted.cameras.as_deref().unwrap_or_default());
        if note.chars().count() > LONGEST_NOTE {
            return Err(Problem::invalid(format!("note has over {LONGEST_NOTE} characters")));
        }
        let span_ns = range(&wanted.start, &wanted.end, mapping.now())?;
        let (layout, chosen) = (cameras.layout.get(), cameras.chosen(named, rings)?);
        let will_have = |name: &Name| {
            layout.cameras.get(name).is_some_and(|camera| camera.may_yet_record(span_ns, mapping))
        };
        let has =
            |stored: &&Stored| will_have(&stored.camera) || !stored.segments_in(span_ns, mapping).is_empty();
        let cameras = rings.iter().filter(|stored| chosen.contains(&stored.camera)).filter(has);
        let cameras = BTreeSet::from_iter(cameras.map(|stored| stored.camera.clone()));
        if cameras.is_empty() {
            return Err(Problem::new(Code::NoFootage, "there is no footage of that time to hold"));
        }
        Ok(Hold { cameras, span_ns, note, segments: BTreeMap::new(), pins: BTreeMap::new() })
    }

    /// Whether the holds leave half of each budget to new footage.
    pub fn fit(cameras: &Cameras, all: &All, rings: &[Stored]) -> bool {
        let (layout, mut rings) = (cameras.layout.get(), rings.to_vec());
        let fits = |rings: &[Stored], budget: u64| bytes(all.holds.values(), rings) <= budget / 2;
        rings.sort_by_key(|stored| stored.camera.clone());
        let mut each = rings.chunk_by(|a, b| a.camera == b.camera);
        all.holds.is_empty()
            || each.all(|own| fits(own, layout.retention(&own[0].camera).max_bytes))
                && fits(&rings, layout.config.retention(None).max_bytes)
    }

    /// With `None`, releases the hold.
    pub fn change(&self, archive: &Archive, name: &Name, wanted: Option<&HoldRange>) -> Result<(), Problem> {
        let cameras = &archive.cameras;
        let Settled { mut book, rings, mapping } = self.settle(archive)?;
        let mut next = book.all.clone();
        match wanted {
            None => drop(
                next.holds
                    .remove(name)
                    .ok_or(Problem::new(Code::NotFound, format!("there is no hold {name}")))?,
            ),
            Some(wanted) => {
                let mut hold = Self::resolve(cameras, wanted, &rings, &mapping)?;
                // Set again with a new note, it still keeps the footage that has moved out of its range.
                if let Some(old) = next
                    .holds
                    .get(name)
                    .filter(|old| (old.span_ns, &old.cameras) == (hold.span_ns, &hold.cameras))
                {
                    hold = Hold { note: hold.note, ..old.clone() };
                }
                next.holds.insert(name.clone(), hold);
                next.gather(&rings, &mapping);
                if !Self::fit(cameras, &next, &rings) {
                    return Err(Problem::new(
                        Code::Full,
                        "holds may take only half of retention.max_bytes: export the footage, or release a hold",
                    ));
                }
                if next.holds.len() > MOST_HOLDS {
                    return Err(Problem::new(Code::Full, format!("a device has at most {MOST_HOLDS} holds")));
                }
            }
        }
        cameras.reserve.lend(|| self.save(&next))?;
        next.protect(&rings);
        *book = Book { all: next.clone(), saved: Some(next) };
        Ok(())
    }
}
