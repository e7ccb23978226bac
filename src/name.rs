//! Names of devices, cameras and requests. They go into topics and paths, so their alphabet is small.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const LONGEST: usize = 64;

/// The name or id of a device, camera, zone, watch, hold or request.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("pattern" = "^[A-Za-z0-9_-]{1,64}$"))]
pub struct Name(String);

fn allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

impl Name {
    /// The nearest valid name to `text`.
    pub fn resembling(text: &str) -> Self {
        let name: String = text.chars().take(LONGEST).map(|c| if allowed(c) { c } else { '-' }).collect();
        Self(if name.is_empty() { "unnamed".into() } else { name })
    }

    /// A name that no other call gives: the time, then 60 random bits, in Crockford's base 32.
    pub fn unique() -> Self {
        let millis = jiff::Timestamp::now().as_millisecond().unsigned_abs();
        let bits = u128::from(millis) << 60 | u128::from(fastrand::u64(..1 << 60));
        let digits = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
        Self((0..22).rev().map(|i| char::from(digits[(bits >> (5 * i)) as usize & 31])).collect())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if (1..=LONGEST).contains(&text.len()) && text.chars().all(allowed) {
            return Ok(Self(text));
        }
        Err(format!("{:?} is not a valid name: use 1 to {LONGEST} letters, digits, _ or -", excerpt(&text)))
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// As much of a user's text as an error message should quote.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
