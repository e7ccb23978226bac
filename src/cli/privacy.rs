//! `momentd pause`, `resume`, `erase` and `questions`

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::print;
use super::remote::{Remote, or_else};
use super::times::Range;
use crate::archive;
use crate::config::Config;
use crate::feedback::ListQuestions;
use crate::ingest::SetCamera;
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
    remote.call(config, Some(&camera), &SetCamera { paused }, json, |_| vec![said])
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
    let cameras = Some(camera.iter().map(Name::to_string).collect());
    let request = archive::Erase { cameras, start: start.to_string(), end: end.to_string() };
    remote.call(config, None, &request, json, |erased| {
        let seconds = print::to_json(&erased.seconds);
        vec![format!(
            "Erased {seconds} s of footage, {} samples and {} events.",
            erased.samples, erased.events
        )]
    })
}

pub fn questions(config: &Config, Questions { limit, remote }: Questions, json: bool) -> Result<ExitCode> {
    remote.call(config, None, &ListQuestions { limit }, json, |list| {
        let lines = list.questions.into_iter().map(|question| {
            let asked = print::local(question.asked_at.0, &config.time_zone, "%F %T %Z");
            let status = print::to_json(&question.status).replace('"', "");
            format!("{asked}  {:4}  {status:10}  {}", question.via, print::to_json(&question.text))
        });
        or_else(lines, "Nothing has been asked.")
    })
}
