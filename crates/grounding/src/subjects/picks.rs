//! Reads moments from the scored cells, and says how likely each is to be right.

use std::ops::Range;

use rayon::prelude::*;

use super::cells::{CELL_FEATURES, cells, interval};
use super::evidence::Evidence;
use super::lanes::{Lane, SURROUNDINGS, Traits, lanes, meet};
use super::motion::Motion;
use super::{highest, ramp};
use crate::{Wanted, scan};

pub const PICK_FEATURES: [&str; 19] = [
    "bias",
    "share",
    "agreement",
    "behind",
    "subject",
    "kind",
    "look",
    "detail",
    "margin",
    "specificity",
    "colour",
    "path",
    "fit",
    "company",
    "picture",
    "rise",
    "proposal",
    "act",
    "roams",
];

/// Cells this far behind the best that overlaps them have no say.
const NEGLIGIBLE: f32 = 7.0;
/// A moment is the best of this many cells, against this many.
const CONTENDERS: usize = 40;
const VOTERS: usize = 400;
const MOST_PER_LANE: usize = 600;
/// The search reads this many subjects first, and four times as many while most of them match.
pub const FIRST_LANES: usize = 48;
const MOST_LANES: usize = 12_288;

#[derive(Clone, Debug)]
pub struct Weights {
    pub cells: [f32; CELL_FEATURES.len()],
    pub picks: [f32; PICK_FEATURES.len()],
}

#[derive(Clone, Debug)]
pub struct Pick {
    pub run: usize,
    pub ticks: Range<usize>,
    /// Who is meant, as places in the evidence. The first is the one that was judged.
    pub trails: Vec<usize>,
    pub features: [f32; PICK_FEATURES.len()],
    pub confidence: f32,
}

struct Scored {
    lane: usize,
    ticks: Range<usize>,
    score: f32,
    taken: bool,
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn iou(a: &Range<usize>, b: &Range<usize>) -> f32 {
    interval(a).iou(interval(b)) as f32
}

/// A lane's cells that may matter, the best first. A long lane keeps the best of each of its parts.
fn scored(evidence: &Evidence, lanes: &[Lane], lane: usize, weights: &Weights) -> Vec<Scored> {
    let score = |cell: super::Cell| Scored {
        lane,
        score: dot(&cell.features, &weights.cells),
        ticks: cell.ticks,
        taken: false,
    };
    let mut all = Vec::from_iter(cells(evidence, &lanes[lane]).into_iter().map(score));
    all.sort_by(|a, b| b.score.total_cmp(&a.score));
    let (first, mut parts) =
        (lanes[lane].ticks.start, vec![(None, 0); lanes[lane].ticks.len() / SURROUNDINGS + 1]);
    all.retain(|cell| {
        let (best, kept) = &mut parts[(cell.ticks.start - first) / SURROUNDINGS];
        *kept += 1;
        *kept <= MOST_PER_LANE && cell.score > *best.get_or_insert(cell.score) - NEGLIGIBLE
    });
    all
}

/// How the cells around a moment bear it out.
struct Support {
    /// Its share of the probability in its surroundings.
    share: f32,
    /// Its expected IoU, were the event there.
    agreement: f32,
    /// How far its score is behind the best in its surroundings.
    behind: f32,
}

fn features(
    evidence: &Evidence,
    lane: &Lane,
    own: Option<&Lane>,
    ticks: &Range<usize>,
    support: Support,
) -> [f32; PICK_FEATURES.len()] {
    let (asked, curve) = (&evidence.asked, &evidence.curves[lane.run]);
    let traits = own
        .map_or(Traits { look: 0.05, margin: -0.03, kind: 0.1, colour: 0.5, ..Traits::default() }, |own| {
            own.traits
        });
    let inside = |of: fn(&Lane) -> &Vec<f32>, lane: &Lane| {
        let part = |tick: usize| tick.clamp(lane.ticks.start, lane.ticks.end) - lane.ticks.start;
        scan::mean(&of(lane)[part(ticks.start)..part(ticks.end)]).unwrap_or(0.0)
    };
    let fit = own.and_then(|own| own.trail).map_or(0.0, |trail| {
        let trail = &evidence.trails[trail];
        let motion = Motion::new(trail, curve.len());
        let shared =
            || ticks.clone().filter(|tick| trail.ticks().contains(tick)).map(|tick| tick - trail.first);
        let shows = |movement: &super::Movement| {
            let fits = Vec::from_iter(shared().map(|tick| motion.fit(*movement, tick)));
            (scan::mean(&fits).unwrap_or(0.0) + highest(fits)) / 2.0
        };
        asked.movements.iter().map(shows).fold(1.0, f32::min)
    });
    let proposals = evidence
        .proposals
        .iter()
        .filter(|found| found.run == lane.run && found.interval.collides(interval(ticks)));
    let peak = highest(curve[ticks.clone()].iter().copied());
    let path = f32::from(asked.needs_paths());
    let specific = ramp(evidence.specificity, 0.2, 0.5);
    [
        1.0,
        (support.share + 0.02).ln() / 2.0,
        support.agreement,
        support.behind.min(6.0) / 3.0,
        f32::from(own.is_some()),
        (traits.kind + 0.05).ln() / 2.0,
        specific * (traits.look - 0.1) * 30.0,
        specific * traits.detail * 30.0,
        specific * traits.margin * 30.0,
        specific,
        f32::from(!asked.colours.is_empty()) * (traits.colour - 0.7) * 2.0,
        path * (fit - 0.7) * 2.0,
        (1.0 - path) * f32::from(!asked.movements.is_empty()) * (fit - 0.7) * 2.0,
        (own.map_or(0.0, |own| inside(|lane| &lane.company, own)) - 1.0)
            * f32::from(asked.together.is_some() || asked.unattended),
        specific * (peak - 0.1) * 30.0,
        specific * (peak - lane.extremes[0]) * 30.0,
        specific * highest(proposals.map(|found| found.confidence)),
        f32::from(asked.brief || asked.movements.iter().any(|movement| movement.is_posture())),
        traits.roams,
    ]
}

/// Reads the cells of lanes that are near each other. The best cell that is left leads each moment, and the moment
/// is the interval that the cells around it agree with most.
fn read(evidence: &Evidence, lanes: &[Lane], mut all: Vec<Scored>, weights: &Weights) -> Vec<Pick> {
    all.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut picks = Vec::new();
    for index in 0..all.len() {
        let Scored { lane: leading, ticks: ref lead, score, taken: false } = all[index] else { continue };
        let around = || all.iter().filter(|cell| meet(&cell.ticks, lead, SURROUNDINGS));
        let best = around().next().map_or(score, |cell| cell.score);
        if score < best - NEGLIGIBLE {
            continue;
        }
        let mass = |cell: &Scored| (cell.score - best).exp();
        // Another subject's cells are about another event, unless they are about the same time.
        let has_say = |cell: &&Scored| {
            let other = cell.lane != leading && lanes[cell.lane].trail.and(lanes[leading].trail).is_some();
            !cell.taken && iou(&cell.ticks, lead) > if other { 0.5 } else { 0.0 }
        };
        let voters = Vec::from_iter(all[index..].iter().filter(has_say).take(VOTERS));
        let vote = |ticks: &Range<usize>| {
            voters.iter().map(|cell| mass(cell) * iou(&cell.ticks, ticks)).sum::<f32>()
        };
        let contenders = voters.iter().take(CONTENDERS).map(|cell| (vote(&cell.ticks), cell.ticks.clone()));
        let (votes, ticks) = contenders.min_by(|a, b| b.0.total_cmp(&a.0)).expect("the leader has a say");

        let backing = |lane: &Lane| {
            let shared = ticks.clone().filter(|tick| lane.ticks.contains(tick));
            lane.traits.suits() * shared.map(|tick| lane.fit[tick - lane.ticks.start] + 0.05).sum::<f32>()
        };
        let present = lanes.iter().filter(|lane| {
            lane.trail.is_some() && lane.run == lanes[leading].run && meet(&lane.ticks, &ticks, 0)
        });
        let backer = || present.max_by(|a, b| backing(a).total_cmp(&backing(b)));
        let own = Some(&lanes[leading]).filter(|lane| lane.trail.is_some()).or_else(backer);
        let support = Support {
            share: votes / around().map(mass).sum::<f32>(),
            agreement: votes / voters.iter().map(|cell| mass(cell)).sum::<f32>(),
            behind: best - score,
        };
        let features = features(evidence, &lanes[leading], own, &ticks, support);
        let (trail, lead) = (own.and_then(|own| own.trail), lead.clone());
        for cell in &mut all[index..] {
            let same = lanes[cell.lane].trail.is_none_or(|other| Some(other) == trail);
            cell.taken |=
                same && [&ticks, &lead].iter().any(|ticks| interval(&cell.ticks).collides(interval(ticks)));
        }
        let confidence = 1.0 / (1.0 + (-dot(&features, &weights.picks)).exp());
        picks.push(Pick {
            run: lanes[leading].run,
            ticks,
            trails: Vec::from_iter(trail),
            features,
            confidence,
        });
    }
    picks
}

/// One for each subject and event, the likeliest first. Those of two subjects may overlap.
pub fn picks(evidence: &Evidence, lanes: &[Lane], weights: &Weights) -> Vec<Pick> {
    let mut all: Vec<Scored> = (0..lanes.len())
        .into_par_iter()
        .flat_map_iter(|lane| scored(evidence, lanes, lane, weights))
        .collect();
    let place = |cell: &Scored| (lanes[cell.lane].run, cell.ticks.start);
    all.sort_by_key(place);
    let (mut groups, mut reach) = (Vec::<Vec<Scored>>::new(), None);
    for cell in all {
        if reach.is_none_or(|reach| place(&cell) >= reach) {
            groups.push(Vec::new());
        }
        reach = reach.max(Some((lanes[cell.lane].run, cell.ticks.end + SURROUNDINGS)));
        groups.last_mut().expect("one was pushed").push(cell);
    }
    let mut picks: Vec<Pick> =
        groups.into_par_iter().flat_map_iter(|cells| read(evidence, lanes, cells, weights)).collect();
    picks.retain(|pick| {
        evidence.asked.longer_than_s.is_none_or(|least| pick.ticks.len() as f32 / 2.0 > least)
    });
    picks.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
    picks
}

pub struct Answered {
    /// The likeliest first, and none much overlapping another. Some are under the confidence asked for.
    pub moments: Vec<Pick>,
    /// Each subject that matches, as its place in the evidence.
    pub matching: Vec<usize>,
    /// Subjects were left unread that may match too.
    pub cut_short: bool,
}

/// Makes one moment of what several subjects do at the same time.
fn fold(picks: Vec<Pick>, least: f32) -> Vec<Pick> {
    let mut moments = Vec::<Pick>::new();
    for pick in picks {
        let repeats = |kept: &&mut Pick| {
            let shared = interval(&kept.ticks).overlap(interval(&pick.ticks));
            kept.run == pick.run && shared > 0.5 * pick.ticks.len() as f64
        };
        match moments.iter_mut().find(repeats) {
            Some(kept) if pick.confidence >= least.max(kept.confidence / 2.0) => {
                let new =
                    Vec::from_iter(pick.trails.into_iter().filter(|trail| !kept.trails.contains(trail)));
                kept.trails.extend(new);
            }
            Some(_) => {}
            None => moments.push(pick),
        }
    }
    moments
}

pub fn answer(evidence: &Evidence, weights: &Weights, wanted: Wanted) -> Answered {
    let (mut most, least) = (FIRST_LANES, wanted.min_confidence as f32);
    loop {
        let picks = picks(evidence, &lanes(evidence, most), weights);
        let mut matching = Vec::from_iter(
            picks.iter().filter(|pick| pick.confidence >= least).flat_map(|pick| pick.trails.clone()),
        );
        matching.sort_unstable();
        matching.dedup();
        let moments = fold(picks, least);
        let more = most < evidence.trails.len() && matching.len() > most / 4;
        if !more
            || most >= MOST_LANES
            || moments.iter().filter(|moment| moment.confidence >= least).count() > wanted.limit
        {
            return Answered { moments, matching, cut_short: more };
        }
        most *= 4;
    }
}
