//! `momentd import`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::json;

use super::times::{on_the_clock, stated};
use super::{TROUBLE, print, progress};
use crate::config::Config;
use crate::fleet::Ledger;
use crate::ingest::check_readable;
use crate::name::Name;
use crate::service::VideoIndexer;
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
}

/// The first year, month, day, hour, minute and second in a name, whatever stands between them.
fn named(path: &Path, zone: &TimeZone) -> Result<Time<Wall>> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let groups: Vec<&str> =
        name.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()).collect();
    let from = |first: usize| {
        let digits = groups[first..].concat();
        let local = DateTime::strptime("%Y%m%d%H%M%S", digits.get(..14)?).ok()?;
        (groups[first].len() >= 4 && (2000..2100).contains(&local.year())).then_some(local)
    };
    let local = (0..groups.len()).find_map(from);
    let local = local
        .with_context(|| format!("there is no date and time in the name {}: give --start", path.display()))?;
    let utc = name.contains(&format!("{:02}Z", local.second())).then_some(TimeZone::UTC);
    on_the_clock(local, utc.as_ref().unwrap_or(zone))
}

pub fn run(config: &Config, options: Options, json: bool) -> Result<ExitCode> {
    let Options { files, camera, start } = options;
    ensure!(
        start.is_none() || files.len() == 1,
        "--start dates one file; with several, each name must hold its time"
    );
    let start_of = |path: &PathBuf| {
        check_readable(path)?;
        let zone = &config.time_zone;
        let start =
            start.as_deref().map_or_else(|| named(path, zone), |text| stated("--start", text, zone))?;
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
    let bundle = Ledger::new(&config.data_dir).installed(None)?.base;
    let mut indexer = VideoIndexer::new(config, &bundle);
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

#[cfg(test)]
mod tests {
    use super::*;

    fn berlin() -> TimeZone {
        TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
    }

    #[test]
    fn recorders_file_names_give_their_time() {
        for name in [
            "ch01_20260301093005.mp4",
            "NVR_ch2_main_20260301093005_20260301100000.dav",
            "cam 3 2026-03-01 09.30.05.mkv",
            "2026/gate-1080-2026-03-01T08-30-05Z.mp4",
        ] {
            assert_eq!(
                named(Path::new(name), &berlin()).unwrap().timestamp().to_string(),
                "2026-03-01T08:30:05Z",
                "{name}"
            );
        }
        for name in ["gate.mp4", "2026-03-01.mp4", "1772353805000000.mp4"] {
            assert!(named(Path::new(name), &berlin()).unwrap_err().to_string().contains("--start"), "{name}");
        }
    }

    #[test]
    fn a_start_is_local_unless_it_has_an_offset_and_is_never_guessed() {
        let time = |text| stated("--start", text, &berlin()).map(|time| time.timestamp().to_string());
        assert_eq!(time("2026-03-01 09:30").unwrap(), "2026-03-01T08:30:00Z");
        assert_eq!(time("2026-03-01T09:30:00-05:00").unwrap(), "2026-03-01T14:30:00Z");
        assert!(time("2026-10-25 02:30").unwrap_err().to_string().contains("clocks changed"));
    }
}
