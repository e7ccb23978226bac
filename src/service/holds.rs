//! Footage that must not expire. A hold names its segments, so a step of the clock cannot move it off them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::answer::{Code, Problem};
use super::cameras::Stored;
use super::device::Device;
use super::request::range;
use crate::files;
use crate::name::Name;
use crate::store::Ring;
use crate::sync::lock;
use crate::time::{Span, Wall};

const FORMAT: u32 = 1;
const MOST_HOLDS: usize = 256;
const LONGEST_NOTE: usize = 500;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wanted {
    cameras: Option<Vec<String>>,
    start: String,
    end: String,
    note: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Hold {
    cameras: BTreeSet<Name>,
    span_ns: Span<Wall>,
    note: String,
    /// By each ring's folder under `data_dir`.
    segments: BTreeMap<PathBuf, BTreeSet<u64>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct All {
    holds: BTreeMap<Name, Hold>,
}

pub(super) struct Holds {
    data_dir: PathBuf,
    all: Mutex<All>,
}

impl Holds {
    pub fn open(data_dir: &Path) -> Result<Self> {
        let path = data_dir.join("holds.json");
        let all = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(All::default()),
            bytes => bytes.map_err(Into::into).and_then(|bytes| files::parse_format(&bytes, FORMAT)),
        };
        Ok(Self {
            data_dir: data_dir.into(),
            all: Mutex::new(all.with_context(|| format!("cannot read {}", path.display()))?),
        })
    }

    fn key<'a>(&self, ring: &'a Ring) -> &'a Path {
        ring.folder().strip_prefix(&self.data_dir).unwrap_or(ring.folder())
    }

    fn held<'a>(&self, holds: impl IntoIterator<Item = &'a Hold>, ring: &Ring) -> BTreeSet<u64> {
        holds.into_iter().filter_map(|hold| hold.segments.get(self.key(ring))).flatten().copied().collect()
    }

    fn bytes<'a>(&self, holds: impl IntoIterator<Item = &'a Hold> + Clone, rings: &[Stored]) -> u64 {
        let of = |Stored { ring, .. }: &Stored| -> u64 {
            let held = self.held(holds.clone(), ring);
            ring.segments()
                .iter()
                .filter(|segment| held.contains(&segment.sequence))
                .map(|segment| segment.all_bytes())
                .sum()
        };
        rings.iter().map(of).sum()
    }

    pub fn expire_the_rest(&self, device: &Device) -> Result<()> {
        let all = lock(&self.all);
        device.cameras.expire(&device.timeline.mapping(), |ring| self.held(all.holds.values(), ring))
    }

    fn resolve(&self, device: &Device, wanted: Wanted) -> Result<Hold, Problem> {
        let (mapping, note) = (device.timeline.mapping(), wanted.note.unwrap_or_default());
        if note.chars().count() > LONGEST_NOTE {
            return Err(Problem::invalid(format!("note has over {LONGEST_NOTE} characters")));
        }
        let span_ns = range(&wanted.start, &wanted.end, mapping.now())?;
        let mut hold = Hold { cameras: BTreeSet::new(), span_ns, note, segments: BTreeMap::new() };
        for stored in device.cameras.rings_of(&wanted.cameras.unwrap_or_default(), &mapping)? {
            for segment in stored.segments_in(span_ns, &mapping) {
                hold.cameras.insert(stored.camera.clone());
                hold.segments.entry(self.key(&stored.ring).into()).or_default().insert(segment.sequence);
            }
        }
        Some(hold)
            .filter(|hold| !hold.segments.is_empty())
            .ok_or(Problem::new(Code::NoFootage, "there is no footage of that time to hold"))
    }

    /// With `None`, releases the hold.
    pub fn set(&self, device: &Device, name: &Name, wanted: Option<Wanted>) -> Result<(), Problem> {
        let mut all = lock(&self.all);
        let mut next = all.clone();
        match wanted {
            None => drop(
                next.holds
                    .remove(name)
                    .ok_or(Problem::new(Code::NotFound, format!("there is no hold {name}")))?,
            ),
            Some(wanted) => {
                next.holds.insert(name.clone(), self.resolve(device, wanted)?);
                let (layout, mut rings) =
                    (device.cameras.layout.get(), device.cameras.all_rings(&device.timeline.mapping()));
                let fits =
                    |rings: &[Stored], budget: u64| self.bytes(next.holds.values(), rings) <= budget / 2;
                rings.sort_by_key(|stored| stored.camera.clone());
                let each_fits = rings
                    .chunk_by(|a, b| a.camera == b.camera)
                    .all(|own| fits(own, layout.retention(&own[0].camera).max_bytes));
                if !each_fits || !fits(&rings, layout.config.retention(None).max_bytes) {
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
        files::write_whole(
            &self.data_dir.join("holds.json"),
            json!({ "format": FORMAT, "holds": next.holds }).to_string().as_bytes(),
        )?;
        *all = next;
        Ok(())
    }

    pub fn list(&self, device: &Device) -> Vec<Value> {
        let rings = device.cameras.all_rings(&device.timeline.mapping());
        let describe = |(name, hold): (&Name, &Hold)| {
            let [start, end] =
                [hold.span_ns.start, hold.span_ns.end].map(|time| format!("{:.3}", time.timestamp()));
            json!({ "name": name, "cameras": hold.cameras, "start": start, "end": end, "note": hold.note, "bytes": self.bytes([hold], &rings) })
        };
        lock(&self.all).holds.iter().map(describe).collect()
    }

    pub fn check_free(&self, cameras: &BTreeSet<&Name>, span: Span<Wall>) -> Result<(), Problem> {
        let covers = |hold: &Hold| {
            hold.span_ns.within(span).is_some() && hold.cameras.iter().any(|camera| cameras.contains(camera))
        };
        match lock(&self.all).holds.iter().find(|(_, hold)| covers(hold)) {
            Some((name, _)) => Err(Problem::new(
                Code::Held,
                format!("the hold {name} keeps some of that time: release it first"),
            )),
            None => Ok(()),
        }
    }
}
