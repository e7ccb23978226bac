//! Searches a range of any length: scan it, ground the most promising windows, and merge what they find.
//!
//! Within a run, positions count frames, and may be fractional.

use std::ops::Range;

use anyhow::Result;
use ndarray::Array2;

use super::modes::{Grid, Mode, modes};
use super::{Candidate, Frame, Interval, Settings, Window, scan};
use crate::time::{Span, Time, Wall};

/// The most windows grounded for one camera, unless the caller wants more moments than that.
const WINDOW_BUDGET: usize = 64;
/// A search that runs out of budget may have missed moments if it found one within this many windows of the end.
const RECENT: usize = 16;
/// A moment that ends this many of the window's frames from its edge may go on beyond it.
const NEAR_EDGE: f64 = 1.5;
/// Each wider window pools this many times as many ticks into a frame.
const ZOOM: usize = 3;
/// In merging, a moment that was followed past its window outranks its fragments by this much.
const WHOLE_BONUS: f64 = 0.25;
/// Moments whose confidence is this share of the best are a near tie.
const NEAR_TIE: f64 = 0.95;
/// Two moments at most this many ticks apart are one, if the weaker has `JOIN_SHARE` of the other's confidence.
const JOIN_GAP: f64 = 1.5;
const JOIN_SHARE: f64 = 0.9;

pub struct Found {
    /// Best first. Some are under the confidence asked for.
    pub candidates: Vec<Candidate>,
    /// Windows were left that may hold more.
    pub cut_short: bool,
}

/// A window at full resolution. Windows overlap by half, and each answers for its core.
struct Tile {
    run: usize,
    window: Range<usize>,
    core: Interval,
    peak: f32,
}

#[derive(Clone, Copy)]
struct Sighting {
    run: usize,
    mode: Mode,
    followed: bool,
}

struct Searcher<'a, H> {
    runs: &'a [Vec<Frame<'a>>],
    query: &'a [f32],
    context: [f32; 2],
    settings: Settings,
    head: H,
}

fn tiles(run: usize, curve: &[f32], width: usize) -> Vec<Tile> {
    let spare = curve.len().saturating_sub(width);
    let steps = spare.div_ceil(width / 2);
    let start = |step: usize| spare * step / steps.max(1);
    // Each core reaches halfway to the middle of the next window.
    let border = |step: usize| match step {
        0 => 0,
        step if step > steps => curve.len(),
        step => (start(step - 1) + start(step) + width) / 2,
    };
    let tile = |step: usize| Tile {
        run,
        window: start(step)..curve.len().min(start(step) + width),
        core: Interval { start: border(step) as f64, end: border(step + 1) as f64 },
        peak: scan::extremes(&curve[border(step)..border(step + 1)])[1],
    };
    (0..=steps).map(tile).collect()
}

fn time_at(frames: &[Frame], position: f64) -> Time<Wall> {
    let index = (position as usize).min(frames.len() - 1);
    let span = frames[index].span;
    span.start + ((position - index as f64).min(1.0) * span.length() as f64) as i64
}

impl<H: Fn(&Window) -> Result<Grid>> Searcher<'_, H> {
    /// How many ticks go into each frame of a window this long.
    fn pool(&self, window: &Range<usize>) -> usize {
        window.len().div_ceil(self.settings.max_frames)
    }

    fn ground(&self, run: usize, window: &Range<usize>) -> Result<Vec<Mode>> {
        let (pool, ticks) = (self.pool(window), window.len() as f64);
        let groups = self.runs[run][window.clone()].chunks(pool);
        let mut embeddings = Array2::<f32>::zeros((groups.len(), self.query.len()));
        let mut anchors = Vec::new();
        for (index, (group, mut row)) in groups.zip(embeddings.rows_mut()).enumerate() {
            for frame in group {
                row.iter_mut()
                    .zip(frame.codes)
                    .for_each(|(sum, code)| *sum += f32::from(*code) * frame.scale);
            }
            let length = row.dot(&row).sqrt().max(f32::MIN_POSITIVE);
            row /= length;
            anchors.push(Interval {
                start: (index * pool) as f64 / ticks,
                end: (index * pool + group.len()) as f64 / ticks,
            });
        }
        let input = Window { embeddings, anchors, query: self.query, context: self.context };
        let position = |share: f64| window.start as f64 + share * ticks;
        let in_run = |Mode { interval, confidence }| Mode {
            interval: Interval { start: position(interval.start), end: position(interval.end) },
            confidence,
        };
        Ok(modes(&(self.head)(&input)?, &input.anchors, self.settings.alpha)
            .into_iter()
            .map(in_run)
            .collect())
    }

    /// Whether the interval reaches the window's start, and its end.
    fn touches(&self, window: &Range<usize>, interval: Interval) -> [bool; 2] {
        let near = NEAR_EDGE * self.pool(window) as f64;
        [interval.start - (window.start as f64) < near, window.end as f64 - interval.end < near]
    }

    /// Whether the window may have cut the interval short.
    fn cuts(&self, run: usize, window: &Range<usize>, interval: Interval) -> bool {
        let [start, end] = self.touches(window, interval);
        (start && window.start > 0) || (end && window.end < self.runs[run].len())
    }

    fn window_around(&self, run: usize, middle: f64, pool: usize) -> Range<usize> {
        let length = self.runs[run].len();
        let width = length.min(pool * self.settings.max_frames);
        let start = ((middle - width as f64 / 2.0).max(0.0) as usize).min(length - width);
        start..start + width
    }

    /// Follows a moment that a window cut off through ever wider, coarser windows, until it is whole.
    fn follow(&self, run: usize, mut interval: Interval) -> Result<Interval> {
        let mut pool = 1;
        loop {
            let window = self.window_around(run, (interval.start + interval.end) / 2.0, pool);
            let fit = |mode: &Mode| mode.interval.overlap(interval) * mode.confidence;
            let holding = |mode: &Mode| mode.interval.overlap(interval) >= interval.length() / 2.0;
            let best = self
                .ground(run, &window)?
                .into_iter()
                .filter(holding)
                .max_by(|a, b| fit(a).total_cmp(&fit(b)));
            let Some(best) = best else { return Ok(interval) };
            interval = best.interval;
            if !self.cuts(run, &window, interval) {
                return self.sharpen(run, interval, self.pool(&window));
            }
            pool *= ZOOM;
        }
    }

    /// Finds each boundary of an interval that was read at `coarse` ticks a frame again, in finer windows.
    fn sharpen(&self, run: usize, interval: Interval, mut coarse: usize) -> Result<Interval> {
        let mut ends = [interval.start, interval.end];
        while coarse > 1 {
            let (doubt, pool) = (4.0 * coarse as f64, coarse.div_ceil(self.settings.max_frames / 12));
            for (side, end) in ends.iter_mut().enumerate() {
                let found = self.ground(run, &self.window_around(run, *end, pool))?;
                let best = found.first().map_or(0.0, |mode| mode.confidence);
                let credible = found
                    .iter()
                    .filter(|mode| mode.confidence >= best / 2.0 && mode.interval.collides(interval));
                let mut readings = credible.map(|mode| [mode.interval.start, mode.interval.end][side]);
                *end = readings.find(|reading| (reading - *end).abs() <= doubt).unwrap_or(*end);
            }
            coarse = pool;
        }
        Ok(if ends[0] < ends[1] { Interval { start: ends[0], end: ends[1] } } else { interval })
    }
}

/// Keeps one sighting of each event.
fn merge(mut sightings: Vec<Sighting>) -> Vec<Sighting> {
    let rank = |s: &Sighting| s.mode.confidence + if s.followed { WHOLE_BONUS } else { 0.0 };
    sightings.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
    let mut kept: Vec<Sighting> = Vec::new();
    for sighting in sightings {
        match kept
            .iter_mut()
            .find(|k| k.run == sighting.run && k.mode.interval.collides(sighting.mode.interval))
        {
            Some(same) => same.mode.confidence = same.mode.confidence.max(sighting.mode.confidence),
            None => kept.push(sighting),
        }
    }
    kept
}

/// Joins moments that a single weak frame has split.
fn join(mut sightings: Vec<Sighting>) -> Vec<Sighting> {
    sightings.sort_by(|a, b| a.mode.interval.start.total_cmp(&b.mode.interval.start));
    let mut kept: Vec<Sighting> = Vec::new();
    for sighting in sightings {
        let next = sighting.mode;
        let continues = |earlier: &&mut Sighting| {
            let Mode { interval, confidence } = earlier.mode;
            earlier.run == sighting.run
                && next.interval.start - interval.end <= JOIN_GAP
                && confidence.min(next.confidence) >= JOIN_SHARE * confidence.max(next.confidence)
        };
        match kept.iter_mut().find(continues) {
            Some(Sighting { mode, .. }) => {
                mode.interval.end = mode.interval.end.max(next.interval.end);
                mode.confidence = mode.confidence.max(next.confidence);
            }
            None => kept.push(sighting),
        }
    }
    kept
}

/// The head's confidence saturates, so it orders a near tie by chance. The higher peak of similarity is the
/// better guess, and gets the higher of their confidences.
fn break_ties(sightings: &mut [Sighting], curves: &[Vec<f32>]) {
    let best = sightings.first().map_or(0.0, |sighting| sighting.mode.confidence);
    let tied: Vec<f64> =
        sightings.iter().map(|s| s.mode.confidence).take_while(|c| *c >= NEAR_TIE * best).collect();
    let peak = |sighting: &Sighting| {
        let (curve, Interval { start, end }) = (&curves[sighting.run], sighting.mode.interval);
        let first = (start.round() as usize).min(curve.len() - 1);
        scan::extremes(&curve[first..(end.round() as usize).clamp(first + 1, curve.len())])[1]
    };
    sightings[..tied.len()].sort_by(|a, b| peak(b).total_cmp(&peak(a)));
    sightings.iter_mut().zip(tied).for_each(|(sighting, confidence)| sighting.mode.confidence = confidence);
}

/// Finds the moments in `runs`, none of which may be empty. `limit` and `min_confidence` only steer the effort.
pub fn search(
    runs: &[Vec<Frame>],
    query: &[f32],
    settings: Settings,
    limit: usize,
    min_confidence: f64,
    head: impl Fn(&Window) -> Result<Grid>,
) -> Result<Found> {
    let curves: Vec<Vec<f32>> = runs.iter().map(|frames| scan::curve(frames, query)).collect();
    let searcher = Searcher { runs, query, context: scan::extremes(curves.iter().flatten()), settings, head };
    let mut queue: Vec<Tile> =
        curves.iter().enumerate().flat_map(|(run, curve)| tiles(run, curve, settings.max_frames)).collect();
    queue.sort_by(|a, b| b.peak.total_cmp(&a.peak));

    let mut sightings: Vec<Sighting> = Vec::new();
    let (mut grounded, mut last_match, mut cut_short) = (0, None, false);
    for tile in queue {
        let known = |sightings: &[Sighting], part: Interval| {
            let holds = |s: &Sighting| {
                s.followed && s.run == tile.run && s.mode.interval.overlap(part) >= 0.9 * part.length()
            };
            sightings.iter().any(holds)
        };
        if known(&sightings, tile.core) {
            continue;
        }
        if grounded >= RECENT && tile.peak < settings.scan_floor {
            break;
        }
        if grounded >= WINDOW_BUDGET.max(2 * limit) {
            cut_short = last_match.is_some_and(|at| grounded - at < RECENT);
            break;
        }
        grounded += 1;
        for (place, mut mode) in searcher.ground(tile.run, &tile.window)?.into_iter().enumerate() {
            // The very best reading counts wherever it lies, so that there is always a candidate.
            let leads = grounded == 1 && place == 0;
            if !leads && (mode.interval.overlap(tile.core) <= 0.0 || known(&sightings, mode.interval)) {
                continue;
            }
            let matches = mode.confidence >= min_confidence;
            let followed =
                (matches && place < 3 || leads) && searcher.cuts(tile.run, &tile.window, mode.interval);
            if followed {
                mode.interval = searcher.follow(tile.run, mode.interval)?;
            }
            last_match = if matches { Some(grounded) } else { last_match };
            sightings.push(Sighting { run: tile.run, mode, followed });
        }
    }

    // The second merge drops any faint reading of the frame between two joined moments.
    let mut sightings = merge(join(merge(sightings)));
    sightings.sort_by(|a, b| b.mode.confidence.total_cmp(&a.mode.confidence));
    break_ties(&mut sightings, &curves);
    let candidate = |Sighting { run, mode, .. }| {
        let span = Span {
            start: time_at(&runs[run], mode.interval.start),
            end: time_at(&runs[run], mode.interval.end),
        };
        Candidate { run, span, confidence: mode.confidence }
    };
    Ok(Found { candidates: sightings.into_iter().map(candidate).collect(), cut_short })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::grounding::baseline;
    use crate::grounding::modes::tests::grid_of;
    use crate::time::{TICK, seconds};

    const SETTINGS: Settings = Settings { alpha: 0.09, max_frames: 200, scan_floor: 0.05 };
    const QUERY: [f32; 2] = [1.0, 0.0];

    fn footage(ticks: usize, events: &[Range<usize>]) -> Vec<Vec<Frame<'static>>> {
        let frame = |tick: usize| Frame {
            span: Span { start: Time::at(tick as i64 * TICK), end: Time::at((tick as i64 + 1) * TICK) },
            codes: if events.iter().any(|event| event.contains(&tick)) { &[1, 0] } else { &[0, 1] },
            scale: 1.0,
        };
        vec![(0..ticks).map(frame).collect()]
    }

    /// A head that marks exactly the frames that match, so that only the search is under test.
    fn perfect(window: &Window) -> Result<Grid> {
        assert!(window.anchors.len() <= SETTINGS.max_frames);
        let marked: Vec<_> =
            window.anchors.iter().zip(window.embeddings.column(0)).map(|(a, x)| (*a, *x > 0.7)).collect();
        let stretches = marked.chunk_by(|a, b| a.1 == b.1).filter(|stretch| stretch[0].1);
        let events: Vec<_> =
            stretches.map(|s| Interval { start: s[0].0.start, end: s[s.len() - 1].0.end }).collect();
        Ok(grid_of(&events, window.anchors.len()))
    }

    fn in_ticks(found: &Found) -> Vec<[f64; 2]> {
        let matches = found.candidates.iter().filter(|c| c.confidence >= 0.5);
        let mut ticks: Vec<_> =
            matches.map(|c| [c.span.start, c.span.end].map(|t| 2.0 * seconds(t.nanos()))).collect();
        ticks.sort_by(|a, b| a[0].total_cmp(&b[0]));
        ticks
    }

    #[test]
    fn running_out_of_windows_is_reported() {
        let events: Vec<_> = (0..100).map(|i| i * 300 + 50..i * 300 + 60).collect();
        let few = search(&footage(30_000, &events), &QUERY, SETTINGS, 20, 0.5, perfect).unwrap();
        assert!(few.cut_short);
        let all = search(&footage(30_000, &events), &QUERY, SETTINGS, 200, 0.5, perfect).unwrap();
        assert_eq!((in_ticks(&all).len(), all.cut_short), (100, false));
    }

    #[test]
    fn one_weak_frame_does_not_split_a_moment_but_a_pause_does() {
        let found =
            search(&footage(60, &[5..15, 16..25, 28..40]), &QUERY, SETTINGS, 20, 0.5, perfect).unwrap();
        let rounded: Vec<_> = in_ticks(&found).iter().map(|span| span.map(f64::round)).collect();
        assert_eq!(rounded, [[5.0, 25.0], [28.0, 40.0]]);
    }

    #[test]
    fn a_near_tie_goes_to_the_higher_peak() {
        for stronger in [5..15, 45..55] {
            let mut runs = footage(60, &[5..15, 45..55]);
            runs[0][stronger.clone()].iter_mut().for_each(|frame| frame.scale = 1.1);
            let best = search(&runs, &QUERY, SETTINGS, 20, 0.5, perfect).unwrap().candidates[0];
            assert_eq!((2.0 * seconds(best.span.start.nanos())).round() as usize, stronger.start);
        }
    }

    #[test]
    fn the_baseline_takes_each_stretch_above_its_level() {
        assert_eq!(in_ticks(&baseline(&footage(40, &[5..10, 20..30]), &QUERY)), [[5.0, 10.0], [20.0, 30.0]]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(32))]

        #[test]
        fn cores_cover_a_run_exactly_once(length in 1_usize..3000) {
            let tiles = tiles(0, &vec![0.0; length], 200);
            prop_assert_eq!(tiles.iter().map(|tile| tile.core.length()).sum::<f64>(), length as f64);
            for tile in tiles {
                prop_assert!(tile.window.start as f64 <= tile.core.start && tile.core.end <= tile.window.end as f64);
            }
        }

        #[test]
        fn events_come_back_whole_and_once_wherever_windows_fall(
            lead in 0_usize..400,
            lengths in [2_usize..20, 60..260, 500..3000],
            pause in 80_usize..300,
        ) {
            let mut events = Vec::new();
            for length in lengths {
                let start = events.last().map_or(lead, |last: &Range<usize>| last.end + pause);
                events.push(start..start + length);
            }
            let found = search(&footage(events[2].end + lead, &events), &QUERY, SETTINGS, 20, 0.5, perfect).unwrap();
            let found = in_ticks(&found);
            prop_assert_eq!(found.len(), 3, "{:?} for {:?}", found, events);
            for ([start, end], event) in found.iter().zip(&events) {
                prop_assert!((start - event.start as f64).abs() < 1.0 && (end - event.end as f64).abs() < 1.0, "{:?} for {:?}", found, events);
            }
        }
    }
}
