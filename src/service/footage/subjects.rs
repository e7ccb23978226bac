//! The subjects in some footage, laid along its ticks.

use std::collections::BTreeMap;

use super::{Footage, Reel};
use crate::grounding::Frame;
use crate::grounding::subjects::{Appearance, Trail};
use crate::store::{Look, Segment, Shows, Space, SubjectId};
use crate::time::{Mapping, Nanos, Span, TICK, Time, Wall};
use crate::tracking::{PORTRAIT_EVERY, Palette, Rect};

/// A subject in the range may have had its portrait this long before or after it.
const PORTRAIT_REACH: Nanos = (PORTRAIT_EVERY + 30) * TICK;
/// A subject that goes unseen for more ticks than this has left and come back. It leaves a zone sooner.
const LONGEST_HIDDEN: usize = 14;
const LONGEST_OUTSIDE: usize = 4;

/// A segment whose notes bear on some footage.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub segment: &'a Segment,
    /// The wall time at which its clock read zero.
    pub zero: Time<Wall>,
    /// The part of it that is searched.
    pub within: Span<Wall>,
}

#[derive(Clone)]
pub struct Portrait {
    pub time: Time<Wall>,
    pub rect: Rect,
    pub look: Look,
}

/// One stay of a subject. Its trail has no glimpses, as those depend on the question.
pub struct Stay {
    pub id: SubjectId,
    pub trail: Trail,
    pub portraits: Vec<Portrait>,
}

impl Stay {
    pub fn appearance(&self) -> Appearance {
        let mut embedding = vec![0.0; self.portraits.first().map_or(0, |portrait| portrait.look.codes.len())];
        for Portrait { look, rect, .. } in &self.portraits {
            let weight = look.scale * rect.size();
            embedding.iter_mut().zip(&look.codes).for_each(|(sum, code)| *sum += weight * f32::from(*code));
        }
        Appearance { embedding, palette: Some(self.trail.palette) }
    }
}

pub struct Subjects {
    /// In order of run and first tick.
    pub stays: Vec<Stay>,
    /// The time searched in which subjects were not followed, or some are lost.
    pub unfollowed: Vec<Span<Wall>>,
}

/// A run, a tick in it, and what was seen then.
type Seen = (usize, usize, Rect, Palette);

/// It is in a zone if its feet are, or if most of either lies in the other.
fn is_in(rect: Rect, zone: Rect) -> bool {
    let feet = Rect { top: rect.bottom - rect.height() / 5.0, ..rect };
    feet.share_in(zone).max(rect.share_in(zone)).max(zone.share_in(rect)) >= 0.5
}

/// Fills in the ticks at which it was hidden.
fn trail(seen: &[Seen]) -> Trail {
    let (run, first, rect, mut palette) = seen[0];
    let (mut rects, mut weight) = (vec![rect], rect.area());
    for pair in seen.windows(2) {
        let [(_, from, was, _), (_, to, now, colours)] = [pair[0], pair[1]];
        rects.extend((1..=to - from).map(|step| was.towards(now, step as f32 / (to - from) as f32)));
        weight += now.area();
        palette.blend(&colours, now.area() / weight.max(1e-9));
    }
    Trail { run, first, rects, palette, glimpses: Vec::new(), indoors: 0.0 }
}

impl Reel {
    pub(super) fn sources(&self, mapping: &Mapping, within: Span<Wall>) -> Vec<Source<'_>> {
        let reach = Span { start: within.start - PORTRAIT_REACH, end: within.end + PORTRAIT_REACH };
        let all =
            self.segments.iter().map(|segment| Source { segment, zero: self.zero(segment, mapping), within });
        all.filter(|source| {
            source.segment.span().and_then(|span| span.placed(source.zero).within(reach)).is_some()
        })
        .collect()
    }
}

impl<'a> Footage<'a> {
    /// A zone has no subjects of its own. It has those of the `whole` picture that are in its `crop`.
    pub fn take_subjects_from(&mut self, whole: &'a [Reel], mapping: &Mapping, crop: Rect) {
        (self.sources, self.crop) =
            (whole.iter().flat_map(|reel| reel.sources(mapping, self.range)).collect(), crop);
    }

    /// The run and the tick that show `time`, for runs in order.
    fn tick_at(&self, time: Time<Wall>) -> Option<(usize, usize)> {
        let run = self.runs.partition_point(|run| run[0].span.start <= time).checked_sub(1)?;
        let tick = self.runs[run].partition_point(|frame: &Frame| frame.span.end <= time);
        (tick < self.runs[run].len()).then_some((run, tick))
    }

    pub fn subjects(&self, space: &Space) -> Subjects {
        let (mut all, mut unfollowed) =
            (BTreeMap::<SubjectId, (Vec<Seen>, Vec<Portrait>)>::new(), Vec::new());
        let tag = space.tag();
        let shown = |time: Time<Wall>| self.reversed.map_or(time, |length| Time::at(length - time.nanos()));
        for &Source { segment, zero, within } in &self.sources {
            let notes = segment.notes();
            if !notes.whole {
                let span = segment.span().and_then(|span| span.placed(zero).within(within));
                let ends = span.map(|span| [shown(span.start), shown(span.end)]);
                unfollowed.extend(ends.map(|[a, b]| Span { start: a.min(b), end: a.max(b) }));
            }
            for note in notes.list {
                // Well inside its tick, whose ends may have been trimmed.
                let time = zero + note.time.nanos() + TICK / 20;
                let (seen, portraits) = all.entry(note.id).or_default();
                match note.shows {
                    Shows::Look(look) if look.space == tag => {
                        portraits.push(Portrait { time: shown(time), rect: note.rect, look })
                    }
                    Shows::Colours(palette)
                        if within.start < time + TICK && time < within.end && is_in(note.rect, self.crop) =>
                    {
                        seen.extend(
                            self.tick_at(shown(time)).map(|(run, tick)| (run, tick, note.rect, palette)),
                        );
                    }
                    _ => {}
                }
            }
        }
        let longest = if self.crop == Rect::WHOLE { LONGEST_HIDDEN } else { LONGEST_OUTSIDE };
        let mut stays = Vec::new();
        for (id, (mut seen, portraits)) in all {
            seen.sort_by_key(|seen| (seen.0, seen.1));
            seen.dedup_by_key(|seen| (seen.0, seen.1));
            let parts = seen.chunk_by(|a, b| a.0 == b.0 && b.1 - a.1 <= longest);
            stays.extend(parts.map(|seen| Stay { id, trail: trail(seen), portraits: portraits.clone() }));
        }
        stays.sort_by_key(|stay| (stay.trail.run, stay.trail.first));
        Subjects { stays, unfollowed }
    }
}
