//! What people can see of a moment: thumbnails, clips, exports, and the signed links that lead to them.

mod clip;
mod export;
mod given;
mod links;
mod mark;
mod request;

use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use clip::{LONGEST_CLIP, clip};
pub use export::{Export, LONGEST_EXPORT};
pub use given::{Given, Recall};
pub use links::Medium;
pub use mark::Mark;
pub use request::GetEvidence;

use crate::api::{Code, Problem};
use crate::archive::{Archive, Picture, Place, nearest};
use crate::name::excerpt;
use crate::sync::lock;
use crate::time::{Nanos, Span, Time, Wall};
use clip::clip_length;
use links::Links;

/// A browser fetches one clip in several parts.
const CLIPS_KEPT: usize = 3;

/// A clip with its place and the times of its pictures, as those may grow or go.
type MadeClip = (Place, Vec<Span<Wall>>, Arc<[u8]>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Urls {
    /// A signed link to a JPEG. There are no links if HTTP is off, or the camera keeps no pictures.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(url)]
    pub thumbnail_url: Option<String>,
    /// A signed link to an MP4 that begins at `start`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(url)]
    pub clip_url: Option<String>,
}

pub struct Evidence {
    archive: Arc<Archive>,
    /// Those who have given moments out.
    givers: Vec<Arc<dyn Recall>>,
    /// Set once HTTP is served.
    links: OnceLock<Links>,
    /// The latest first.
    clips: Mutex<Vec<MadeClip>>,
}

fn part(place: &Place, start: Time<Wall>, length: Nanos) -> Place {
    Place {
        span: Span { start: place.span.start.max(start), end: place.span.end.min(start + length) },
        ..place.clone()
    }
}

/// Subjects' boxes are in the whole picture, so that is what shows them, even for a moment in a zone.
fn showing(place: Place, mark: Option<&Mark>) -> Place {
    Place { zone: place.zone.filter(|_| mark.is_none()), ..place }
}

impl Evidence {
    pub fn new(archive: Arc<Archive>, givers: Vec<Arc<dyn Recall>>) -> Self {
        Self { archive, givers, links: OnceLock::new(), clips: Mutex::default() }
    }

    /// An event counts as an answer with one moment.
    pub fn recall(&self, answer_id: &Option<String>, event_id: &Option<String>) -> Result<Given, Problem> {
        let ((Some(id), None) | (None, Some(id))) = (answer_id, event_id) else {
            return Err(Problem::invalid("give either answer_id or event_id"));
        };
        for giver in &self.givers {
            if let Some(given) = giver.recall(id.trim())? {
                return Ok(given);
            }
        }
        let message =
            format!("this device has given no answer or event {:?}, or has forgotten it", excerpt(id));
        Err(Problem::new(Code::UnknownAnswer, message))
    }

    /// From now on, moments get links that start with `base`.
    pub fn start_linking(&self, base: &str) -> Result<()> {
        let config = self.archive.config();
        let _ = self.links.set(Links::open(&config.data_dir, base, config.http.link_lifetime.0)?);
        Ok(())
    }

    /// The clip runs on for `further` past the place's end.
    pub fn urls(&self, place: Place, mark: Option<&Mark>, further: Nanos) -> Urls {
        let keeps_pictures = self.archive.cameras().retention(&place.camera).pictures > 0;
        let Some(links) = self.links.get().filter(|_| keeps_pictures) else { return Urls::default() };
        let now = self.archive.now();
        let mut place = showing(place, mark);
        let thumbnail_url = Some(links.url(Medium::Thumbnail, &place, mark, now));
        place.span.end = place.span.end + further;
        Urls { thumbnail_url, clip_url: Some(links.url(Medium::Clip, &place, None, now)) }
    }

    /// What the part of a link after `media/` asks for.
    pub fn read_link(&self, link: &str) -> Result<(Medium, Place, Option<Mark>), Problem> {
        let links = self.links.get().ok_or(Problem::new(Code::Forbidden, "this device gives no links"))?;
        links.read(link, self.archive.now()).map_err(|cause| Problem::new(Code::Forbidden, cause))
    }

    pub fn forget_clips(&self) {
        lock(&self.clips).clear();
    }

    /// Where the clip of `place` ends, which is early if it is too long or its pictures stop.
    fn clip_end(&self, place: &Place) -> Result<Option<Time<Wall>>, Problem> {
        let start = place.span.start;
        let pictures = self.archive.pictures(&part(place, start, LONGEST_CLIP), &self.archive.mapping())?;
        Ok(pictures.last().map(|(shown, _)| start + clip_length(start, shown.end)))
    }

    pub fn medium(&self, medium: Medium, place: &Place, mark: Option<&Mark>) -> Result<Arc<[u8]>, Problem> {
        let mapping = &self.archive.mapping();
        let made = match medium {
            Medium::Thumbnail => {
                let middle = mark.map_or(place.span.start + place.span.length() / 2, |mark| mark.time);
                let mut pictures =
                    self.archive.pictures(&part(place, middle - LONGEST_CLIP / 2, LONGEST_CLIP), mapping)?;
                // A picture of another time would have its subjects elsewhere.
                let shown = pictures.iter().find(|(shown, _)| shown.start <= middle && middle < shown.end);
                match mark.zip(shown.and_then(|(_, picture)| picture.read())) {
                    Some((mark, jpeg)) => Some(mark.draw(&jpeg)?.into()),
                    None => nearest(&mut pictures, middle).map(Into::into),
                }
            }
            Medium::Clip => {
                // Locked throughout, so that one clip is encoded at a time.
                let mut kept = lock(&self.clips);
                let pictures =
                    self.archive.pictures(&part(place, place.span.start, LONGEST_CLIP), mapping)?;
                let times = Vec::from_iter(pictures.iter().map(|(shown, _)| *shown));
                if let Some((.., mp4)) = kept.iter().find(|(of, shown, _)| of == place && *shown == times) {
                    return Ok(mp4.clone());
                }
                let mp4: Option<Arc<[u8]>> =
                    clip(place.span.start, &pictures, Picture::read)?.map(Into::into);
                kept.splice(0..0, mp4.clone().map(|mp4| (place.clone(), times, mp4)));
                kept.truncate(CLIPS_KEPT);
                mp4
            }
        };
        let why = "they have expired, were erased or were never stored";
        made.ok_or_else(|| {
            Problem::new(Code::NoPictures, format!("{} has no pictures of that time: {why}", place.camera))
        })
    }
}
