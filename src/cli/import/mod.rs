//! `momentd import`

mod names;
mod pattern;
#[cfg(test)]
mod tests;
mod zones;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::json;

use self::names::Stated;
use self::pattern::Pattern;
use super::times::{on_the_clock, stated};
use super::{TROUBLE, print, progress};
use crate::bundles::Ledger;
use crate::config::{Config, FrameRate};
use crate::ingest::{VideoIndexer, check_readable, recorded_at};
use crate::name::Name;
use crate::time::{self, SECOND, Time, Wall};

const NICENESS: i32 = 14;

#[derive(clap::Args)]
pub struct Options {
    /// The recordings
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The camera that recorded them. It need not be in the settings
    #[arg(long, value_name = "C")]
    camera: Name,
    /// When the file starts: RFC 3339, "2026-03-01 09:30" in the device's time zone, or a span ago such as 2h
    /// [default: the date and time in each file's name]
    #[arg(long, value_name = "T")]
    start: Option<String>,
    /// How each whole name holds its time, such as "*_%d-%m-%Y_%H%M%S": strftime's fields, and * for any text
    #[arg(long, value_name = "PATTERN", conflicts_with = "start")]
    name_pattern: Option<Pattern>,
    /// The recorder's time zone, for times that name none: UTC, Europe/Berlin or +01:00 [default: the device's]
    #[arg(long, value_name = "ZONE", value_parser = time_zone, allow_hyphen_values = true)]
    time_zone: Option<TimeZone>,
    /// Frames a second, for a bare H.264, H.265 or MJPEG stream, which has no times of its own
    #[arg(long, value_name = "N")]
    frame_rate: Option<FrameRate>,
    /// Keep the sound with the video, as the camera's `sound` does
    #[arg(long)]
    sound: bool,
}

fn time_zone(text: &str) -> Result<TimeZone> {
    let zone = TimeZone::get(text.trim()).ok().or(zones::offset(text.trim()).map(TimeZone::fixed));
    zone.context("it is not a time zone such as UTC, Europe/Berlin or +01:00")
}

/// A recorder names an export by the range that was asked for, and its first frame may lie anywhere near that.
fn reconcile(name: Option<Stated>, first_frame: Option<DateTime>) -> Result<Stated> {
    match (name, first_frame) {
        (Some(Stated::Local(name)), Some(frame)) => {
            let near = (-60..86_400).contains(&frame.duration_since(name).as_secs());
            ensure!(near, "its name says {name}, but its first frame {frame}");
            Ok(Stated::Local(frame))
        }
        _ => name.or(first_frame.map(Stated::Local)).context("there is no date and time in its name"),
    }
}

fn named(path: &Path, pattern: Option<&Pattern>, zone: &TimeZone) -> Result<Time<Wall>> {
    let stated = match pattern {
        Some(pattern) => pattern.read(path, zone),
        None => names::read(path, zone).and_then(|name| reconcile(name, recorded_at(path))),
    };
    let start = stated.and_then(|stated| match stated {
        Stated::Local(time) => on_the_clock(time, zone),
        Stated::Exact(time) => Ok(Time::from_timestamp(time)),
    });
    start.map_err(|cause| {
        anyhow!(
            "cannot date {}: {cause}. Give --start, or say how to read its name with --name-pattern and --time-zone",
            path.display()
        )
    })
}

pub fn run(config: &Config, options: Options, json: bool) -> Result<ExitCode> {
    let Options { files, camera, start, name_pattern, time_zone, frame_rate, sound } = options;
    ensure!(
        start.is_none() || files.len() == 1,
        "--start dates one file; with several, each name must hold its time"
    );
    let start_of = |path: &PathBuf| {
        check_readable(path)?;
        let zone = time_zone.as_ref().unwrap_or(&config.time_zone);
        let start = start
            .as_deref()
            .map_or_else(|| named(path, name_pattern.as_ref(), zone), |text| stated("--start", text, zone))?;
        let (when, file) = (start.timestamp(), path.display());
        ensure!(
            start < time::now() + 60 * SECOND,
            "{file} would start at {when}, in the future: check the time zone"
        );
        ensure!(when >= Timestamp::UNIX_EPOCH, "{file} would start at {when}, before 1970");
        Ok(start)
    };
    // A recording can wait, and a daemon's live cameras cannot.
    if let Err(error) = rustix::process::nice(NICENESS) {
        tracing::debug!("the import keeps its priority: {error}");
    }
    let bundle = Ledger::open(config)?.installed(None)?.base;
    let mut indexer = VideoIndexer::new(config, &bundle);
    indexer.frame_rate = frame_rate;
    indexer.sound = sound;
    let (mut imported, mut failed) = (Vec::new(), Vec::new());
    for path in &files {
        let import =
            |start| progress::indexing(path, |progress| indexer.import(path, &camera, start, progress));
        match start_of(path).and_then(import) {
            Ok(span) => {
                let [start, end] = [span.start, span.end].map(Time::timestamp);
                if !json {
                    let when = print::local_span(start, end, &config.time_zone);
                    print::line(&format!("Imported {} as {camera}  {when}", path.display()));
                }
                let file = path.to_string_lossy();
                imported
                    .push(json!({"file": file, "start": format!("{start:.3}"), "end": format!("{end:.3}")}));
            }
            Err(error) if files.len() == 1 => return Err(error),
            // One bad file among a night's recordings is no reason to leave the rest.
            Err(error) => {
                eprintln!("error: {error:#}");
                failed.push(json!({"file": path.to_string_lossy(), "message": format!("{error:#}")}));
            }
        }
    }
    let (status, code) =
        if failed.is_empty() { ("ok", ExitCode::SUCCESS) } else { ("error", TROUBLE.into()) };
    if json {
        print::line(
            &json!({"status": status, "camera": camera, "imported": imported, "failed": failed}).to_string(),
        );
    }
    Ok(code)
}
