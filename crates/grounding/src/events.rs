//! The events of a run, with no query: how many, and then when. The trainer does the same, in `events/decode.py`.

use std::ops::Range;

use anyhow::Result;
use ndarray::Array2;

use super::modes::modes;
use super::tiles::layout;
use super::window::rows;
use super::{Frame, Grid, Interval, Settings, scan};

/// The usual scene is sampled from this many ticks on either side of a window.
const SURROUNDINGS: usize = 300;
const SCENE_SAMPLES: usize = 64;
/// An event's key frame is the one most like the mean of at most this many of its frames.
const KEY_SAMPLES: usize = 200;

/// What the event head reads at once.
pub struct EventWindow {
    pub embeddings: Array2<f32>,
    pub anchors: Vec<Interval>,
    pub surroundings: Array2<f32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DetectedEvent {
    pub ticks: Range<usize>,
    /// The tick that stands for it best.
    pub key: usize,
    pub confidence: f64,
}

type Reading = (Range<usize>, f64);

fn event_window(run: &[Frame], window: &Range<usize>) -> EventWindow {
    let around = &run[window.start.saturating_sub(SURROUNDINGS)..run.len().min(window.end + SURROUNDINGS)];
    let sample = |index: usize| around[(2 * index + 1) * around.len() / (2 * SCENE_SAMPLES)];
    let (embeddings, anchors) = rows(&run[window.clone()], window.len());
    let (surroundings, _) = rows(&Vec::from_iter((0..SCENE_SAMPLES).map(sample)), SCENE_SAMPLES);
    EventWindow { embeddings, anchors, surroundings }
}

fn interval(ticks: &Range<usize>) -> Interval {
    Interval { start: ticks.start as f64, end: ticks.end as f64 }
}

/// Nothing changes while a frame is repeated, so an edge that misses a change by one tick moves to it.
fn sharpen(run: &[Frame], ticks: Range<usize>) -> Range<usize> {
    let changes = |at: &usize| !(1..run.len()).contains(at) || !run[at - 1].is_repeated_in(&run[*at]);
    let edge = |at: usize| [at, at + 1, at.saturating_sub(1)].into_iter().find(changes).unwrap_or(at);
    Some(edge(ticks.start)..edge(ticks.end)).filter(|sharp| !sharp.is_empty()).unwrap_or(ticks)
}

/// Joins the readings of windows that follow each other. An event that two of them see takes its start from the
/// first and its end from the second.
fn stitch(windows: impl Iterator<Item = Vec<Reading>>) -> Vec<Reading> {
    let mut found: Vec<Reading> = Vec::new();
    for readings in windows {
        let mut may_join = true;
        for (ticks, confidence) in readings {
            let start = found.last().map_or(0, |(last, _)| last.end).max(ticks.start);
            match found.last_mut() {
                Some((last, best)) if may_join && interval(last).collides(interval(&ticks)) => {
                    (last.end, *best) = (ticks.end, best.max(confidence));
                }
                _ if start < ticks.end => found.push((start..ticks.end, confidence)),
                _ => continue,
            }
            may_join = false;
        }
    }
    found
}

fn key(frames: &[Frame]) -> usize {
    let (sampled, _) =
        rows(&Vec::from_iter(scan::evenly(frames.len(), KEY_SAMPLES).map(|tick| frames[tick])), KEY_SAMPLES);
    let likeness = sampled.dot(&sampled.sum_axis(ndarray::Axis(0)));
    // `min_by` keeps the first of equals.
    let best = scan::evenly(frames.len(), KEY_SAMPLES).zip(likeness).min_by(|a, b| b.1.total_cmp(&a.1));
    best.map_or(0, |(tick, _)| tick)
}

/// In time order. It reads from the end, and once it has more than `most` it leaves out the earlier ones.
///
/// `head` gives a window's grid and its count. `advance` is told of each window's ticks, and may stop the work.
pub fn events(
    run: &[Frame],
    settings: Settings,
    (most, min_confidence): (usize, f64),
    head: impl Fn(&EventWindow) -> Result<(Grid, usize)>,
    mut advance: impl FnMut(usize) -> Result<()>,
) -> Result<Vec<DetectedEvent>> {
    let (mut windows, mut found) = (Vec::new(), Vec::new());
    for [window, core] in layout(run.len(), settings.max_frames).rev() {
        advance(core.len())?;
        if run[window.clone()].iter().all(|frame| run[window.start].is_repeated_in(frame)) {
            continue;
        }
        let input = event_window(run, &window);
        let (grid, count) = head(&input)?;
        let placed = |share: Interval| {
            let length = window.len() as f64;
            let ticks = Interval { start: share.start * length, end: share.end * length }.ticks(window.len());
            sharpen(run, window.start + ticks.start..window.start + ticks.end)
        };
        let counted = modes(&grid, &input.anchors, settings.alpha).into_iter().take(count);
        let mut readings = Vec::from_iter(counted.map(|mode| (placed(mode.interval), mode.confidence)));
        readings.retain(|(ticks, _)| ticks.start < core.end && core.start < ticks.end);
        readings.sort_by_key(|(ticks, _)| ticks.start);
        if !readings.is_empty() {
            windows.push(readings);
            found = stitch(windows.iter().rev().cloned());
            found.retain(|(_, confidence)| *confidence >= min_confidence);
        }
        if found.len() > most {
            break;
        }
    }
    let event = |(ticks, confidence): Reading| DetectedEvent {
        key: ticks.start + key(&run[ticks.clone()]),
        ticks,
        confidence,
    };
    Ok(found.into_iter().map(event).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::modes::tests::grid_of;
    use momentd_time::Span;

    const SETTINGS: Settings = Settings { alpha: 0.09, max_frames: 200 };
    static LOOKS: [[i8; 2]; 2] = [[1, 0], [0, 1]];

    /// Sees each visit in its window, as far as the window holds it.
    fn perfect_head(input: &EventWindow) -> Result<(Grid, usize)> {
        let marked = Vec::from_iter(input.embeddings.column(1).into_iter().zip(&input.anchors));
        let visits = marked.chunk_by(|a, b| a.0 == b.0).filter(|visit| *visit[0].0 > 0.5);
        let visits = Vec::from_iter(
            visits.map(|visit| Interval { start: visit[0].1.start, end: visit[visit.len() - 1].1.end }),
        );
        Ok((grid_of(&visits, marked.len()), visits.len()))
    }

    fn story(lengths: &[(usize, usize)]) -> (Vec<Frame<'static>>, Vec<Range<usize>>) {
        let (mut run, mut visits) = (Vec::new(), Vec::new());
        let frames =
            |look: usize, count| vec![Frame { span: Span::ALWAYS, codes: &LOOKS[look], scale: 1.0 }; count];
        for &(pause, stay) in lengths {
            run.extend(frames(0, pause));
            visits.push(run.len()..run.len() + stay);
            run.extend(frames(1, stay));
        }
        // Whoever is there moves a little, so no frame of theirs is repeated.
        (1..)
            .zip(&mut run)
            .filter(|(_, frame)| frame.codes[1] > 0)
            .for_each(|(tick, frame)| frame.scale = tick as f32);
        run.extend(frames(0, 10));
        (run, visits)
    }

    #[test]
    fn still_footage_costs_no_pass_and_the_latest_events_come_first() {
        let (still, _) = story(&[(5000, 0)]);
        assert_eq!(
            events(&still, SETTINGS, (9, 0.0), |_| panic!("it ran the head"), |_| Ok(())).unwrap(),
            []
        );
        let ((run, visits), mut read) = (story(&[(300, 20); 8]), 0);
        let advance = |ticks| {
            read += ticks;
            Ok(())
        };
        let found = events(&run, SETTINGS, (2, 0.0), perfect_head, advance).unwrap();
        assert!(found.len() == 3 && visits[7].contains(&found[2].key) && read < run.len() / 2, "{found:?}");
    }

    #[test]
    fn an_edge_in_still_footage_moves_to_a_change_beside_it() {
        let (run, _) = story(&[(10, 5)]);
        let sharp = [9..16, 11..14, 5..20, 9..10, 10..24].map(|ticks| sharpen(&run, ticks));
        assert_eq!(sharp, [10..15, 11..14, 5..20, 9..10, 10..25]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(6))]
        #[test]
        fn each_visit_is_one_event_however_the_windows_cut_it(lengths in prop::collection::vec((8_usize..150, 8_usize..320), 1..4)) {
            let (run, visits) = story(&lengths);
            let found = events(&run, SETTINGS, (99, 0.0), perfect_head, |_| Ok(())).unwrap();
            prop_assert_eq!(found.len(), visits.len(), "{:?}", found);
            for (event, visit) in found.iter().zip(visits) {
                prop_assert!(event.ticks.start.abs_diff(visit.start) <= 1 && event.ticks.end.abs_diff(visit.end) <= 1, "{:?}", event);
            }
        }
    }
}
