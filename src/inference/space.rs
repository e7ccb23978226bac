//! The embedding space, which stored footage names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What made some embeddings. Embeddings compare only when all of this is equal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Space {
    pub encoder: String,
    pub preprocessing: String,
    pub dimensions: usize,
}
