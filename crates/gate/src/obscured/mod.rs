//! Tells from pixels when a camera shows nothing: a covered lens, an unlit room, white-out, snow, a "no signal" card
//! or colour bars.
//!
//! Such time is not indexed, so any doubt goes to the picture: one faint thing anywhere in it is enough.

mod overlay;
mod relief;

use overlay::{Area, contrast, grain, has_bars, lettering};
use relief::{Relief, brightness, median};

use crate::cells::{Cells, Mask, SIDE};
use momentd_tracking::Component;

/// With more cells marked than this, or more signs of shapes, it is a scene, whatever they are.
const MOST_MARKS: usize = SIDE * SIDE * 2 / 5;
const MOST_SHAPES: usize = 24;
/// So that noise does not end a gap again and again, marks must be this much clearer to end one than to prevent it.
const DOUBT: f32 = 1.25;
/// A picture is unlit or dazzled outside these levels.
const LIT: std::ops::Range<f32> = 48.0..235.0;
/// Relief all over the picture is a surface's grain from this size on, if it stays from frame to frame.
const FAINTEST_TEXTURE: f32 = 3.0;
/// Noise gives no more relief than this, beyond the grain of its pixels.
const COARSEST_NOISE: f32 = 12.0;
/// Only snow has neighbouring pixels that differ by this much.
const SNOW: f32 = 25.0;
/// No real surface is lit so evenly that most of it lies within this many levels, beyond its noise.
const EVEN: f32 = 1.5;
/// The colours of a finger over the lens, or of a recorder's card, lie at least this far apart.
const TINTED: i16 = 64;
/// A mark reaches this many cells beyond what made it.
const HALO: usize = 2;
/// Lettering with fewer edges could be a lit thing, unless it is within this many cells of the top or the bottom.
const PLAINLY_WORDS: usize = 14;
const MARGIN: usize = 10;
/// A few specks this many levels above the grain are lamps. Fainter ones are what is left of a dim scene.
const MOST_LAMPS: usize = 3;
const FAINTEST_LAMP: f32 = 40.0;
/// A mark gains two of these points a tick and loses one, so a lamp that blinks becomes fixed too.
const FIXED_AFTER: u8 = 20;
/// A backdrop is the same while its colour moves less than this from one plain picture to the next.
const SAME_BACKDROP: i16 = 16;
/// How many ticks count towards what a camera usually shows.
const MEMORY: i32 = 1200;

#[derive(Clone, Copy, PartialEq)]
enum Shows {
    Scene,
    /// Something, on a plain backdrop.
    Thing,
    Backdrop,
    Pattern,
}

fn cells_in([columns, rows]: &Area) -> impl Iterator<Item = usize> + Clone {
    rows.clone().flat_map(move |y| columns.clone().map(move |x| y * SIDE + x))
}

fn grown(area: &Area, by: usize) -> Area {
    area.each_ref().map(|cells| cells.start.saturating_sub(by)..SIDE.min(cells.end + by))
}

fn is_in_margin([_, rows]: &Area) -> bool {
    rows.end <= MARGIN || rows.start >= SIDE - MARGIN
}

fn is_centred([columns, _]: &Area) -> bool {
    (columns.start + columns.end).abs_diff(SIDE) <= 4
}

/// The rectangle around each group of marks that lie close together.
fn patches(marks: &Mask) -> Vec<Area> {
    let (mut left, mut patches) = (marks.clone(), Vec::new());
    let alone = |cell: usize| [cell % SIDE, cell / SIDE].map(|at| at..at + 1);
    for first in 0..SIDE * SIDE {
        if !std::mem::take(&mut left[first]) {
            continue;
        }
        let (mut area, mut open) = (alone(first), vec![first]);
        while let Some(own) = open.pop().map(alone) {
            area =
                [0, 1].map(|axis| area[axis].start.min(own[axis].start)..area[axis].end.max(own[axis].end));
            open.extend(cells_in(&grown(&own, HALO)).filter(|cell| std::mem::take(&mut left[*cell])));
        }
        patches.push(area);
    }
    patches
}

/// What has been seen through one camera's lens.
#[derive(Default)]
pub struct Lens {
    obscured: bool,
    previous: Option<Relief>,
    /// For each cell, how much it has been marked of late. What the first frame shows has always been there.
    marked_for: Vec<u8>,
    /// Ticks that showed a scene, less those that showed a plain backdrop.
    detailed: i32,
    /// The colour of a plain backdrop that is known to be this camera's view: a wall, a floor or fog.
    backdrop: Option<[i16; 3]>,
}

impl Lens {
    /// Whether there is anything among the `marks` but lettering, a card's emblem and a few standby lamps.
    fn has_thing(&self, marks: &Mask, luma: &Component, grain: f32) -> bool {
        let is_fixed = |area: &Area| {
            let ages = cells_in(area).filter(|cell| marks[*cell]).map(|cell| self.marked_for[cell]);
            2 * ages.clone().filter(|age| *age >= FIXED_AFTER).count() >= ages.count()
        };
        let (mut rest, mut is_card) = (marks.clone(), false);
        for patch in patches(marks) {
            let Some(words) = lettering(luma, &grown(&patch, 1), grain) else { continue };
            if words.edges >= PLAINLY_WORDS || is_in_margin(&words.area) || is_fixed(&patch) {
                let [columns, rows] = grown(&words.area, HALO + 2);
                // It may stand on a banner, from one side of the picture to the other.
                let is_banner = |y: &usize| marks[y * SIDE..][1..SIDE - 1].iter().all(|marked| *marked);
                rows.clone().filter(is_banner).for_each(|y| rest[y * SIDE..][..SIDE].fill(false));
                is_card |= is_centred(&words.area) && !is_in_margin(&words.area);
                cells_in(&[columns, rows]).for_each(|cell| rest[cell] = false);
            }
        }
        let mut rest = patches(&rest);
        // A codec makes lone blotches of noise, while a real spot marks the cells around it too.
        rest.retain(|patch| patch.iter().any(|cells| cells.len() > 1));
        // Strokes cannot be counted in snow.
        rest.retain(|patch| !(is_card && is_centred(patch) || grain >= SNOW && is_in_margin(patch)));
        let is_lamp = |patch: &Area| {
            // One at the edge may be the tip of something larger.
            let is_speck = patch
                .iter()
                .all(|cells| cells.len() <= 2 * HALO + 2 && cells.start > 1 && cells.end < SIDE - 1);
            is_speck && is_fixed(patch) && f32::from(contrast(luma, patch)) >= FAINTEST_LAMP + 8.0 * grain
        };
        rest.len() > MOST_LAMPS || !rest.iter().all(is_lamp)
    }

    fn read(&mut self, cells: &Cells, relief: &Relief, luma: &Component, is_lit: bool) -> Shows {
        let doubt = if self.obscured { DOUBT } else { 1.0 };
        let marks = relief.marks(doubt);
        self.marked_for.resize(SIDE * SIDE, 2 * FIXED_AFTER);
        for (age, marked) in self.marked_for.iter_mut().zip(&marks) {
            *age = match (marked, &self.previous) {
                (true, _) => (*age + 2).min(2 * FIXED_AFTER),
                (false, Some(_)) => age.saturating_sub(1),
                (false, None) => 0,
            };
        }
        if has_bars(cells) {
            return Shows::Pattern;
        }
        if marks.iter().filter(|marked| **marked).count() > MOST_MARKS {
            return Shows::Scene;
        }
        let (shapes, usual, grain) = (relief.shapes(&marks, doubt), relief.usual(), grain(luma));
        let stays = || self.previous.as_ref().map_or(grain < SNOW, |previous| relief.has_grain_of(previous));
        // In the dark, what stays and is no coarser than the pixels is the sensor's own pattern.
        let is_texture = usual >= FAINTEST_TEXTURE && (is_lit || grain < usual) && stays();
        if shapes > MOST_SHAPES || is_texture || usual >= COARSEST_NOISE + grain {
            Shows::Scene
        } else if shapes > 0 || self.has_thing(&marks, luma, grain) {
            Shows::Thing
        } else if grain >= SNOW {
            Shows::Pattern
        } else {
            Shows::Backdrop
        }
    }

    /// Whether the next frame shows nothing. `cells` and `luma` are of the whole picture.
    pub fn is_obscured(&mut self, cells: &Cells, luma: &Component) -> bool {
        let sample = || cells.0.iter().step_by(5);
        let colour = [0, 1, 2].map(|colour| median(sample().map(|cell| cell[colour].into())) as i16);
        let (relief, level) = (Relief::of(cells), brightness(colour));
        let is_lit = LIT.contains(&level);
        let shows = self.read(cells, &relief, luma, is_lit);

        // Pixels cannot tell a bare wall from paper over the lens, but what the camera usually shows can.
        let is_usual =
            self.backdrop.is_some_and(|known| (0..3).all(|c| (known[c] - colour[c]).abs() < SAME_BACKDROP));
        let could_be_wall = || {
            let is_even =
                median(sample().map(|cell| (brightness(*cell) - level).abs())) < EVEN + relief.usual() / 2.0;
            let is_tinted = (0..3).any(|c| (colour[c] - colour[(c + 1) % 3]).abs() >= TINTED);
            self.detailed <= 0 && self.backdrop.is_none() && !is_even && !is_tinted
        };
        self.obscured = match shows {
            Shows::Scene | Shows::Thing => false,
            Shows::Backdrop => !(is_lit && (is_usual || could_be_wall())),
            Shows::Pattern => true,
        };
        if shows == Shows::Scene {
            self.detailed = (self.detailed + 1).min(MEMORY);
        } else if !self.obscured && is_lit {
            self.detailed = (self.detailed - 1).max(-MEMORY);
        }
        if self.detailed > 0 {
            self.backdrop = None;
        } else if shows != Shows::Scene && !self.obscured && is_lit {
            self.backdrop = Some(colour);
        }
        self.previous = Some(relief);
        self.obscured
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pixels a cell, each way.
    const SCALE: usize = 2;

    /// Shows a lens a noisy grey picture for each letter, and gives the story with `#` for each that was obscured.
    fn seen(story: &str) -> String {
        let (mut lens, mut noise) = (Lens::default(), fastrand::Rng::with_seed(1));
        let see = |(frame, letter): (usize, char)| {
            let level = |x: usize, y: usize| {
                let spot = |left: usize, side| {
                    usize::from((left..left + side).contains(&x) && (30..30 + side).contains(&y))
                };
                match letter {
                    // A scene, a wall that is lit from one side, and an even grey card.
                    's' => 60 + (x / 5 + y / 7) % 2 * 100,
                    'w' => 120 + x / 2,
                    'c' => 90,
                    // That grey with a ball on it, and a floor that has nothing but its grain.
                    'b' => 90 + 60 * spot(9, 5),
                    'f' => 80 + fastrand::Rng::with_seed((y * SIDE + x) as u64).usize(0..12),
                    // Darkness: with a standby lamp, with a torch that moves, and with neither.
                    'l' => 8 + 150 * spot(40, 1),
                    't' => 8 + 150 * spot(5 + 3 * frame, 1),
                    _ => 8,
                }
            };
            let cells = (0..SIDE * SIDE)
                .map(|cell| [(level(cell % SIDE, cell / SIDE) + noise.usize(0..2)) as i16; 3]);
            let (cells, side) = (Cells(cells.collect()), SIDE * SCALE);
            let data =
                (0..side * side).map(|at| cells.0[at / side / SCALE * SIDE + at % side / SCALE][0] as u8);
            let luma =
                Component { data: &Vec::from_iter(data), width: side, height: side, stride: side, step: 1 };
            if lens.is_obscured(&cells, &luma) { '#' } else { letter }
        };
        story.char_indices().map(see).collect()
    }

    #[test]
    fn a_plain_view_is_obscured_only_on_a_camera_that_usually_shows_more() {
        assert_eq!(seen("wwwswwccddww"), "wwwsww####ww");
        assert_eq!(seen("ssswwwss"), "sss###ss");
        assert_eq!(seen("ffff"), "ffff");
    }

    #[test]
    fn an_even_backdrop_is_a_view_once_something_has_been_seen_on_it() {
        assert_eq!(seen("ccbbccdd"), "##bbcc##");
    }

    #[test]
    fn a_standby_lamp_does_not_light_a_room_but_a_torch_is_seen() {
        assert_eq!(seen("lldlddttttdd"), "######tttt##");
    }
}
