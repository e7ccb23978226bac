//! `momentd watch` and `momentd events`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};

use super::print;
use super::remote::{Remote, list, or_else, word};
use crate::config::Config;
use crate::name::Name;
use crate::search::Moment;
use crate::watches::Event;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the watches and their states
    List,
    /// Make a watch, or change one
    Set {
        /// The watch's name
        name: Name,
        #[command(flatten)]
        definition: Definition,
    },
    /// Remove a watch
    Remove {
        /// The watch's name
        name: Name,
    },
    /// Show when a watch would have fired on the stored footage
    Try {
        #[command(flatten)]
        definition: Definition,
        /// From this RFC 3339 time, or a span ago such as 2d [default: the last 6 hours of footage within the schedule]
        #[arg(long, value_name = "T")]
        since: Option<String>,
        /// Up to this time
        #[arg(long, value_name = "T")]
        until: Option<String>,
    },
}

#[derive(clap::Args)]
struct Definition {
    /// What to look for, such as "a red car"
    text: String,
    /// Watch only this camera; may be repeated
    #[arg(long, value_name = "C")]
    camera: Vec<Name>,
    /// Watch only this zone; may be repeated
    #[arg(long, value_name = "Z")]
    zone: Vec<Name>,
    /// Fire from this confidence on [default: 0.5]
    #[arg(long, value_name = "X")]
    min_confidence: Option<f64>,
    /// When it is armed, such as "mon-fri 22:00-06:00"; may be repeated [default: always]
    #[arg(long, value_name = "PERIOD")]
    schedule: Vec<String>,
    /// How long it stays quiet on a camera after an occurrence
    #[arg(long, value_name = "SPAN")]
    cooldown: Option<String>,
    /// Take the text as it is, with no question words read from it
    #[arg(long)]
    verbatim: bool,
}

#[derive(clap::Args)]
pub struct Events {
    /// Give those after this seq [default: the latest]
    #[arg(long, value_name = "SEQ")]
    after: Option<u64>,
    /// The most to give [default: 100]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    remote: Remote,
}

impl Definition {
    fn request(self) -> Value {
        fn any<T>(list: Vec<T>) -> Option<Vec<T>> {
            Some(list).filter(|list| !list.is_empty())
        }
        json!({
            "text": self.text,
            "cameras": any(self.camera),
            "zones": any(self.zone),
            "min_confidence": self.min_confidence,
            "schedule": any(self.schedule),
            "cooldown": self.cooldown,
            "verbatim": self.verbatim.then_some(true),
        })
    }
}

fn unchecked(reply: &Value) -> impl Iterator<Item = &str> {
    reply["unchecked"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn states(reply: &Value) -> Result<Vec<String>> {
    let describe = |watch: Value| {
        let blind = watch["blind"].as_array().into_iter().flatten().map(|blind| {
            format!("  ({}: {})", word(&blind["camera"]), word(&blind["reason"]).replace('_', " "))
        });
        let notes: String = blind
            .chain(unchecked(&watch).map(|what| format!("  (not checked: {what})")))
            .chain(watch["error"]["message"].as_str().map(|error| format!("  (error: {error})")))
            .collect();
        format!("{:20} {:6} {}{notes}", word(&watch["name"]), word(&watch["state"]), watch["text"])
    };
    Ok(or_else(list(reply, "watches")?.into_iter().map(describe), "There are no watches."))
}

fn describe(config: &Config, moment: &Moment) -> String {
    format!("{}  confidence {:.2}", print::place(&moment.stretch, &config.time_zone), moment.confidence)
}

pub fn run(config: &Config, Options { command, remote }: Options, json: bool) -> Result<ExitCode> {
    match command {
        Command::List => remote.call(config, "watches", &json!({}), json, states),
        Command::Set { name, definition } => {
            remote.call(config, &format!("watch/{name}/set"), &definition.request(), json, states)
        }
        Command::Remove { name } => {
            remote.call(config, &format!("watch/{name}/set"), &Value::Null, json, states)
        }
        Command::Try { definition, since, until } => {
            let mut request = definition.request();
            (request["since"], request["until"]) = (json!(since), json!(until));
            remote.call(config, "try", &request, json, |reply| {
                let minutes = reply["hours"].as_f64().unwrap_or_default() * 60.0;
                let short = (reply["truncated"] == true)
                    .then(|| "It ran out of time before the end: try a shorter range.".into());
                let summary = format!(
                    "Times that it would have fired: {}, in {minutes:.1} minutes of footage.",
                    reply["count"]
                );
                Ok(list(reply, "moments")?
                    .iter()
                    .map(|moment| describe(config, moment))
                    .chain([summary])
                    .chain(short)
                    .chain(unchecked(reply).map(|what| format!("Not checked: {what}")))
                    .collect())
            })
        }
    }
}

pub fn events(config: &Config, Events { after, limit, remote }: Events, json: bool) -> Result<ExitCode> {
    remote.call(config, "events", &json!({ "after_seq": after, "limit": limit }), json, |reply| {
        let line = |event: Event| {
            format!(
                "{:>6}  {}  {:5}  {}  {}",
                event.seq,
                event.watch,
                event.phase,
                describe(config, &event.moment),
                event.event_id
            )
        };
        let mut lines = or_else(list(reply, "events")?.into_iter().map(line), "There are no events.");
        lines.extend((reply["lost"] == true).then(|| "Some of those asked for are gone.".into()));
        lines.extend((reply["truncated"] == true).then(|| "There are more: raise --after.".into()));
        Ok(lines)
    })
}
