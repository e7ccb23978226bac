//! Times as people type them.

use anyhow::{Context, Result, anyhow, ensure};
use jiff::civil::DateTime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{Disambiguation, TimeZone};

use crate::name::excerpt;
use crate::time::{self, Span, Time, Wall};

#[derive(clap::Args)]
pub struct Range {
    /// From when: RFC 3339, "2026-03-01 09:30" in the settings' time zone, or a span ago such as 2h
    #[arg(long, value_name = "T", visible_alias = "since")]
    start: String,
    /// Until when; 0s is now
    #[arg(long, value_name = "T", visible_alias = "until")]
    end: String,
}

impl Range {
    pub fn read(&self, zone: &TimeZone) -> Result<Span<Wall>> {
        let span =
            Span { start: stated("--start", &self.start, zone)?, end: stated("--end", &self.end, zone)? };
        ensure!(span.start < span.end, "--start must be before --end");
        Ok(span)
    }
}

pub fn on_the_clock(local: DateTime, zone: &TimeZone) -> Result<Time<Wall>> {
    let time = zone.to_ambiguous_timestamp(local).unambiguous().map_err(|_| {
        anyhow!("the clocks changed around {local}, so it is not one time without its offset")
    })?;
    Ok(Time::from_timestamp(time))
}

pub fn stated(flag: &str, text: &str, zone: &TimeZone) -> Result<Time<Wall>> {
    match (Time::parse(text, time::now()), text.trim().parse::<DateTime>()) {
        (Ok(time), _) => Ok(time),
        // Reading it as a local time would drop the zone.
        _ if text.contains('[') => {
            let parser = DateTimeParser::new().disambiguation(Disambiguation::Reject);
            let zoned = parser.parse_zoned_datetime(text.trim());
            Ok(Time::from_timestamp(
                zoned.with_context(|| format!("{flag} {:?}", excerpt(text)))?.timestamp(),
            ))
        }
        (_, Ok(local)) => on_the_clock(local, zone),
        _ => Err(anyhow!("{flag} {:?} is not a time such as \"2026-03-01 09:30:00\"", excerpt(text))),
    }
}

/// Reads an option such as `--timeout 30m`.
pub fn span(text: &str) -> Result<std::time::Duration, String> {
    crate::time::parse_span(text).map(crate::time::duration)
}
