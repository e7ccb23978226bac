//! `momentd pause`, `resume`, `erase` and `questions`

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::print;
use super::remote::{Remote, list, or_else, word};
use super::times::Range;
use crate::config::Config;
use crate::name::Name;

#[derive(clap::Args)]
pub struct Pause {
    /// The camera's name
    camera: Name,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Args)]
pub struct Erase {
    /// Erase only this camera's footage; may be repeated [default: every camera's]
    #[arg(long, value_name = "C")]
    camera: Vec<Name>,
    #[command(flatten)]
    range: Range,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Args)]
pub struct Questions {
    /// The most to give [default: 100]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    remote: Remote,
}

pub fn pause(config: &Config, Pause { camera, remote }: Pause, paused: bool, json: bool) -> Result<ExitCode> {
    let said = format!("{camera} is {}.", if paused { "paused" } else { "no longer paused" });
    remote
        .call(config, &format!("camera/{camera}/set"), &json!({ "paused": paused }), json, |_| Ok(vec![said]))
}

pub fn erase(config: &Config, Erase { camera, range, yes, remote }: Erase, json: bool) -> Result<ExitCode> {
    let span = range.read(&config.time_zone)?;
    let (start, end) = (span.start.timestamp(), span.end.timestamp());
    if !yes {
        ensure!(std::io::stdin().is_terminal(), "erasing cannot be undone: give --yes");
        let cameras = if camera.is_empty() { "every camera".into() } else { print::names(&camera) };
        eprint!(
            "Erase {} of {cameras} on {}, for good? [y/N] ",
            print::local_span(start, end, &config.time_zone),
            remote.device(config)
        );
        let reply = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(["y", "yes"].contains(&reply.trim().to_lowercase().as_str()), "nothing was erased");
    }
    remote.call(config, "erase", &json!({ "cameras": camera, "start": start, "end": end }), json, |reply| {
        Ok(vec![format!(
            "Erased {} s of footage, {} samples and {} events.",
            reply["seconds"], reply["samples"], reply["events"]
        )])
    })
}

pub fn questions(config: &Config, Questions { limit, remote }: Questions, json: bool) -> Result<ExitCode> {
    remote.call(config, "questions", &json!({ "limit": limit }), json, |reply| {
        let line = |question: Value| {
            let asked = print::local(
                word(&question["asked_at"]).parse().unwrap_or_default(),
                &config.time_zone,
                "%F %T %Z",
            );
            format!(
                "{asked}  {:4}  {:10}  {}",
                word(&question["via"]),
                word(&question["status"]),
                question["text"]
            )
        };
        Ok(or_else(list(reply, "questions")?.into_iter().map(line), "Nothing has been asked."))
    })
}
