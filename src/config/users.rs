//! Named users, and what each may do.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::words::words;

// In rising order, which is how they are compared.
words! {
    /// Each role may do all that the one before it may.
    Role { Viewer = "viewer", Operator = "operator", Admin = "admin" }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct User {
    /// A `viewer` searches and plays. An `operator` also has verdicts, watches, holds and exports. An `admin` may do
    /// everything.
    pub role: Role,
    /// A file with this user's own token of 16 characters or more, such as from `openssl rand -hex 16`.
    pub token_file: PathBuf,
}
