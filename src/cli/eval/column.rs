//! Scores one method's predictions against the labels.

use super::bootstrap::{Estimate, estimate};
use super::labels::Label;
use super::metrics::{Outcome, Prediction, confidence_that_finds};

/// One method's results.
pub struct Column {
    pub name: String,
    pub min_confidence: f64,
    pub outcomes: Vec<Outcome>,
    pub scores: Vec<Estimate>,
}

/// What a method says to one query.
#[derive(Clone, Default)]
pub struct Said {
    pub forward: Vec<Prediction>,
    /// With the footage reversed, and the intervals mirrored back.
    pub reversed: Option<Vec<Prediction>>,
}

impl Column {
    /// With `found`, scores at the confidence that finds that percentage of the present queries.
    pub fn new(
        name: String,
        labels: &[Label],
        predictions: &[Said],
        min_confidence: f64,
        found: Option<f64>,
    ) -> Self {
        let at = |least| -> Vec<Outcome> {
            let outcome = |(label, said): (&Label, &Said)| {
                let scored =
                    |predictions: &Vec<_>| Outcome::new(label.windows.clone(), predictions.clone(), least);
                let mut outcome = scored(&said.forward);
                outcome.reversed = label
                    .time_sensitive
                    .zip(said.reversed.as_ref().map(|reversed| scored(reversed).answered_iou()));
                outcome.kind = label.kind.clone();
                outcome
            };
            labels.iter().zip(predictions).map(outcome).collect()
        };
        let min_confidence = found.map_or(min_confidence, |percent| confidence_that_finds(&at(0.0), percent));
        let outcomes = at(min_confidence);
        Self { name, min_confidence, scores: estimate(&outcomes, None), outcomes }
    }
}
