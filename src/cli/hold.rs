//! `momentd hold`

use std::process::ExitCode;

use anyhow::Result;
use bytesize::ByteSize;

use super::print;
use super::remote::{Remote, or_else};
use super::times::Range;
use crate::archive::{HoldList, HoldRange, ListHolds, SetHold};
use crate::config::Config;
use crate::name::Name;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the holds
    List,
    /// Keep a range from expiring or being erased
    Set {
        /// The hold's name
        name: Name,
        /// Keep only this camera's footage; may be repeated [default: every camera's]
        #[arg(long, value_name = "C")]
        camera: Vec<Name>,
        #[command(flatten)]
        range: Range,
        /// Why it is kept
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// Let a range expire again
    Release {
        /// The hold's name
        name: Name,
    },
}

pub fn run(config: &Config, Options { command, remote }: Options, json: bool) -> Result<ExitCode> {
    let show = |list: HoldList| {
        let lines = list.holds.into_iter().map(|hold| {
            let cameras = print::names(&hold.cameras);
            let span = print::local_span(hold.start.0, hold.end.0, &config.time_zone);
            format!("{}  {cameras}  {span}  {}  {}", hold.name, ByteSize(hold.bytes), hold.note)
        });
        or_else(lines, "There are no holds.")
    };
    match command {
        Command::List => remote.call(config, None, &ListHolds {}, json, show),
        Command::Release { name } => remote.call(config, Some(&name), &SetHold(None), json, show),
        Command::Set { name, camera, range, note } => {
            let span = range.read(&config.time_zone)?;
            let range = HoldRange {
                cameras: Some(camera.iter().map(Name::to_string).collect()),
                start: span.start.timestamp().to_string(),
                end: span.end.timestamp().to_string(),
                note,
            };
            remote.call(config, Some(&name), &SetHold(Some(range)), json, show)
        }
    }
}
