//! The files that hold a device's state, and what a running daemon finds wrong with its footage.

use serde_json::Value;

use super::Check;
use crate::archive::{check_holds, paused_cameras};
use crate::config::Config;
use crate::daemon::problems::RESTORE;
use crate::state::database;

/// The other parts have checks of their own.
fn reported(problem: &Value) -> Option<Check> {
    let text = |key: &str| problem[key].as_str().unwrap_or_default();
    let check = match text("part") {
        "disk" | "retention" => Check::fail,
        "footage" => Check::warn,
        _ => return None,
    };
    Some(check(format!("{} {}", text("part"), text("name")).trim(), text("message"), text("next_step")))
}

pub fn check(config: &Config, status: Option<&Value>) -> Vec<Check> {
    let (status, folder) = (status.unwrap_or(&Value::Null), &config.data_dir);
    let problems = || status["problems"].as_array().into_iter().flatten();
    let mut checks = Vec::new();
    for (file, outcome) in [
        ("feedback.sqlite", database::check(&folder.join("feedback.sqlite"))),
        ("watches.sqlite", database::check(&folder.join("watches.sqlite"))),
        ("holds.sqlite", check_holds(folder)),
        ("pauses.sqlite", paused_cameras(folder).map(drop)),
    ] {
        let known = problems().find(|problem| problem["part"] == "database" && problem["name"] == file);
        let known = known.and_then(|problem| problem["message"].as_str()).map(String::from);
        let why = known.or(outcome.err().map(|error| format!("{error:#}")));
        checks.extend(why.map(|why| Check::fail("state", why, RESTORE)));
    }
    if checks.is_empty() {
        checks.push(Check::ok("state", "its databases and holds can be read"));
    }
    for (name, kept) in status["stored"].as_object().into_iter().flatten() {
        let days = |key: &str| {
            format!(
                "{:.1} of {:.1} days",
                kept[key].as_f64().unwrap_or(0.0),
                kept[format!("wanted_{key}")].as_f64().unwrap_or(0.0)
            )
        };
        if !problems().any(|problem| problem["part"] == "retention" && problem["name"] == *name) {
            let detail =
                format!("has {} of pictures, and {} of index", days("pictures_days"), days("index_days"));
            checks.push(Check::ok(&format!("retention {name}"), detail));
        }
    }
    checks.extend(problems().filter_map(reported));
    checks
}
