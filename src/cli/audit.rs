//! `momentd audit`

use std::process::ExitCode;

use anyhow::Result;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::print;
use super::remote::{Remote, or_else};
use super::times::stated;
use crate::audit::{Entry, ListAudit};
use crate::config::Config;

#[derive(clap::Args)]
pub struct Options {
    /// Only this caller's entries, such as a user's name
    #[arg(long, value_name = "NAME")]
    who: Option<String>,
    /// Only this action, or those under it, such as erase, export or hold
    #[arg(long, value_name = "A")]
    action: Option<String>,
    /// From when: RFC 3339, "2026-03-01 09:30" in the settings' time zone, or a span ago such as 2h
    #[arg(long, value_name = "T")]
    since: Option<String>,
    /// Until when
    #[arg(long, value_name = "T")]
    until: Option<String>,
    /// Only the entries before the one with this number
    #[arg(long, value_name = "SEQ")]
    before: Option<i64>,
    /// The most to give, up to 1000 [default: 100]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    remote: Remote,
}

fn line(entry: &Entry, zone: &TimeZone) -> String {
    let Entry { seq, at, who, via, action, outcome, .. } = entry;
    let local = |time| print::local(time, zone, "%F %T %Z");
    let mut details = Vec::from_iter(&entry.details);
    details.sort_by_key(|(key, _)| (*key != "start", *key != "end"));
    let details = details.into_iter().map(|(key, value)| {
        let time =
            value.as_str().filter(|_| key == "start" || key == "end").and_then(|text| text.parse().ok());
        format!("  {key}={}", time.map_or(value.clone(), |time| Value::from(local(time))))
    });
    let unset = if entry.clock_synced { "" } else { "?" };
    let error = entry.error.as_ref().map(|error| format!("  ({error})")).unwrap_or_default();
    let details = String::from_iter(details);
    format!("{seq}  {}{unset}  {who} via {via}  {action}  {outcome}{details}{error}", local(at.0))
}

pub fn run(config: &Config, options: Options, json: bool) -> Result<ExitCode> {
    let Options { who, action, since, until, before, limit, remote } = options;
    let zone = &config.time_zone;
    let exact = |flag, text: Option<String>| {
        text.map(|text| stated(flag, &text, zone).map(|time| time.timestamp().to_string())).transpose()
    };
    let (since, until) = (exact("--since", since)?, exact("--until", until)?);
    let request = ListAudit { who, action, since, until, before_seq: before, limit };
    remote.call(config, None, &request, json, |list| {
        let last = list.entries.last().filter(|_| list.truncated);
        let more = last.map(|last| format!("There are earlier entries: add --before {}.", last.seq));
        or_else(list.entries.iter().map(|entry| line(entry, zone)).chain(more), "There are no such entries.")
    })
}
