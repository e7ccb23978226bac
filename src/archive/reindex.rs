//! Brings stored footage and samples to a new encoder, from their pictures.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Archive;
use super::catalog::{Catalog, CatalogRing};
use super::derived::Samples;
use super::store::Segment;
use super::upkeep::Failures;
use crate::inference::{Space, Vision};
use crate::sync::{Current, Stop};
use crate::time::{Nanos, seconds};

const GIVE_WAY: Duration = Duration::from_millis(25);

/// The segments that are yet to be brought to `space`. The oldest come first, as their pictures expire first.
fn waiting<'a>(catalog: &'a Catalog, space: &Space) -> Vec<(&'a CatalogRing, Arc<Segment>)> {
    let mut waiting = Vec::new();
    for listed in &catalog.rings {
        waiting.extend(listed.ring.to_recode(space).into_iter().map(|segment| (listed, segment)));
    }
    waiting.sort_by_cached_key(|(listed, segment)| {
        listed.placed(segment, &catalog.mapping).map(|span| span.start)
    });
    waiting
}

pub struct Reindexer {
    archive: Arc<Archive>,
    samples: Arc<dyn Samples>,
    left: AtomicUsize,
}

impl Reindexer {
    pub fn new(archive: Arc<Archive>, samples: Arc<dyn Samples>) -> Self {
        Self { archive, samples, left: AtomicUsize::new(0) }
    }

    /// How many segments and samples still wait.
    pub fn left(&self) -> usize {
        self.left.load(Ordering::Relaxed)
    }

    /// Counts those that are yet to be brought to `space`.
    pub fn recount(&self, space: &Space) {
        let samples = self.samples.to_recode(space).map_or(0, |ids| ids.len());
        let catalog = self.archive.catalog(&self.archive.mapping());
        self.left.store(waiting(&catalog, space).len() + samples, Ordering::Relaxed);
    }

    /// Fails if any footage or sample in `space` has no pictures.
    pub fn check_can_leave(&self, space: &Space) -> Result<()> {
        let catalog = self.archive.catalog(&self.archive.mapping());
        let segments = catalog.rings.iter().flat_map(|listed| listed.ring.segments());
        let footage: Nanos = segments
            .filter(|segment| segment.header.space == *space)
            .map(|segment| segment.without_pictures())
            .sum();
        let samples = self.samples.without_pictures(space)?;
        ensure!(
            footage == 0 && samples == 0,
            "it has another encoder, which could not use {:.0} s of footage and {samples} samples that have no pictures: \
             give --force to leave them behind",
            seconds(footage).ceil()
        );
        Ok(())
    }

    /// Goes through all that waits. One that fails does not hold up the rest.
    pub fn reindex(&self, current: &Current<Vision>, stop: &Stop) -> Result<()> {
        let vision = current.get();
        let carry_on = || !stop.requested() && Arc::ptr_eq(&vision, &current.get());
        let encode = |jpeg: &[u8]| {
            while !vision.is_idle() && stop.sleep(GIVE_WAY) {}
            ensure!(carry_on(), "it was interrupted");
            vision.encode_jpeg(jpeg)
        };
        let space = &vision.space;
        let catalog = self.archive.catalog(&self.archive.mapping());
        let samples = self.samples.to_recode(space).unwrap_or_default();
        let segments = waiting(&catalog, space);
        let mut remaining = samples.len() + segments.len();
        self.left.store(remaining, Ordering::Relaxed);
        let mut failures = Failures::default();
        let mut count = |outcome: Result<()>| {
            remaining -= usize::from(outcome.is_ok());
            self.left.store(remaining, Ordering::Relaxed);
            failures.pass(outcome);
        };
        for id in samples.iter().take_while(|_| carry_on()) {
            count(
                self.samples
                    .recode(id, space, &encode)
                    .with_context(|| format!("cannot encode the sample {id} again")),
            );
        }
        for (listed, segment) in segments.into_iter().take_while(|_| carry_on()) {
            let cannot = || format!("cannot encode footage of {} again", listed.camera);
            count(
                listed
                    .claim()
                    .and_then(|_claim| listed.ring.recode(&segment, space, encode).with_context(cannot)),
            );
        }
        if carry_on() { failures.first() } else { Ok(()) }
    }
}
