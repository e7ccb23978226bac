//! Thumbnails and clips from the stored pictures, and the links to them.

use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::cameras::Cameras;
use super::coverage::Place;
use super::layout::check_known;
use super::store::{Picture, Segment};
use crate::api::{Code, Problem};
use crate::config::Config;
use crate::daemon::Daemon;
use crate::daemon::device::open_footage;
use crate::evidence::{LONGEST_CLIP, Mark, Medium, clip, clip_length};
use crate::search::answer::Moment;
use crate::sync::lock;
use crate::time::{Mapping, Nanos, Span, Stream, TICK, Time, Wall};

/// A browser fetches one clip in several parts.
const CLIPS_KEPT: usize = 3;
/// In a segment that was not redrawn, a change may have waited this long for a picture.
const LONGEST_DELAY: Nanos = 8 * TICK;

/// Takes each JPEG, with the time that it shows.
pub type Keep<'a> = &'a mut dyn FnMut(Span<Wall>, Vec<u8>) -> Result<()>;

/// A clip with its place and the times of its pictures, as those may grow or go.
type Made = (Place, Vec<Span<Wall>>, Arc<[u8]>);

/// The latest first.
#[derive(Default)]
pub struct Clips(Mutex<Vec<Made>>);

impl Clips {
    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}

/// Each picture that shows some of `range`, with the part of which it is known to be true.
///
/// If the segment was not redrawn, a picture that stood for longer than any change could wait was true throughout.
/// Any other may have been out of date from the tick after its own.
fn true_pictures(segment: &Segment, range: Span<Stream>) -> impl Iterator<Item = (Span<Stream>, Picture)> {
    let margin = LONGEST_DELAY + TICK;
    let around = segment.pictures_in(Span { start: range.start - margin, end: range.end + margin });
    around.into_iter().filter_map(move |(mut shown, picture)| {
        if !segment.header.redrawn && shown.length() <= LONGEST_DELAY {
            shown.end = shown.end.min(shown.start + TICK);
        }
        Some((shown.within(range)?, picture))
    })
}

impl Cameras {
    /// In order. Imports fill the time that the camera's own pictures leave.
    pub fn pictures(
        &self,
        Place { camera, zone, span }: &Place,
        mapping: &Mapping,
    ) -> Result<Vec<(Span<Wall>, Picture)>, Problem> {
        self.rings_of(&[camera.to_string()], mapping)?;
        check_known(
            &Vec::from_iter(zone.iter().map(ToString::to_string)),
            self.layout.get().zones_of(camera),
            Code::UnknownZone,
        )?;
        let mut found: Vec<(Span<Wall>, Picture)> = Vec::new();
        for snapshot in self.snapshots(camera, zone.as_ref(), mapping) {
            for segment in snapshot.segments() {
                let zero = snapshot.zero(segment, mapping);
                let Some(wanted) = segment.span().and_then(|stored| stored.within(span.counted_from(zero)))
                else {
                    continue;
                };
                for (shown, picture) in true_pictures(segment, wanted) {
                    let shown = shown.placed(zero);
                    let at = found.partition_point(|(other, _)| other.start <= shown.start);
                    let start = found[..at].last().map_or(shown.start, |(before, _)| before.end);
                    let free = Span { start, end: found.get(at).map_or(shown.end, |(after, _)| after.start) };
                    found.splice(at..at, shown.within(free).map(|shown| (shown, picture)));
                }
            }
        }
        Ok(found)
    }

    fn keep_pictures(&self, place: &Place, mapping: &Mapping, keep: Keep) -> Result<bool> {
        self.pictures(place, mapping)?
            .into_iter()
            .filter_map(|(span, picture)| Some((span, picture.read()?)))
            .try_for_each(|(span, jpeg)| keep(span, jpeg))?;
        Ok(mapping.synced())
    }
}

/// Gives `keep` the pictures while no daemon runs, and says whether the clock is synced.
pub fn stored_pictures(config: &Config, place: &Place, keep: Keep) -> Result<bool> {
    crate::files::own_dir(&config.data_dir)?;
    let (_claim, cameras, clock_log) = open_footage(config)?;
    cameras.keep_pictures(place, &clock_log.mapping(), keep)
}

/// The JPEG that is nearest to `time` of those that can be read.
pub fn nearest(pictures: &mut [(Span<Wall>, Picture)], time: Time<Wall>) -> Option<Vec<u8>> {
    pictures.sort_by_key(|(shown, _)| (shown.start - time).max(time - shown.end + 1));
    pictures.iter().find_map(|(_, picture)| picture.read())
}

fn part(place: &Place, start: Time<Wall>, length: Nanos) -> Place {
    Place {
        span: Span { start: place.span.start.max(start), end: place.span.end.min(start + length) },
        ..place.clone()
    }
}

impl Daemon {
    /// As [`stored_pictures`].
    pub fn keep_pictures(&self, place: &Place, keep: Keep) -> Result<bool> {
        self.device.cameras.keep_pictures(place, &self.device.clock_log.mapping(), keep)
    }

    pub fn url(&self, medium: Medium, place: &Place, mark: Option<&Mark>) -> Option<String> {
        let keeps_pictures = self.device.cameras.layout.get().retention(&place.camera).pictures > 0;
        let mark = mark.filter(|_| medium == Medium::Thumbnail);
        self.links.get().filter(|_| keeps_pictures).map(|links| links.url(medium, place, mark, self.now()))
    }

    /// The clip runs on for `further` past the moment's end.
    pub fn link(&self, moment: &mut Moment, further: Nanos) {
        let mark = moment.mark();
        let mut place = moment.stretch.place().showing(mark.as_ref());
        moment.thumbnail_url = self.url(Medium::Thumbnail, &place, mark.as_ref());
        place.span.end = place.span.end + further;
        moment.clip_url = self.url(Medium::Clip, &place, None);
    }

    /// Where the clip of `place` ends, which is early if it is too long or its pictures stop.
    pub fn clip_end(&self, place: &Place) -> Result<Option<Time<Wall>>, Problem> {
        let (start, mapping) = (place.span.start, &self.device.clock_log.mapping());
        let pictures = self.device.cameras.pictures(&part(place, start, LONGEST_CLIP), mapping)?;
        Ok(pictures.last().map(|(shown, _)| start + clip_length(start, shown.end)))
    }

    pub fn medium(&self, medium: Medium, place: &Place, mark: Option<&Mark>) -> Result<Arc<[u8]>, Problem> {
        let (cameras, mapping) = (&self.device.cameras, &self.device.clock_log.mapping());
        let made = match medium {
            Medium::Thumbnail => {
                let middle = mark.map_or(place.span.start + place.span.length() / 2, |mark| mark.time);
                let mut pictures =
                    cameras.pictures(&part(place, middle - LONGEST_CLIP / 2, LONGEST_CLIP), mapping)?;
                // A picture of another time would have its subjects elsewhere.
                let shown = pictures.iter().find(|(shown, _)| shown.start <= middle && middle < shown.end);
                match mark.zip(shown.and_then(|(_, picture)| picture.read())) {
                    Some((mark, jpeg)) => Some(mark.draw(&jpeg)?.into()),
                    None => nearest(&mut pictures, middle).map(Into::into),
                }
            }
            Medium::Clip => {
                // Held throughout, so that one clip is encoded at a time.
                let mut kept = lock(&self.clips.0);
                let pictures = cameras.pictures(&part(place, place.span.start, LONGEST_CLIP), mapping)?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::archive::store::{Entry, Ring, SegmentLimits, Space, Timebase, Writer};

    #[test]
    fn a_picture_that_may_have_been_held_over_a_change_stands_only_for_its_own_tick() {
        let (folder, ticks) = (tempfile::tempdir().unwrap(), |start, end| Span {
            start: Time::at(start * TICK),
            end: Time::at(end * TICK),
        });
        let ring = Ring::open(folder.path()).unwrap();
        let space = Space { encoder: "e".into(), preprocessing: "p".into(), dimensions: 1 };
        let mut writer = Writer::new(ring.clone(), "gate", space, SegmentLimits::LARGEST);
        for tick in 0..20 {
            let encoded = Entry::Encoded { embedding: &[1.0], picture: vec![tick as u8] };
            let entry = if [0, 9, 17].contains(&tick) { encoded } else { Entry::Held };
            writer
                .append(&Timebase::Boot { boot: 1, file_start_ns: None }, ticks(tick, tick + 1), entry, false)
                .unwrap();
        }
        let mut segment = Segment::open(&ring.segments()[0].file("index"), 0).unwrap().unwrap();
        let shown =
            |segment: &Segment, range| Vec::from_iter(true_pictures(segment, range).map(|(shown, _)| shown));
        assert_eq!(shown(&segment, ticks(7, 20)), [ticks(7, 9), ticks(9, 17), ticks(17, 20)]);
        segment.header.redrawn = false;
        assert_eq!(shown(&segment, ticks(7, 20)), [ticks(7, 9), ticks(9, 10), ticks(17, 18)]);
        assert_eq!(shown(&segment, ticks(12, 15)), []);
    }
}
