//! The outcome of one check.

use serde::Serialize;

use crate::words::words;

words! {
    Verdict { Ok = "ok", Warn = "warn", Fail = "fail" }
}

#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub status: Verdict,
    pub detail: String,
    pub fix: Option<String>,
}

impl Check {
    pub fn ok(name: &str, detail: impl std::fmt::Display) -> Self {
        Self { name: name.into(), status: Verdict::Ok, detail: format!("{detail:#}"), fix: None }
    }

    pub fn warn(name: &str, detail: impl std::fmt::Display, fix: &str) -> Self {
        Self { status: Verdict::Warn, fix: Some(fix.into()), ..Self::ok(name, detail) }
    }

    pub fn fail(name: &str, detail: impl std::fmt::Display, fix: &str) -> Self {
        Self { status: Verdict::Fail, ..Self::warn(name, detail, fix) }
    }
}
