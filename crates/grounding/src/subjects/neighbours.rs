//! Finds the trails that share some time with one.

use std::ops::Range;

use super::evidence::Trail;

pub fn meet(a: &Range<usize>, b: &Range<usize>, within: usize) -> bool {
    a.start < b.end + within && b.start < a.end + within
}

pub struct Neighbours<'a> {
    trails: &'a [Trail],
    /// For each trail, the latest end of any up to it in its run.
    reach: Vec<usize>,
}

impl<'a> Neighbours<'a> {
    /// `trails` are in order of run and first tick.
    pub fn new(trails: &'a [Trail]) -> Self {
        let mut latest = (0, 0);
        let reach = trails.iter().map(|trail| {
            latest = latest.max((trail.run, trail.ticks().end));
            latest.1
        });
        Self { trails, reach: reach.collect() }
    }

    pub fn during(&self, run: usize, ticks: &Range<usize>) -> Vec<usize> {
        let end = self.trails.partition_point(|trail| (trail.run, trail.first) < (run, ticks.end));
        let near = (0..end)
            .rev()
            .take_while(|index| self.trails[*index].run == run && self.reach[*index] > ticks.start);
        near.filter(|index| meet(&self.trails[*index].ticks(), ticks, 0)).collect()
    }
}
