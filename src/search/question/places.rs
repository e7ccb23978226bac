//! Finds the names of cameras and zones in a question.

use std::collections::BTreeSet;

use super::description::keys;
use super::vocabulary::phrase_at;
use super::words;
use crate::archive::Archive;
use crate::name::Name;

/// A name counts only after one of these, so that a camera called "van" does not capture "a white van".
const BEFORE: &str = "at/in/on/by/near/from/into/inside/through/enter/leave/left/exit/cross|out of";
/// These go with the name. The others say how the subject moves, and stay.
const SILENT: &str = "at/on/by/near";
/// After one of these, the place is where not to look.
const ELSEWHERE: &str = "not|never|except|but|than|apart";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Places {
    pub cameras: Vec<Name>,
    pub zones: Vec<Name>,
}

/// How many of `keys` spell `name`: "back-door" is also "back door".
fn spells(keys: &[&str], name: &Name) -> Option<usize> {
    let name = name.as_str().to_lowercase();
    let parts = Vec::from_iter(name.split(['-', '_']));
    (keys.first() == Some(&name.as_str())).then_some(1).or(keys.starts_with(&parts).then_some(parts.len()))
}

impl Places {
    /// The names that a question may use: the cameras, and the zones of those `chosen`, or of all if none is.
    pub fn of(archive: &Archive, chosen: &[String]) -> Self {
        let views = archive.catalog(&archive.mapping()).views();
        let among = views.iter().filter(|(name, _)| chosen.is_empty() || chosen.contains(&name.to_string()));
        Self {
            zones: among.flat_map(|(_, zones)| zones).cloned().collect(),
            cameras: views.into_keys().collect(),
        }
    }

    /// Those that `text` names, and the text without them. A name that a camera and a zone share selects neither.
    pub fn named_in(&self, text: &str) -> (Self, String) {
        let (words, mut named) = (words::split(text), Self::default());
        let (keys, mut kept, mut at) = (keys(&words), Vec::new(), 0);
        // The length of the words that name a place from `at` on, after any "or".
        let place = |at: usize, named: &mut Self| {
            let lead = phrase_at(&keys[at..], "the|camera|zone|the camera/zone").unwrap_or(0);
            let spelled = |names: &[Name]| {
                let each = names.iter().flat_map(|name| {
                    [0, lead].map(|lead| Some((lead + spells(&keys[at + lead..], name)?, name.clone())))
                });
                each.flatten().max_by_key(|(length, _)| *length)
            };
            let (camera, zone) = (spelled(&self.cameras), spelled(&self.zones));
            let (list, (length, name)) = match (camera, zone) {
                (Some(camera), zone) if zone.as_ref().is_none_or(|zone| zone.0 < camera.0) => {
                    (&mut named.cameras, camera)
                }
                (camera, Some(zone)) if camera.as_ref().is_none_or(|camera| camera.0 < zone.0) => {
                    (&mut named.zones, zone)
                }
                _ => return None,
            };
            list.push(name);
            Some(length + phrase_at(&keys[at + length..], "camera|zone").unwrap_or(0))
        };
        while at < keys.len() {
            let before = &keys[at.saturating_sub(1)..at];
            let lead = phrase_at(&keys[at..], BEFORE).filter(|_| phrase_at(before, ELSEWHERE).is_none());
            let Some((lead, length)) = lead.and_then(|lead| Some((lead, place(at + lead, &mut named)?)))
            else {
                kept.push(words[at].text);
                at += 1;
                continue;
            };
            if phrase_at(&keys[at..], SILENT).is_none()
                && (keys[at] != "in" || phrase_at(before, "go/went/gone/come/came").is_some())
            {
                kept.extend(words[at..at + lead].iter().map(|word| word.text));
                kept.extend(Some("the place").filter(|_| named.zones.is_empty()));
            }
            at += lead + length;
            while let Some(length) = phrase_at(&keys[at..], "or|and").and_then(|_| place(at + 1, &mut named))
            {
                at += 1 + length;
            }
        }
        (named, kept.join(" "))
    }

    /// The names that `text` spells, whether or not they select anything.
    pub fn spelled_in(&self, text: &str) -> BTreeSet<&Name> {
        let words = words::split(text);
        let keys = keys(&words);
        let names = self.cameras.iter().chain(&self.zones);
        names.filter(|name| (0..keys.len()).any(|at| spells(&keys[at..], name).is_some())).collect()
    }
}
