//! Brings stored footage and samples to a new encoder, from their pictures.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Archive;
use super::derived::Samples;
use super::store::{Import, Ring, Segment};
use crate::inference::{Space, Vision};
use crate::sync::{Current, Stop};
use crate::time::{Nanos, Time, Wall, seconds};

const GIVE_WAY: Duration = Duration::from_millis(25);

/// A segment that waits, with when it starts.
struct Waiting {
    start: Time<Wall>,
    ring: Arc<Ring>,
    segment: Arc<Segment>,
    import: Option<Arc<Import>>,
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

    /// The oldest first, as its pictures expire first.
    fn segments(&self, space: &Space) -> Vec<Waiting> {
        let mapping = self.archive.mapping();
        let mut waiting = Vec::new();
        for listed in self.archive.catalog(&mapping).rings {
            for segment in listed.ring.to_recode(space) {
                let zero = listed.zero(&segment, &mapping);
                let start = segment.span().map_or(zero, |span| span.placed(zero).start);
                waiting.push(Waiting {
                    start,
                    ring: listed.ring.clone(),
                    segment,
                    import: listed.import.clone(),
                });
            }
        }
        waiting.sort_by_key(|waiting| waiting.start);
        waiting
    }

    /// How many segments and samples still wait.
    pub fn left(&self) -> usize {
        self.left.load(Ordering::Relaxed)
    }

    /// Counts those that are yet to be brought to `space`.
    pub fn recount(&self, space: &Space) {
        let samples = self.samples.to_recode(space).map_or(0, |ids| ids.len());
        self.left.store(self.segments(space).len() + samples, Ordering::Relaxed);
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
        let (samples, segments) =
            (self.samples.to_recode(&vision.space).unwrap_or_default(), self.segments(&vision.space));
        let (mut remaining, mut failure) = (samples.len() + segments.len(), None);
        self.left.store(remaining, Ordering::Relaxed);
        let samples = samples.iter().take_while(|_| carry_on()).map(|id| {
            self.samples
                .recode(id, &vision.space, &encode)
                .with_context(|| format!("cannot encode the sample {id} again"))
        });
        let segments = segments.into_iter().take_while(|_| carry_on()).map(
            |Waiting { ring, segment, import, .. }| {
                let _claim = import.map(|import| import.claim()).transpose()?;
                ring.recode(&segment, &vision.space, encode)
                    .with_context(|| format!("cannot encode footage of {} again", segment.header.camera))
            },
        );
        for outcome in samples.chain(segments) {
            match outcome {
                Ok(()) => remaining -= 1,
                Err(error) => failure = failure.or(Some(error)),
            }
            self.left.store(remaining, Ordering::Relaxed);
        }
        failure.filter(|_| carry_on()).map_or(Ok(()), Err)
    }
}
