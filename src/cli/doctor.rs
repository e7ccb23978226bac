//! `momentd doctor`

pub mod checks;

use std::process::ExitCode;

use serde_json::json;

use super::{TROUBLE, print};
use crate::config::Config;
use checks::{Check, Verdict};

fn show(Check { name, status, detail, fix }: &Check) {
    print::line(&format!("{status:4}  {name:14}  {detail}"));
    fix.iter().for_each(|fix| print::line(&format!("{:22}Fix: {fix}", "")));
}

pub fn run(config: &Config, json: bool) -> ExitCode {
    let checks = Vec::from_iter(checks::examine(config).inspect(|check| {
        if !json {
            show(check)
        }
    }));
    let failed = checks.iter().filter(|check| check.status == Verdict::Fail).count();
    let report = json!({ "status": if failed == 0 { "ok" } else { "error" }, "checks": checks });
    print::either(json, &report, [format!("{failed} of {} checks failed.", checks.len())]);
    if failed == 0 { ExitCode::SUCCESS } else { TROUBLE.into() }
}
