//! Where tracks cannot be taken at their word.

use std::ops::Range;

use super::asked::Kind;
use super::evidence::{Evidence, Trail};
use super::neighbours::Neighbours;

/// Someone who fills this share of the picture when the scene is learned leaves a mark in it, which lasts this many
/// ticks after they leave the spot.
const LARGE: f32 = 0.02;
const MARK_LASTS: usize = 8;
/// A minute in which the scene is unknown for more than this share is from a camera that moves, or is edited.
const MINUTE: usize = 120;
const RESTLESS: f32 = 0.35;
/// A box that is nearer than this to the picture's edge may be cut off by it.
const EDGE: f32 = 0.015;

impl Evidence {
    /// The share of `ticks` in which the tracker did not know the empty scene.
    pub(super) fn unsettled_share(&self, run: usize, ticks: &Range<usize>) -> f32 {
        self.unsettled[run][ticks.clone()].iter().filter(|flag| **flag).count() as f32 / ticks.len() as f32
    }

    fn was_learned_with_the_scene(&self, trail: &Trail) -> bool {
        self.unsettled[trail.run][trail.first]
            && trail.rects[0].is_clear_of_edge(EDGE)
            && trail.rects.iter().any(|rect| rect.area() > LARGE)
            && trail.crops.iter().any(|crop| crop.kinds[Kind::Person as usize] > 0.4)
    }

    /// A trail's end is no coming or going if the footage ends there, or if it parts from or joins one of its kind.
    fn open_ends(&self, index: usize, neighbours: &Neighbours) -> [bool; 2] {
        let (trail, ticks) = (&self.trails[index], self.trails[index].ticks());
        let touches_another = |tick: usize| {
            let (rect, around) = (trail.rects[tick - trail.first], tick.saturating_sub(2)..tick + 3);
            let others = neighbours.during(trail.run, &around).into_iter().filter(|other| *other != index);
            others.map(|other| &self.trails[other]).any(|other| {
                let is_there_throughout =
                    other.first < tick.saturating_sub(1) && tick + 2 < other.ticks().end;
                let is_in_the_open = rect.is_clear_of_edge(EDGE);
                is_there_throughout
                    && is_in_the_open
                    && other.kind() == trail.kind()
                    && rect.share_in(other.rects[tick - other.first].grown(0.3 * rect.size())) > 0.3
            })
        };
        [
            ticks.start <= 1 || touches_another(ticks.start),
            ticks.end >= self.curves[trail.run].len() || touches_another(ticks.end - 1),
        ]
    }

    /// Marks the trails' open ends, and counts as unsettled the time in which the tracker took someone for the scene.
    pub fn with_doubts(mut self) -> Self {
        let neighbours = Neighbours::new(&self.trails);
        let open = Vec::from_iter((0..self.trails.len()).map(|index| self.open_ends(index, &neighbours)));
        let there =
            |trail: &Trail| trail.rects.iter().take_while(|rect| rect.iou(trail.rects[0]) > 0.0).count();
        let learned = self.trails.iter().filter(|trail| self.was_learned_with_the_scene(trail));
        for (run, ticks) in
            Vec::from_iter(learned.map(|trail| (trail.run, trail.first..trail.first + there(trail))))
        {
            let flags = &mut self.unsettled[run];
            let end = flags.len().min(ticks.end + MARK_LASTS);
            flags[ticks.start..end].fill(true);
        }
        for minute in self.unsettled.iter_mut().flat_map(|flags| flags.chunks_mut(MINUTE)) {
            if minute.iter().filter(|flag| **flag).count() as f32
                > RESTLESS * minute.len().max(MINUTE / 2) as f32
            {
                minute.fill(true);
            }
        }
        self.trails.iter_mut().zip(open).for_each(|(trail, open)| trail.open = open);
        self
    }
}
