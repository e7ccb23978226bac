//! `momentd hold`

use std::process::ExitCode;

use anyhow::Result;
use bytesize::ByteSize;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::print;
use super::print::names;
use super::remote::{Remote, list, or_else};
use super::times::Range;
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

#[derive(Deserialize)]
struct Hold {
    name: Name,
    cameras: Vec<Name>,
    start: Timestamp,
    end: Timestamp,
    note: String,
    bytes: u64,
}

pub fn run(config: &Config, Options { command, remote }: Options, json: bool) -> Result<ExitCode> {
    let (topic, request) = match command {
        Command::List => ("holds".into(), json!({})),
        Command::Release { name } => (format!("hold/{name}/set"), Value::Null),
        Command::Set { name, camera, range, note } => {
            let span = range.read(&config.time_zone)?;
            (
                format!("hold/{name}/set"),
                json!({ "cameras": camera, "start": span.start.timestamp(), "end": span.end.timestamp(), "note": note }),
            )
        }
    };
    let line = |Hold { name, cameras, start, end, note, bytes }| {
        format!(
            "{name}  {}  {}  {}  {note}",
            names(&cameras),
            print::local_span(start, end, &config.time_zone),
            ByteSize(bytes)
        )
    };
    remote.call(config, &topic, &request, json, |reply| {
        Ok(or_else(list(reply, "holds")?.into_iter().map(line), "There are no holds."))
    })
}
