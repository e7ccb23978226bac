//! One thing that is being followed. Lengths are in pixels, and times in seconds.

use crate::blobs::{Blob, CELL};
use crate::colours::Palette;
use crate::picture::Picture;
use crate::rect::Rect;

/// A track has roamed once it has been this many of its own sizes from where it began, on a fairly straight way.
/// Leaves and flags go to and fro.
const ROAMS: f32 = 0.8;
const STRAIGHT: f32 = 0.45;
/// What has not roamed is a subject only if it stays this long with an outline this sharp: something put down, or
/// someone who was there already and stirs.
const STAYS: f32 = 1.5;
const SHARP: f32 = 1.5;
/// A track that goes unseen is carried along its way for this long.
const COASTS: f32 = 1.0;

pub struct Track {
    pub serial: u64,
    /// The subject that it has proved to be.
    pub id: Option<u64>,
    pub rect: Rect,
    /// Its width and height when it was last alone.
    pub extent: [f32; 2],
    velocity: [f32; 2],
    pub colours: Palette,
    pub first: Rect,
    walked: f32,
    sightings: u32,
    /// How well its boxes have lately matched those expected. Leaves hop about.
    steady: f32,
    pub age: f32,
    pub unseen: f32,
    /// Where it last stood still, and for how long.
    rest: Rect,
    pub still: f32,
    /// Where it has been in the last second or so.
    lately: Rect,
    pub presence: f32,
    pub alone: bool,
    pub roams: bool,
    /// It parted from a subject that had come from elsewhere, so it may have been put down.
    pub dropped: bool,
}

pub fn colours(picture: &Picture, blob: &Blob) -> Palette {
    let (middle, every) = (blob.rect.centre()[1] as usize, blob.cells.len().div_ceil(200).max(1));
    let pixel =
        |&[x, y]: &[usize; 2]| (picture.pixel(y * CELL * picture.width + x * CELL), y * CELL >= middle);
    Palette::of(blob.cells.iter().step_by(every).map(pixel))
}

impl Track {
    pub fn new(serial: u64, rect: Rect, colours: Palette, presence: f32) -> Self {
        Self {
            serial,
            id: None,
            rect,
            extent: [rect.width(), rect.height()],
            velocity: [0.0; 2],
            colours,
            first: rect,
            walked: 0.0,
            sightings: 1,
            steady: 0.5,
            age: 0.0,
            unseen: 0.0,
            rest: rect,
            still: 0.0,
            lately: rect,
            presence,
            alone: true,
            roams: false,
            dropped: false,
        }
    }

    /// Where it should be now. Among others it keeps its own size, or it would swallow them.
    pub fn expected(&self) -> Rect {
        let [x, y] = self.rect.centre();
        let [across, down] = self.extent.map(|side| side / 2.0);
        let own = if self.alone { self.rect } else { [x - across, y - down, x + across, y + down].into() };
        own.shifted(self.velocity.map(|speed| speed * self.unseen.min(COASTS)))
    }

    /// Where its way of the last second would take it in `seconds`.
    pub fn ahead(&self, seconds: f32) -> Rect {
        let (now, was) = (self.rect.centre(), self.lately.centre());
        self.rect.shifted([0, 1].map(|axis| (now[axis] - was[axis]) * seconds))
    }

    /// It may be half hidden now.
    pub fn usual_size(&self) -> f32 {
        self.rect.size().max(self.lately.size())
    }

    pub fn is_young(&self) -> bool {
        self.sightings < 3
    }

    pub fn is_passing(&self) -> bool {
        let speed = self.velocity[0].hypot(self.velocity[1]);
        self.roams && speed.min(self.rect.distance(self.lately)) > (0.15 * self.rect.size()).min(5.0)
    }

    fn is_sharp(&self) -> bool {
        self.presence > if self.dropped { SHARP / 2.0 } else { SHARP }
    }

    /// Whether it has brought what is at `rect` from elsewhere.
    pub fn brought(&self, rect: Rect) -> bool {
        let came = self.roams && self.presence > 1.2 && rect.share_in(self.first) < 0.5;
        (came || self.dropped) && rect.share_in(self.expected().union(self.lately)) > 0.5
    }

    /// Whether the scene should be kept from taking it in.
    pub fn is_solid(&self) -> bool {
        self.is_passing() || if self.roams { self.presence > 1.2 } else { self.is_sharp() }
    }

    /// Whether it moves as `other` does.
    pub fn keeps_pace_with(&self, other: &Self) -> bool {
        let apart = (self.velocity[0] - other.velocity[0]).hypot(self.velocity[1] - other.velocity[1]);
        apart < 0.3 * self.rect.size().max(other.rect.size())
    }

    pub fn update(&mut self, [rect, picture]: [Rect; 2], colours: &Palette, presence: f32, alone: bool) {
        self.steady += 0.25 * (rect.iou(self.expected().clipped(picture)) - self.steady);
        let seconds = std::mem::take(&mut self.unseen).max(1e-3);
        // A box that grows on one side has not moved, so each axis goes by the side that moved less.
        let least = |a: f32, b: f32| if a * b <= 0.0 { 0.0 } else { a.abs().min(b.abs()).copysign(a) };
        let (now, was) = (rect.sides(), self.rect.sides());
        let moved = [0, 1].map(|axis| {
            let [near, far] = [axis, axis + 2].map(|side| now[side] - was[side]);
            (least(near, far) + (near + far) / 2.0) / 2.0
        });
        let trust =
            if self.sightings == 1 { 1.0 } else { (seconds / if alone { 0.4 } else { 1.5 }).min(1.0) };
        (0..2).for_each(|axis| self.velocity[axis] += trust * (moved[axis] / seconds - self.velocity[axis]));
        if alone {
            self.colours.blend(colours, (seconds / self.age.min(2.0)).min(0.5));
            let share = (seconds / self.age.min(0.7)).min(1.0);
            self.extent = [0, 1]
                .map(|axis| self.extent[axis] + share * (now[axis + 2] - now[axis] - self.extent[axis]));
        }
        self.presence += (seconds / self.age.min(1.0)).min(0.5) * (presence.min(4.0) - self.presence);
        self.lately = self.lately.towards(rect, seconds.min(1.0));
        self.walked += rect.distance(self.rect);
        (self.rest, self.still) =
            if rect.iou(self.rest) > 0.7 { (self.rest, self.still + seconds) } else { (rect, 0.0) };
        (self.rect, self.alone, self.sightings) = (rect, alone, self.sightings + 1);
        let away = rect.distance(self.first);
        let far = away > (ROAMS * rect.size()).clamp(8.0, 40.0);
        self.roams |= far
            && away > STRAIGHT * self.walked
            && self.sightings >= 4
            && self.presence > 1.1
            && self.steady > 0.5;
    }

    pub fn is_proved(&self) -> bool {
        self.roams || (self.still >= STAYS && self.is_sharp())
    }
}
