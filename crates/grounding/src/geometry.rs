//! TimePLE's canonical square, on which every point is a valid interval.

/// The square has this many cells a side, with centres at i / (GRID - 1).
pub const GRID: usize = 128;
/// Two intervals that share this much of the shorter are readings of one event.
pub const COLLIDING_SHARE: f64 = 0.25;

/// A stretch of a line: of a window as shares of its length, or of a video in seconds.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Interval {
    pub start: f64,
    pub end: f64,
}

/// `v` is an interval's length, and `u` its position in the room that is left.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub u: f64,
    pub v: f64,
}

impl Interval {
    pub fn length(self) -> f64 {
        self.end - self.start
    }

    /// The length shared with `other`; negative if they are apart.
    pub fn overlap(self, other: Self) -> f64 {
        self.end.min(other.end) - self.start.max(other.start)
    }

    /// For an interval that counts the ticks of a run of `length`: the nearest whole ones, and at least one.
    pub fn ticks(self, length: usize) -> std::ops::Range<usize> {
        let first = (self.start.round() as usize).min(length - 1);
        first..(self.end.round() as usize).clamp(first + 1, length)
    }

    pub fn widened(self, by: f64) -> Self {
        Self { start: self.start - by / 2.0, end: self.end + by / 2.0 }
    }

    pub fn iou(self, other: Self) -> f64 {
        let shared = self.overlap(other);
        if shared > 0.0 { shared / (self.length() + other.length() - shared) } else { 0.0 }
    }

    /// Whether the two are readings of one event.
    pub fn collides(self, other: Self) -> bool {
        self.overlap(other) >= COLLIDING_SHARE * self.length().min(other.length())
    }
}

impl Point {
    /// The centre of a cell. `u` is the slower axis.
    pub fn of_cell(cell: usize) -> Self {
        let centre = |index: usize| index as f64 / (GRID - 1) as f64;
        Self { u: centre(cell / GRID), v: centre(cell % GRID) }
    }

    pub fn interval(self) -> Interval {
        let start = self.u * (1.0 - self.v);
        Interval { start, end: start + self.v }
    }

    /// Duration-aware refinement: the shorter the interval, the further `offset` may move it.
    pub fn refined(self, offset: Point, alpha: f64) -> Self {
        let reach = alpha * (self.v + 1e-4).sqrt().recip().min(10.0) / 10.0;
        let moved = |from: f64, by: f64| (from + reach * by.tanh()).clamp(0.0, 1.0);
        Self { u: moved(self.u, offset.u), v: moved(self.v, offset.v) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn points_map_to_the_intervals_of_the_papers_implementation() {
        let vectors: serde_json::Value =
            serde_json::from_str(include_str!("../../../tests/data/vectors.json")).unwrap();
        let cases = vectors["soft_targets"].as_array().unwrap();
        assert_eq!(cases.len(), 24);
        for case in cases {
            let number = |key: &str| case[key].as_f64().unwrap();
            let interval = Point { u: number("u"), v: number("v") }.interval();
            assert!(
                (interval.start - number("start")).abs() + (interval.end - number("end")).abs() < 1e-12,
                "{case}"
            );
        }
    }

    #[test]
    fn short_intervals_are_refined_furthest() {
        let moved = |v: f64| Point { u: 0.5, v }.refined(Point { u: 99.0, v: 0.0 }, 0.09).u - 0.5;
        assert!((moved(0.0) - 0.09).abs() < 1e-9);
        assert!((moved(0.2499) - 0.018).abs() < 1e-9);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn every_refined_point_is_a_valid_interval(u in 0.0..=1.0, v in 0.0..=1.0, du in -9.0..9.0, dv in -9.0..9.0) {
            let interval = Point { u, v }.refined(Point { u: du, v: dv }, 0.09).interval();
            prop_assert!(0.0 <= interval.start && interval.start <= interval.end && interval.end <= 1.0 + 1e-12);
        }

        #[test]
        fn iou_is_symmetric_and_bounded(a in 0..GRID * GRID, b in 0..GRID * GRID) {
            let (a, b) = (Point::of_cell(a).interval(), Point::of_cell(b).interval());
            prop_assert_eq!(a.iou(b), b.iou(a));
            prop_assert!((0.0..=1.0 + 1e-12).contains(&a.iou(b)));
        }
    }
}
