//! The second stage: what a search does once its most promising windows have stopped adding matches.
//!
//! That they are barren says little about the others, as near misses can be more like the query than the event is.
//! The judge also weighs each moment against the best in the range, so a near miss can hide an event far from it.
//! So each tile is searched by itself, as a shorter range would be.

use anyhow::Result;
use rayon::prelude::*;

use super::duplicates::Duplicates;
use super::modes::Grid;
use super::search::{Searcher, span_of};
use super::tiles::Tile;
use super::{Candidate, Frame, JudgeInput, Query, Settings, Wanted, Window, scan};

/// No more tiles of one view than this are searched by themselves. That is about four hours of footage in which
/// something new keeps happening, and a second or two of a core.
pub const MOST_READ: usize = 300;
/// A tile with this share of the confidence needed is a lead: it is read as part of the range, and so are its duplicates.
const LEAD: f64 = 0.5;
/// Tiles that are in memory together.
const AT_ONCE: usize = 12;

pub struct Sweep {
    /// What each tile that is a lead holds, judged by itself. Tiles and moments come best first.
    pub leads: Vec<(Tile, Vec<Candidate>)>,
    /// There were too many tiles.
    pub has_unread: bool,
}

/// For each tile, the moments of its core in a range of little more than that core.
fn alone(
    runs: &[Vec<Frame>],
    tiles: &[&Tile],
    (query, settings): (&Query, Settings),
    head: &(impl Fn(&Window) -> Result<Grid> + Sync),
    judge: &impl Fn(&JudgeInput) -> Result<Vec<f32>>,
) -> Result<Vec<Vec<Candidate>>> {
    let parts = Vec::from_iter(tiles.iter().map(|tile| {
        let frames = &runs[tile.run][tile.surroundings()];
        ([frames.to_vec()], [scan::curve(frames, &query.look)])
    }));
    let searchers = parts.par_iter().map(|(part, curve)| {
        let mut searcher = Searcher::new(part, curve, &query.text, settings, head);
        searcher.read(&[&Tile::whole(part[0].len())], |tile| tile.window.clone())?;
        Ok(searcher)
    });
    let judged = |(mut searcher, tile): (Searcher<_>, &&Tile)| {
        let core = span_of(&runs[tile.run], tile.core());
        let found = searcher.judged(judge)?.into_iter().filter(|found| found.span.within(core).is_some());
        Ok(found.map(|found| Candidate { run: tile.run, ..found }).collect())
    };
    searchers.collect::<Result<Vec<_>>>()?.into_iter().zip(tiles).map(judged).collect()
}

/// `tiles` come in order of `promise`, which is the curve that they were ranked by.
pub fn sweep(
    (runs, promise): (&[Vec<Frame>], &[Vec<f32>]),
    tiles: Vec<Tile>,
    query: &Query,
    (settings, wanted): (Settings, Wanted),
    head: &(impl Fn(&Window) -> Result<Grid> + Sync),
    judge: &impl Fn(&JudgeInput) -> Result<Vec<f32>>,
) -> Result<Sweep> {
    let (mut duplicates, mut has_unread) = (Duplicates::new(runs, promise, &query.look), false);
    let (mut originals, mut copies) = (Vec::new(), Vec::new());
    for (place, tile) in tiles.iter().enumerate() {
        match duplicates.add(place, tile) {
            Some(shown_by) => copies.push((place, shown_by)),
            None if originals.len() < MOST_READ => originals.push(place),
            None => {
                has_unread = true;
                break;
            }
        }
    }
    let mut leads = Vec::<(usize, Vec<Candidate>)>::new();
    // Says whether it left any unread. It stops once the limit is exceeded, even if each moment lies in two tiles.
    let read = |places: &[usize], leads: &mut Vec<(usize, Vec<Candidate>)>| {
        for places in places.chunks(AT_ONCE) {
            if leads.iter().filter(|(_, found)| found[0].confidence >= wanted.min_confidence).count() / 2
                > wanted.limit
            {
                return Ok(true);
            }
            let some = Vec::from_iter(places.iter().map(|place| &tiles[*place]));
            for (place, mut found) in places.iter().zip(alone(runs, &some, (query, settings), head, judge)?) {
                found.retain(|found| found.confidence >= LEAD * wanted.min_confidence);
                leads.extend((!found.is_empty()).then_some((*place, found)));
            }
        }
        anyhow::Ok(false)
    };
    has_unread |= read(&originals, &mut leads)?;
    copies.retain(|(_, shown_by)| leads.iter().any(|(lead, _)| shown_by.contains(lead)));
    let (places, spare) =
        (Vec::from_iter(copies.iter().map(|(place, _)| *place)), MOST_READ - originals.len());
    has_unread |= read(&places[..spare.min(places.len())], &mut leads)? || places.len() > spare;
    leads.sort_by(|a, b| b.1[0].confidence.total_cmp(&a.1[0].confidence));
    let leads = leads.into_iter().map(|(place, found)| (tiles[place].clone(), found)).collect();
    Ok(Sweep { leads, has_unread })
}
