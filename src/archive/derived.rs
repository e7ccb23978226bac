//! What other capabilities make from footage. It must go when the footage does, so they implement these traits.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::coverage::Stretch;
use crate::inference::Space;
use crate::name::Name;
use crate::time::{Mapping, Nanos, Span, Time, Wall};

/// Picks stretches, given how far the clock has moved since each was noted.
pub type Touched<'a> = &'a dyn Fn(&Stretch, Nanos) -> bool;
pub type Encode<'a> = &'a dyn Fn(&[u8]) -> Result<Vec<f32>>;

/// Copies of embeddings and pictures, kept to learn from.
pub trait Samples: Send + Sync {
    /// Deletes each of a camera's samples that `goes`, which is given its time and the checksums of its embeddings.
    fn delete_traces(&self, camera: &Name, goes: &dyn Fn(Span<Wall>, &[u32]) -> bool) -> Result<usize>;
    fn cameras_with_pictures(&self) -> Result<Vec<Name>>;
    /// Each of a camera's samples loses its pictures, unless the checksum of every one is among those `stored`.
    fn keep_only_pictures(&self, camera: &Name, stored: &dyn Fn() -> BTreeSet<u32>) -> Result<()>;
    /// Those that have pictures, and are not in `space`.
    fn to_recode(&self, space: &Space) -> Result<Vec<Name>>;
    /// How many are in `space`, and could not leave it.
    fn without_pictures(&self, space: &Space) -> Result<usize>;
    fn recode(&self, id: &Name, space: &Space, encode: Encode) -> Result<()>;
}

/// The answers that were given.
pub trait Answers: Send + Sync {
    /// Forgets when the `touched` moments were, and who was in them.
    fn erase_moments(&self, mapping: &Mapping, touched: Touched) -> Result<()>;
    fn forget_answers(&self, before: Time<Wall>) -> Result<()>;
}

/// The events that watches made.
pub trait Events: Send + Sync {
    /// Deletes both phases of each occurrence that is `touched`, and gives how many events that was.
    fn erase(&self, mapping: &Mapping, touched: Touched) -> Result<usize>;
    /// Deletes the delivered events that are `due`, which is told how far the clock has moved, and their age.
    fn expire(&self, mapping: &Mapping, due: &dyn Fn(&Stretch, Nanos, Nanos) -> bool) -> Result<()>;
}

pub struct Derived {
    pub samples: Arc<dyn Samples>,
    pub answers: Arc<dyn Answers>,
    pub events: Arc<dyn Events>,
    /// Drops the clips and captions that are kept in memory.
    pub clear_caches: Box<dyn Fn() + Send + Sync>,
}
