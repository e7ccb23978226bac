//! The scores that `momentd eval` reports.

use serde::Serialize;

use crate::grounding::Interval;

#[derive(Clone, Copy, Debug)]
pub struct Prediction {
    pub interval: Interval,
    pub confidence: f64,
}

/// Percentages; `None` where nothing applies.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Scores {
    pub miou: Option<f64>,
    pub r1_03: Option<f64>,
    pub r1_05: Option<f64>,
    pub r1_07: Option<f64>,
    pub miou_short: Option<f64>,
    pub miou_medium: Option<f64>,
    pub miou_long: Option<f64>,
    pub present_answered: Option<f64>,
    pub absent_rejected: Option<f64>,
    pub f1_05: Option<f64>,
}

impl Scores {
    pub fn rows(&self) -> [(&'static str, Option<f64>); 10] {
        [
            ("miou", self.miou),
            ("r1_03", self.r1_03),
            ("r1_05", self.r1_05),
            ("r1_07", self.r1_07),
            ("miou_short", self.miou_short),
            ("miou_medium", self.miou_medium),
            ("miou_long", self.miou_long),
            ("present_answered", self.present_answered),
            ("absent_rejected", self.absent_rejected),
            ("f1_05", self.f1_05),
        ]
    }
}

/// Keeps a value that is exactly on a threshold from falling under it by rounding.
const SLACK: f64 = 1e-9;

fn percent(part: f64, whole: usize) -> Option<f64> {
    (whole > 0).then(|| (part / whole as f64 * 1e4).round() / 100.0)
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    percent(sum, count)
}

/// The size of the largest one-to-one matching at IoU 0.5, by augmenting paths.
fn matched(returned: &[Interval], truth: &[Interval]) -> usize {
    fn assign(index: usize, fits: &[Vec<usize>], owner: &mut [Option<usize>], seen: &mut [bool]) -> bool {
        fits[index].iter().any(|&window| {
            let free = !std::mem::replace(&mut seen[window], true)
                && owner[window].is_none_or(|other| assign(other, fits, owner, seen));
            if free {
                owner[window] = Some(index);
            }
            free
        })
    }
    let fitting = |moment: &Interval| {
        (0..truth.len()).filter(|&window| moment.iou(truth[window]) >= 0.5 - SLACK).collect()
    };
    let (fits, mut owner): (Vec<Vec<usize>>, _) =
        (returned.iter().map(fitting).collect(), vec![None; truth.len()]);
    (0..fits.len()).filter(|&index| assign(index, &fits, &mut owner, &mut vec![false; truth.len()])).count()
}

/// Scores each query's predictions against its true windows.
pub fn score(queries: &[(Vec<Interval>, Vec<Prediction>)], min_confidence: f64) -> Scores {
    let (mut fits, mut answered, mut rejected) = (Vec::new(), Vec::new(), Vec::new());
    let (mut hits, mut windows) = (0, 0);
    for (truth, predictions) in queries {
        let returned: Vec<Interval> =
            predictions.iter().filter(|p| p.confidence >= min_confidence).map(|p| p.interval).collect();
        hits += matched(&returned, truth);
        windows += returned.len() + truth.len();
        // `min_by` keeps the first of equals.
        let best = predictions.iter().min_by(|a, b| b.confidence.total_cmp(&a.confidence));
        let fit = |window: &Interval| (best.map_or(0.0, |best| best.interval.iou(*window)), window.length());
        match truth.iter().map(fit).min_by(|a, b| b.0.total_cmp(&a.0)) {
            Some(fit) => {
                fits.push(fit);
                answered.push(f64::from(!returned.is_empty()));
            }
            None => rejected.push(f64::from(returned.is_empty())),
        }
    }
    let recall = |threshold: f64| mean(fits.iter().map(|(iou, _)| f64::from(*iou >= threshold - SLACK)));
    let lasting = |above: f64, up_to: f64| {
        mean(fits.iter().filter(|(_, s)| above + SLACK < *s && *s <= up_to + SLACK).map(|fit| fit.0))
    };
    Scores {
        miou: lasting(-1.0, f64::INFINITY),
        r1_03: recall(0.3),
        r1_05: recall(0.5),
        r1_07: recall(0.7),
        miou_short: lasting(-1.0, 10.0),
        miou_medium: lasting(10.0, 30.0),
        miou_long: lasting(30.0, f64::INFINITY),
        present_answered: mean(answered.into_iter()),
        absent_rejected: mean(rejected.into_iter()),
        f1_05: percent(2.0 * hits as f64, windows),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(truth: &[[f64; 2]], predictions: &[[f64; 3]]) -> (Vec<Interval>, Vec<Prediction>) {
        let prediction = |&[start, end, confidence]: &[f64; 3]| Prediction {
            interval: Interval { start, end },
            confidence,
        };
        (
            truth.iter().map(|&[start, end]| Interval { start, end }).collect(),
            predictions.iter().map(prediction).collect(),
        )
    }

    #[test]
    fn scores_match_a_worked_example() {
        let queries = [
            query(&[[0.0, 10.0], [20.0, 40.0]], &[[0.0, 10.0, 0.6], [20.0, 30.0, 0.9], [50.0, 60.0, 0.7]]),
            query(&[[0.0, 4.0]], &[[0.0, 3.0, 0.1]]),
            query(&[], &[[1.0, 2.0, 0.8]]),
            query(&[], &[[1.0, 2.0, 0.2]]),
        ];
        let expected = Scores {
            miou: Some(62.5),
            r1_03: Some(100.0),
            r1_05: Some(100.0),
            r1_07: Some(50.0),
            miou_short: Some(75.0),
            miou_medium: Some(50.0),
            miou_long: None,
            present_answered: Some(50.0),
            absent_rejected: Some(50.0),
            f1_05: Some(57.14),
        };
        assert_eq!(score(&queries, 0.5), expected);
    }

    #[test]
    fn matching_is_one_to_one_and_as_large_as_can_be() {
        assert_eq!(
            score(&[query(&[[0.0, 4.0]], &[[0.0, 4.0, 1.0], [0.0, 4.0, 1.0]])], 0.5).f1_05,
            Some(66.67)
        );
        let overlapping = query(&[[0.0, 6.0], [3.0, 9.0]], &[[1.0, 8.0, 0.9], [0.0, 4.0, 0.8]]);
        assert_eq!(score(&[overlapping], 0.5).f1_05, Some(100.0));
    }
}
