//! Sets, releases and lists holds.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Hold, HoldSet, bytes};
use crate::api::{Body, Call, Code, Lane, Operation, Problem, Stamp, When, range};
use crate::archive::Archive;
use crate::archive::catalog::Catalog;
use crate::name::Name;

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
        change(archive, &call.name()?, self.0.as_ref())?;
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
        let (set, catalog) = archive.lock_holds()?;
        let listed = |(name, hold): (&Name, &Hold)| ListedHold {
            name: name.clone(),
            cameras: hold.cameras.clone(),
            start: hold.span_ns.start.into(),
            end: hold.span_ns.end.into(),
            note: hold.note.clone(),
            bytes: catalog.rings.iter().map(|listed| bytes(listed, &[hold])).sum(),
        };
        Ok(HoldList { holds: set.holds.iter().map(listed).collect() })
    }
}

impl HoldRange {
    /// A hold on those of its cameras that have footage of that time, or may yet.
    fn resolve(&self, catalog: &Catalog) -> Result<Hold, Problem> {
        let note = self.note.clone().unwrap_or_default();
        if note.chars().count() > LONGEST_NOTE {
            return Err(Problem::invalid(format!("note has over {LONGEST_NOTE} characters")));
        }
        let mapping = &catalog.mapping;
        let span = range(&self.start, &self.end, mapping.now())?;
        let mut cameras = catalog.select(self.cameras.as_deref().unwrap_or_default())?;
        cameras.retain(|name| {
            catalog.cameras.get(name).is_some_and(|camera| camera.may_yet_record(span, mapping))
                || catalog.rings_of(name).any(|listed| {
                    !(listed.segments_in(span, mapping).is_empty()
                        && listed.video_in(span, mapping).is_empty())
                })
        });
        if cameras.is_empty() {
            return Err(Problem::new(Code::NoFootage, "there is no footage of that time to hold"));
        }
        Ok(Hold { cameras, span_ns: span, note, segments: BTreeMap::new(), pins: BTreeMap::new() })
    }
}

fn add(set: &mut HoldSet, name: &Name, hold: Hold, catalog: &Catalog) -> Result<(), Problem> {
    match set.holds.get_mut(name) {
        // Set again with a new note, it still keeps the footage that has moved out of its range.
        Some(old) if old.span_ns == hold.span_ns && old.cameras == hold.cameras => old.note = hold.note,
        _ => _ = set.holds.insert(name.clone(), hold),
    }
    set.gather(catalog);
    if !set.fits(catalog) {
        let message =
            "holds may take only half of retention.max_bytes: export the footage, or release a hold";
        return Err(Problem::new(Code::Full, message));
    }
    if set.holds.len() > MOST_HOLDS {
        return Err(Problem::new(Code::Full, format!("a device has at most {MOST_HOLDS} holds")));
    }
    Ok(())
}

/// With `None`, releases the hold.
pub fn change(archive: &Archive, name: &Name, wanted: Option<&HoldRange>) -> Result<(), Problem> {
    let (mut set, catalog) = archive.lock_holds()?;
    let mut next = set.clone();
    if let Some(wanted) = wanted {
        add(&mut next, name, wanted.resolve(&catalog)?, &catalog)?;
    } else if next.holds.remove(name).is_none() {
        return Err(Problem::new(Code::NotFound, format!("there is no hold {name}")));
    }
    archive.reserve.lend(|| archive.holds.save(&next))?;
    next.protect(&catalog);
    *set = next;
    Ok(())
}
