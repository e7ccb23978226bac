//! Scores a watch: what it caught, how late, and how often it fired for nothing.

use serde::Serialize;

use super::metrics::rounded;
use crate::grounding::Interval;

/// One watch on one video.
pub struct Watched {
    pub truth: Vec<Interval>,
    /// Each occurrence reported, with when its start was.
    pub alerts: Vec<(Interval, f64)>,
    pub seconds: f64,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Alerts {
    /// Summed over the watches.
    camera_hours: f64,
    occurrences: usize,
    caught: usize,
    /// Further alerts for an occurrence that was caught already.
    repeats: usize,
    false_alerts: usize,
    false_alerts_per_camera_hour: f64,
    delay_median_s: Option<f64>,
    delay_p90_s: Option<f64>,
}

impl Alerts {
    /// An alert belongs to the first true window that it overlaps and that has none yet.
    pub fn score(all: &[Watched]) -> Self {
        let (mut delays, mut repeats, mut false_alerts) = (Vec::new(), 0, 0);
        for Watched { truth, alerts, .. } in all {
            let mut left = truth.clone();
            left.sort_by(|a, b| a.start.total_cmp(&b.start));
            for (interval, fired) in alerts {
                match left.iter().position(|window| window.overlap(*interval) > 0.0) {
                    Some(index) => delays.push((fired - left.remove(index).start).max(0.0)),
                    None if truth.iter().any(|window| window.overlap(*interval) > 0.0) => repeats += 1,
                    None => false_alerts += 1,
                }
            }
        }
        delays.sort_by(f64::total_cmp);
        let hours = all.iter().map(|watched| watched.seconds).sum::<f64>() / 3600.0;
        let quantile = |tenths: usize| delays.get(delays.len() * tenths / 10).copied().map(rounded);
        Self {
            camera_hours: rounded(hours),
            occurrences: all.iter().map(|watched| watched.truth.len()).sum(),
            caught: delays.len(),
            repeats,
            false_alerts,
            false_alerts_per_camera_hour: rounded(false_alerts as f64 / hours),
            delay_median_s: quantile(5),
            delay_p90_s: quantile(9),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alert_is_a_catch_a_repeat_or_false() {
        let interval = |start, end| Interval { start, end };
        let alerts =
            vec![(interval(11.0, 14.0), 12.5), (interval(16.0, 20.0), 17.0), (interval(25.0, 28.0), 26.0)];
        let scores = Alerts::score(&[Watched {
            truth: vec![interval(10.0, 20.0), interval(40.0, 50.0)],
            alerts,
            seconds: 1800.0,
        }]);
        assert_eq!((scores.occurrences, scores.caught, scores.repeats, scores.false_alerts), (2, 1, 1, 1));
        assert_eq!((scores.false_alerts_per_camera_hour, scores.delay_median_s), (2.0, Some(2.5)));
    }
}
