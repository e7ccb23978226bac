use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::prelude::*;

use super::*;
use crate::modes::tests::grid_of;
use crate::sweep::MOST_READ;
use crate::{Motion, baseline};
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
    marking(window, 0.7)
}

fn marking(window: &Window, least: f32) -> Result<Grid> {
    assert!(window.anchors.len() <= SETTINGS.max_frames);
    let marked: Vec<_> =
        window.anchors.iter().zip(window.embeddings.column(0)).map(|(a, x)| (*a, *x > least)).collect();
    let stretches = marked.chunk_by(|a, b| a.1 == b.1).filter(|stretch| stretch[0].1);
    let events: Vec<_> =
        stretches.map(|s| Interval { start: s[0].0.start, end: s[s.len() - 1].0.end }).collect();
    Ok(grid_of(&events, window.anchors.len()))
}

fn find(runs: &[Vec<Frame>], limit: usize) -> Found {
    let wanted = Wanted { limit, min_confidence: 0.5 };
    search(runs, &Query::plain(QUERY.into()), SETTINGS, wanted, perfect, |input| Ok(input.unjudged()))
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
        let found = search(&runs, &Query::plain(vec![1.0, 0.0, 0.0]), SETTINGS, wanted, perfect, |input| {
            Ok(input.unjudged())
        });
        assert_eq!(in_ticks(&found.unwrap()).len(), moments);
    }
}

#[test]
fn a_moment_takes_all_of_a_repeated_frame_or_none() {
    let sloppy = |_: &Window| Ok(grid_of(&[Interval { start: 0.17, end: 0.4 }], 100));
    let wanted = Wanted { limit: 20, min_confidence: 0.5 };
    let runs = footage(100, &[20..80, 90..91]);
    let found =
        search(&runs, &Query::plain(QUERY.into()), SETTINGS, wanted, sloppy, |input| Ok(input.unjudged()));
    assert_eq!(in_ticks(&found.unwrap()), [[20.0, 80.0]]);
}

#[test]
fn motion_puts_first_the_one_event_that_runs_the_right_way() {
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
        in_ticks(
            &search_to(Depth::FirstStage, &runs, &query, SETTINGS, wanted, rising, |input| {
                Ok(input.unjudged())
            })
            .unwrap(),
        )
    };
    assert!(found(None).is_empty());
    assert_eq!(found(Some(Motion { vector: vec![0.0, 0.0, 1.0], reach: 4 })), [[7700.0, 7720.0]]);
}

#[test]
fn the_judge_has_the_last_word() {
    let (runs, wanted) = (footage(60, &[5..15, 40..55]), Wanted { limit: 20, min_confidence: 0.5 });
    let by_length = |input: &JudgeInput| Ok(input.facts.column(3).iter().map(|ticks| ticks / 25.0).collect());
    let found =
        in_ticks(&search(&runs, &Query::plain(QUERY.into()), SETTINGS, wanted, perfect, by_length).unwrap());
    assert_eq!(found.iter().map(|span| span.map(f64::round)).collect::<Vec<_>>(), [[40.0, 55.0]]);
}

#[test]
fn the_baseline_takes_each_stretch_above_its_level() {
    assert_eq!(in_ticks(&baseline(&footage(40, &[5..10, 20..30]), &QUERY)), [[5.0, 10.0], [20.0, 30.0]]);
}

/// An embedding of 64 values: how like the query it is, whether it is the thing, and a pattern of its own.
fn look(likeness: i8, is_it: bool, seed: u64) -> Vec<i8> {
    let bits = (seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let pattern = (2..64).map(|bit| if bits >> bit & 1 == 1 { 10 } else { -10 });
    [likeness, 10 * i8::from(is_it)].into_iter().chain(pattern).collect()
}

/// Each visit is its ticks and its look, in front of `scene`.
fn visited<'a>(ticks: usize, scene: &'a [i8], visits: &'a [(Range<usize>, Vec<i8>)]) -> Vec<Frame<'a>> {
    let mut frames = Vec::from_iter(footage(ticks, &[])[0].iter().map(|frame| Frame {
        codes: scene,
        scale: 0.01,
        ..*frame
    }));
    for (ticks, codes) in visits {
        frames[ticks.clone()].iter_mut().for_each(|frame| frame.codes = codes);
    }
    frames
}

/// The head marks any visit, and the judge tells the thing from others. If it is `swayed`, it finds nothing in a
/// range whose most similar moment is not the thing. Also gives the number of windows read.
fn among_others(frames: &[Frame], swayed: bool) -> (Found, usize) {
    let read = AtomicUsize::new(0);
    let head = |window: &Window| {
        read.fetch_add(1, Ordering::Relaxed);
        marking(window, 0.2)
    };
    let judge = |input: &JudgeInput| {
        let looks = Vec::from_iter(input.looks.outer_iter().map(|look| (look[[0, 0]], look[[0, 1]] > 0.05)));
        let occurs = !swayed || looks.iter().max_by(|a, b| a.0.total_cmp(&b.0)).is_some_and(|best| best.1);
        Ok(looks.iter().zip(input.unjudged()).map(|(look, own)| own * f32::from(occurs && look.1)).collect())
    };
    let query = Query::plain(Vec::from_iter((0..64).map(|index| f32::from(index == 0))));
    let wanted = Wanted { limit: 20, min_confidence: 0.5 };
    let found = search(&[frames.to_vec()], &query, SETTINGS, wanted, head, judge).unwrap();
    (found, read.into_inner())
}

#[test]
fn a_day_of_the_same_few_sights_is_searched_whole_in_few_windows() {
    let visit = |index: usize| (index * 170..index * 170 + 12, look(60, false, index as u64 % 3));
    let (scene, visits) = (look(0, false, 99), Vec::from_iter((1..1000).map(visit)));
    let (found, read) = among_others(&visited(172_800, &scene, &visits), true);
    assert!(in_ticks(&found).is_empty() && !found.cut_short && found.outshone.is_empty());
    assert!(read < 20, "{read}");
}

#[test]
fn a_match_that_is_found_late_lifts_no_near_miss() {
    let visit =
        |index: usize| (index * 300..index * 300 + 12, look(if index == 9 { 40 } else { 60 }, index == 9, 0));
    let (scene, visits) = (look(0, false, 99), Vec::from_iter((1..10).map(visit)));
    // It believes every moment of a range that holds the thing.
    let judge = |input: &JudgeInput| {
        let occurs = input.looks.outer_iter().any(|look| look[[0, 1]] > 0.05);
        Ok(input.unjudged().iter().map(|own| own * f32::from(occurs)).collect())
    };
    let query = Query::plain(Vec::from_iter((0..64).map(|index| f32::from(index == 0))));
    let (runs, wanted) = ([visited(3000, &scene, &visits)], Wanted { limit: 20, min_confidence: 0.5 });
    let found = search(&runs, &query, SETTINGS, wanted, |window| marking(window, 0.2), judge).unwrap();
    assert_eq!(in_ticks(&found), [[2700.0, 2712.0]]);
}

#[test]
fn a_search_that_leaves_new_sights_unread_says_so() {
    let visit = |index: usize| (index * 100 + 20..index * 100 + 32, look(60, false, index as u64));
    let (scene, visits) = (look(0, false, 9999), Vec::from_iter((0..MOST_READ + 9).map(visit)));
    let (found, read) = among_others(&visited(100 * visits.len(), &scene, &visits), true);
    assert!(found.cut_short && read < MOST_READ + 20, "{read}");
}

proptest! {
    #![proptest_config(crate::testing::seeded(32))]

    #[test]
    fn what_a_shorter_range_finds_a_longer_one_finds_or_points_to(
        // Each visit's pause, length, likeness to the query and look. One in six is the thing.
        parts in prop::collection::vec((220_usize..500, 2_usize..30, 30_i8..90, 0_u64..6), 1..30),
        swayed in any::<bool>(),
    ) {
        let mut visits = Vec::<(Range<usize>, _)>::new();
        for (pause, length, likeness, seed) in parts {
            let start = visits.last().map_or(0, |(last, _)| last.end) + pause;
            visits.push((start..start + length, look(likeness / 10 * 10, seed == 0, seed)));
        }
        let scene = look(0, false, 99);
        let frames = visited(visits[visits.len() - 1].0.end + 900, &scene, &visits);
        let (whole, _) = among_others(&frames, swayed);
        prop_assert!(!whole.cut_short && (swayed || whole.outshone.is_empty()));
        for (ticks, codes) in &visits {
            let short = among_others(&frames[ticks.start - 200..ticks.end + 200], swayed).0;
            prop_assert_eq!(in_ticks(&short).len(), usize::from(codes[1] > 0));
            let own = crate::extent(&frames[ticks.clone()]);
            let mut told = whole.candidates.iter().chain(&whole.outshone).filter(|found| found.confidence >= 0.5);
            prop_assert_eq!(told.any(|found| found.span.within(own).is_some()), codes[1] > 0, "{:?}", ticks);
        }
    }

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
