//! Searches a range of any length: scan it, ground the most promising windows, and merge what they find.
//!
//! Within a run, positions count frames, and may be fractional.

use std::ops::Range;

use anyhow::Result;
use rayon::prelude::*;

use super::merge::{Sighting, merge};
use super::modes::{Grid, Mode, modes};
use super::tiles::{Tile, tiles};
use super::{Candidate, Case, Frame, Interval, Motion, Query, Settings, Window, scan};
use momentd_time::{Span, Time, Wall};

/// The search ends once this many windows in a row, best first, have added no match.
const PATIENCE: usize = 6;
/// A range with more tiles than this is long, and its windows are narrowed.
const MANY_TILES: usize = 32;
/// Beyond a window's first few modes, those under this confidence are dropped.
const FEW_MODES: usize = 4;
const FAINT: f64 = 1e-3;
/// One of a window's first few modes is followed past its edge if the head has this confidence in it.
const WORTH_FOLLOWING: f64 = 0.3;
/// A moment that ends this many of the window's frames from its edge may go on beyond it.
const NEAR_EDGE: f64 = 1.5;
/// Each wider window pools this many times as many ticks into a frame.
const ZOOM: usize = 3;

/// What the caller will keep, which steers the effort.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub limit: usize,
    pub min_confidence: f64,
}

pub struct Found {
    /// Best first. Some are under the confidence asked for.
    pub candidates: Vec<Candidate>,
    /// Windows were left that may hold more.
    pub cut_short: bool,
    /// For each run, each tick's similarity to the query.
    pub curves: Vec<Vec<f32>>,
}

struct Searcher<'a, H> {
    runs: &'a [Vec<Frame<'a>>],
    query: &'a [f32],
    context: [f32; 2],
    settings: Settings,
    head: H,
}

fn time_at(frames: &[Frame], position: f64) -> Time<Wall> {
    let index = (position as usize).min(frames.len() - 1);
    let span = frames[index].span;
    span.start + ((position - index as f64).min(1.0) * span.length() as f64) as i64
}

/// The time of an interval that counts the ticks of `frames`.
pub fn span_of(frames: &[Frame], interval: Interval) -> Span<Wall> {
    Span { start: time_at(frames, interval.start), end: time_at(frames, interval.end) }
}

impl<H: Fn(&Window) -> Result<Grid>> Searcher<'_, H> {
    /// How many ticks go into each frame of a window this long.
    fn pool(&self, window: &Range<usize>) -> usize {
        window.len().div_ceil(self.settings.max_frames)
    }

    fn ground(&self, run: usize, window: &Range<usize>) -> Result<Vec<Mode>> {
        let input = Window::new(&self.runs[run][window.clone()], self.query, self.context, self.settings);
        let ticks = window.len() as f64;
        let position = |share: f64| window.start as f64 + share * ticks;
        let in_run = |mode: Mode| Mode {
            interval: Interval { start: position(mode.interval.start), end: position(mode.interval.end) },
            ..mode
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

    /// Adds to `sightings` those of a window's `modes` that lie in the core of its `tile`.
    fn sight(
        &self,
        tile: &Tile,
        window: &Range<usize>,
        modes: Vec<Mode>,
        sightings: &mut Vec<Sighting>,
    ) -> Result<()> {
        for (place, mut mode) in modes.into_iter().enumerate() {
            // The very best reading counts wherever it lies, so that there is always a candidate.
            let leads = sightings.is_empty();
            let elsewhere =
                mode.interval.overlap(tile.core()) <= 0.0 || known(sightings, tile, mode.interval);
            if !leads && (elsewhere || (place >= FEW_MODES && mode.confidence < FAINT)) {
                continue;
            }
            let promising = leads || (place < FEW_MODES && mode.confidence >= WORTH_FOLLOWING);
            let followed = promising && self.cuts(tile.run, window, mode.interval);
            if followed {
                mode.interval = self.follow(tile.run, mode.interval)?;
            }
            sightings.push(Sighting { run: tile.run, mode, followed });
        }
        Ok(())
    }
}

/// Whether `part` of the tile's run lies in a moment that was followed already.
fn known(sightings: &[Sighting], tile: &Tile, part: Interval) -> bool {
    sightings
        .iter()
        .any(|s| s.followed && s.run == tile.run && s.mode.interval.overlap(part) >= 0.9 * part.length())
}

fn with_motion(runs: &[Vec<Frame>], curves: &[Vec<f32>], motion: Option<&Motion>) -> Option<Vec<Vec<f32>>> {
    motion.map(|motion| {
        runs.iter().zip(curves).map(|(frames, curve)| scan::with_motion(curve, frames, motion)).collect()
    })
}

/// The tiles of every run, the highest peak first.
fn by_promise(curves: &[Vec<f32>], width: usize) -> Vec<Tile> {
    let mut all = Vec::from_iter(curves.iter().enumerate().flat_map(|(run, curve)| tiles(run, curve, width)));
    all.sort_by(|a, b| b.peak.total_cmp(&a.peak));
    all
}

/// The run and the core of each window that [`search`] reads first.
pub fn shortlist(runs: &[Vec<Frame>], query: &Query, max_frames: usize) -> Vec<(usize, Interval)> {
    let curves: Vec<Vec<f32>> = runs.iter().map(|frames| scan::curve(frames, &query.look)).collect();
    let promise = with_motion(runs, &curves, query.motion.as_ref()).unwrap_or(curves);
    by_promise(&promise, max_frames).iter().take(PATIENCE).map(|tile| (tile.run, tile.core())).collect()
}

/// Finds the moments in `runs`, none of which may be empty.
pub fn search(
    runs: &[Vec<Frame>],
    Query { text: query, look, motion }: &Query,
    settings: Settings,
    wanted: Wanted,
    head: impl Fn(&Window) -> Result<Grid> + Sync,
    judge: impl Fn(&Case) -> Result<Vec<f32>>,
) -> Result<Found> {
    let curves: Vec<Vec<f32>> = runs.iter().map(|frames| scan::curve(frames, look)).collect();
    let moving = with_motion(runs, &curves, motion.as_ref());
    let promise = moving.as_ref().unwrap_or(&curves);
    let searcher = Searcher { runs, query, context: scan::extremes(curves.iter().flatten()), settings, head };
    let queue = by_promise(promise, settings.max_frames);

    let (long, mut queue) = (queue.len() > MANY_TILES, queue.into_iter());
    let (mut case, mut sightings) = (Case::new(runs, query, searcher.context), Vec::new());
    let (mut candidates, mut matches) = (Vec::new(), 0);
    let (mut round, mut grounded, mut barren) = (PATIENCE, 0, 0);
    loop {
        let tiles: Vec<Tile> =
            queue.by_ref().filter(|tile| !known(&sightings, tile, tile.core())).take(round).collect();
        let ground = |tile: &Tile| {
            let window = if long { tile.narrowed(&promise[tile.run]) } else { tile.window.clone() };
            Ok((searcher.ground(tile.run, &window)?, window))
        };
        for (tile, (modes, window)) in
            tiles.iter().zip(tiles.par_iter().map(ground).collect::<Result<Vec<_>>>()?)
        {
            searcher.sight(tile, &window, modes, &mut sightings)?;
        }
        let merged = merge(&sightings, runs, &curves, searcher.context[0]);
        if !merged.is_empty() {
            case.set(
                &merged.iter().map(|s| (s.mode, &runs[s.run][..], &curves[s.run][..])).collect::<Vec<_>>(),
            );
            let candidate = |(Sighting { run, mode, .. }, confidence): (Sighting, f32)| Candidate {
                run,
                span: span_of(&runs[run], mode.interval),
                confidence: confidence.into(),
            };
            candidates = merged.into_iter().zip(judge(&case)?).map(candidate).collect();
        }
        let before = matches;
        matches = candidates.iter().filter(|c| c.confidence >= wanted.min_confidence).count();
        (grounded, barren) = (grounded + round, if matches > before { 0 } else { barren + round });
        if barren >= PATIENCE || matches > wanted.limit || queue.len() == 0 {
            candidates.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
            return Ok(Found { candidates, cut_short: matches > wanted.limit, curves });
        }
        // As many windows as should fill the limit at the rate so far, but never more than doubling the work.
        let needed = ((wanted.limit + 1 - matches) * grounded).div_ceil(matches.max(1));
        round = if barren > 0 { PATIENCE - barren } else { needed.clamp(2, grounded) };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::baseline;
    use crate::modes::tests::grid_of;
    use momentd_time::{TICK, seconds};

    const SETTINGS: Settings = Settings { alpha: 0.09, max_frames: 200 };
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

    fn find(runs: &[Vec<Frame>], limit: usize) -> Found {
        let wanted = Wanted { limit, min_confidence: 0.5 };
        search(runs, &Query::plain(QUERY.into()), SETTINGS, wanted, perfect, |case| Ok(case.unjudged()))
            .unwrap()
    }

    fn in_ticks(found: &Found) -> Vec<[f64; 2]> {
        let matches = found.candidates.iter().filter(|c| c.confidence >= 0.5);
        let mut ticks: Vec<_> =
            matches.map(|c| [c.span.start, c.span.end].map(|t| 2.0 * seconds(t.nanos()))).collect();
        ticks.sort_by(|a, b| a[0].total_cmp(&b[0]));
        ticks
    }

    #[test]
    fn a_search_goes_on_until_it_has_every_match_or_more_than_the_limit() {
        let events: Vec<_> = (0..100).map(|i| i * 300 + 50..i * 300 + 60).collect();
        let few = find(&footage(30_000, &events), 20);
        assert!(few.cut_short && in_ticks(&few).len() < 40);
        let all = find(&footage(30_000, &events), 100);
        assert_eq!((in_ticks(&all).len(), all.cut_short), (100, false));
    }

    #[test]
    fn a_visitor_who_fits_less_well_for_a_while_is_one_moment_and_another_visitor_is_not() {
        for (between, moments) in [(&[69, 72, 0], 1), (&[69, 0, 72], 2)] {
            let mut runs = footage(60, &[]);
            for (tick, frame) in runs[0].iter_mut().enumerate() {
                let codes = match tick {
                    10..20 | 35..45 => &[80, 60, 0],
                    20..35 => between,
                    _ => &[0, 0, 100],
                };
                *frame = Frame { codes, scale: 0.01, ..*frame };
            }
            let wanted = Wanted { limit: 20, min_confidence: 0.5 };
            let found =
                search(&runs, &Query::plain(vec![1.0, 0.0, 0.0]), SETTINGS, wanted, perfect, |case| {
                    Ok(case.unjudged())
                });
            assert_eq!(in_ticks(&found.unwrap()).len(), moments);
        }
    }

    #[test]
    fn a_moment_takes_all_of_a_held_frame_or_none() {
        let sloppy = |_: &Window| Ok(grid_of(&[Interval { start: 0.17, end: 0.4 }], 100));
        let wanted = Wanted { limit: 20, min_confidence: 0.5 };
        let runs = footage(100, &[20..80, 90..91]);
        let found =
            search(&runs, &Query::plain(QUERY.into()), SETTINGS, wanted, sloppy, |case| Ok(case.unjudged()));
        assert_eq!(in_ticks(&found.unwrap()), [[20.0, 80.0]]);
    }

    #[test]
    fn motion_shortlists_the_one_event_that_runs_the_right_way() {
        // Twenty events look alike, and the last a little less so. Only in it does the third value rise.
        let mut runs = footage(8000, &[]);
        for (tick, frame) in runs[0].iter_mut().enumerate() {
            frame.codes = match (tick / 400, tick % 400) {
                (..19, 100..110) | (19, 110..120) => &[9, 0, 4],
                (..19, 110..120) | (19, 100..110) => &[9, 0, -4],
                _ => &[0, 9, 0],
            };
            frame.scale = if tick < 7600 { 0.1 } else { 0.09 };
        }
        let rising = |window: &Window| {
            let third = window.embeddings.column(2);
            let rises = third.iter().find(|x| **x != 0.0).is_some_and(|first| *first < 0.0);
            if rises { perfect(window) } else { Ok(grid_of(&[], window.anchors.len())) }
        };
        let found = |motion| {
            let query = Query { motion, ..Query::plain(vec![1.0, 0.0, 0.0]) };
            let wanted = Wanted { limit: 20, min_confidence: 0.5 };
            in_ticks(&search(&runs, &query, SETTINGS, wanted, rising, |case| Ok(case.unjudged())).unwrap())
        };
        assert!(found(None).is_empty());
        assert_eq!(found(Some(Motion { vector: vec![0.0, 0.0, 1.0], reach: 4 })), [[7700.0, 7720.0]]);
    }

    #[test]
    fn the_judge_has_the_last_word() {
        let (runs, wanted) = (footage(60, &[5..15, 40..55]), Wanted { limit: 20, min_confidence: 0.5 });
        let by_length = |case: &Case| Ok(case.facts.column(3).iter().map(|ticks| ticks / 25.0).collect());
        let found = in_ticks(
            &search(&runs, &Query::plain(QUERY.into()), SETTINGS, wanted, perfect, by_length).unwrap(),
        );
        assert_eq!(found.iter().map(|span| span.map(f64::round)).collect::<Vec<_>>(), [[40.0, 55.0]]);
    }

    #[test]
    fn the_baseline_takes_each_stretch_above_its_level() {
        assert_eq!(in_ticks(&baseline(&footage(40, &[5..10, 20..30]), &QUERY)), [[5.0, 10.0], [20.0, 30.0]]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(32))]

        #[test]
        fn events_come_back_whole_and_once_wherever_windows_fall(
            lead in 0_usize..400,
            lengths in [2_usize..20, 60..260, 500..3000],
            pause in 80_usize..300,
            tail in prop_oneof![Just(0), Just(9000)],
        ) {
            let mut events = Vec::new();
            for length in lengths {
                let start = events.last().map_or(lead, |last: &Range<usize>| last.end + pause);
                events.push(start..start + length);
            }
            let found = find(&footage(events[2].end + lead + tail, &events), 20);
            let found = in_ticks(&found);
            prop_assert_eq!(found.len(), 3, "{:?} for {:?}", found, events);
            for ([start, end], event) in found.iter().zip(&events) {
                prop_assert!((start - event.start as f64).abs() < 1.0 && (end - event.end as f64).abs() < 1.0, "{:?} for {:?}", found, events);
            }
        }
    }
}
