//! All that the subject head reads: similarities and geometry, and no embedding. So it has no vocabulary to fit.

use std::ops::Range;

use momentd_tracking::{Palette, Rect};
use serde::{Deserialize, Serialize};

use super::asked::{Asked, Kind};
use crate::Interval;

/// What one crop of a subject says.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Glimpse {
    /// From its trail's first tick. It may lie outside the trail.
    pub tick: f32,
    /// Its similarity to the look asked for, to the plain name of the kind, and to the probe that fits it best.
    pub look: f32,
    pub plain: f32,
    pub rival: f32,
    /// The probability of each of [`Kind::ALL`]. Leaves and shadows are none of them.
    pub kinds: [f32; 4],
    /// How many people it seems to show.
    pub people: f32,
    /// Its subject's size then. Large ones are trusted more.
    pub size: f32,
}

/// One subject, for as long as it stays in one run and in the zone searched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trail {
    pub run: usize,
    pub first: usize,
    /// One a tick, and at least one.
    pub rects: Vec<Rect>,
    pub palette: Palette,
    pub glimpses: Vec<Glimpse>,
    /// The probability that the camera is inside a room, and not looking at a way in.
    pub indoors: f32,
}

impl Trail {
    pub fn ticks(&self) -> Range<usize> {
        self.first..self.first + self.rects.len()
    }

    /// The mean over its glimpses, by their size; `None` if it has none.
    pub fn mean(&self, of: impl Fn(&Glimpse) -> f32) -> Option<f32> {
        let total: f32 = self.glimpses.iter().map(|glimpse| glimpse.size).sum();
        (total > 0.0)
            .then(|| self.glimpses.iter().map(|glimpse| glimpse.size * of(glimpse)).sum::<f32>() / total)
    }

    /// The probability that it is of `kind`, or with `None`, of any.
    pub fn is(&self, kind: Option<Kind>) -> f32 {
        const UNSEEN: f32 = 0.3;
        let of =
            |kinds: [f32; 4]| kind.map_or(kinds.iter().sum::<f32>().min(1.0), |kind| kinds[kind as usize]);
        self.mean(|glimpse| of(glimpse.kinds)).unwrap_or(UNSEEN)
    }

    /// `None` if it looks more like none of them.
    pub fn kind(&self) -> Option<Kind> {
        let likeliest = Kind::ALL.into_iter().min_by(|a, b| self.is(Some(*b)).total_cmp(&self.is(Some(*a))));
        likeliest
            .filter(|kind| !self.glimpses.is_empty() && self.is(Some(*kind)) > (1.0 - self.is(None)) / 2.0)
    }
}

/// A moment that the picture head found.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub run: usize,
    pub interval: Interval,
    pub confidence: f32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    pub asked: Asked,
    /// How far the look asked for is from the plain name of its kind.
    pub specificity: f32,
    /// For each run, each tick's similarity to the question.
    pub curves: Vec<Vec<f32>>,
    /// In order of run and first tick.
    pub trails: Vec<Trail>,
    pub proposals: Vec<Proposal>,
}
