//! Checks all that the daemon needs of its machine, and says how to fix what fails. It changes nothing.

mod broker;
mod cameras;
mod machine;
mod models;
mod storage;

use serde::Serialize;
use serde_json::Value;

use crate::config::Config;
use crate::transport::control;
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
    fn ok(name: &str, detail: impl std::fmt::Display) -> Self {
        Self { name: name.into(), status: Verdict::Ok, detail: format!("{detail:#}"), fix: None }
    }

    fn warn(name: &str, detail: impl std::fmt::Display, fix: &str) -> Self {
        Self { status: Verdict::Warn, fix: Some(fix.into()), ..Self::ok(name, detail) }
    }

    fn fail(name: &str, detail: impl std::fmt::Display, fix: &str) -> Self {
        Self { status: Verdict::Fail, ..Self::warn(name, detail, fix) }
    }
}

fn daemon(config: &Config) -> (Option<Value>, Check) {
    match control::status(config) {
        Ok(None) => (None, Check::ok("daemon", "is not running")),
        Ok(Some(status)) => {
            let check = match status["config_error"].as_str() {
                Some(error) => Check::fail(
                    "daemon",
                    format!("refused its last reload: {error}"),
                    "correct the settings, and reload it",
                ),
                None => Check::ok("daemon", "is running"),
            };
            (Some(status), check)
        }
        Err(error) => (
            None,
            Check::fail("daemon", error, "run this as the daemon's user; if you did, restart the daemon"),
        ),
    }
}

/// Each check runs when it is asked for. What a running daemon knows is taken from it, as a camera or a GPU may not serve two.
pub fn examine(config: &Config) -> impl Iterator<Item = Check> {
    let (status, first) = daemon(config);
    let groups = [
        models::check,
        cameras::check_decoders,
        machine::check,
        storage::check,
        broker::check,
        cameras::check,
    ];
    [first].into_iter().chain(groups.into_iter().flat_map(move |group| group(config, status.as_ref())))
}
