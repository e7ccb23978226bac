//! `momentd import`

mod download;
mod folders;
mod follow;
mod frigate;
mod names;
mod pattern;
mod queue;
mod report;
#[cfg(test)]
mod tests;
mod whole;
mod zones;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::json;

use self::download::Address;
use self::folders::{Entry, Walker};
use self::names::Stated;
use self::pattern::Pattern;
use self::report::Report;
use super::times::{on_the_clock, span, stated};
use super::{TROUBLE, print, progress};
use crate::api::Caller;
use crate::audit::{Audit, Kind};
use crate::bundles::Ledger;
use crate::config::{Config, FrameRate};
use crate::files;
use crate::ingest::{Batch, Found, Outcome, Seen, VideoIndexer, check_readable, recorded_at};
use crate::name::Name;
use crate::time::{self, SECOND, Span, Time, Wall};

const NICENESS: i32 = 14;

#[derive(clap::Args)]
pub struct Options {
    /// The recordings: files, folders, or http and https URLs
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The camera that recorded them. It need not be in the settings. In a folder of Frigate's cameras, it selects one
    /// [default: the camera that Frigate's folders name]
    #[arg(long, value_name = "C")]
    camera: Option<Name>,
    /// Keep running, and import each file that arrives in the folders once it is whole
    #[arg(long, conflicts_with = "start")]
    follow: bool,
    /// How long a followed file may wait for those after it, to be imported with them [default: 5m, or more with many
    /// cameras]
    #[arg(long, value_name = "SPAN", requires = "follow", value_parser = span)]
    wait: Option<Duration>,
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

/// `content` is where the file that is called `path` lies.
fn named(path: &Path, content: &Path, pattern: Option<&Pattern>, zone: &TimeZone) -> Result<Time<Wall>> {
    let stated = match pattern {
        Some(pattern) => pattern.read(path, zone),
        None => names::read(path, zone).and_then(|name| reconcile(name, recorded_at(content))),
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

/// What is to be done with something in a folder.
enum Sorted {
    Taken(Name, Found),
    OtherCamera(Name),
    Skipped(&'static str),
    Failed(anyhow::Error),
}

fn name_of(path: &Path) -> String {
    let plain = || path.file_name().unwrap_or_default().to_string_lossy().into();
    frigate::recording(path).map_or_else(plain, |(_, name)| name)
}

impl Options {
    fn start_of(&self, config: &Config, path: &Path, content: &Path) -> Result<Time<Wall>> {
        let zone = self.time_zone.as_ref().unwrap_or(&config.time_zone);
        let start = match &self.start {
            Some(text) => stated("--start", text, zone)?,
            None => named(path, content, self.name_pattern.as_ref(), zone)?,
        };
        let (when, file) = (start.timestamp(), path.display());
        ensure!(
            start < time::now() + 60 * SECOND,
            "{file} would start at {when}, in the future: check the time zone"
        );
        ensure!(when >= Timestamp::UNIX_EPOCH, "{file} would start at {when}, before 1970");
        Ok(start)
    }

    fn camera_of(&self, path: &Path) -> Result<Name> {
        let camera = self.camera.clone().or_else(|| Some(frigate::recording(path)?.0));
        camera.with_context(|| format!("give --camera to say which camera recorded {}", path.display()))
    }

    /// `root` is the argument that led to `path`.
    fn sort(&self, config: &Config, root: &Path, path: &Path, entry: Entry) -> Sorted {
        let file = match entry {
            Entry::Recording(file) => file,
            Entry::Skipped(why) => return Sorted::Skipped(why),
            Entry::Unreadable(error) => {
                return Sorted::Failed(anyhow!("cannot read {}: {error}", path.display()));
            }
        };
        let is_other = |own: &Name| {
            self.camera.as_ref().is_some_and(|wanted| wanted != own)
                && root != path
                && !frigate::is_one_camera(root)
        };
        if let Some(other) = frigate::recording(path).map(|(own, _)| own).filter(is_other) {
            return Sorted::OtherCamera(other);
        }
        let take = || {
            let (camera, start) = (self.camera_of(path)?, self.start_of(config, path, path)?);
            Ok(Sorted::Taken(
                camera,
                Found { path: path.into(), name: name_of(path), start, version: (&file).into() },
            ))
        };
        take().unwrap_or_else(Sorted::Failed)
    }

    fn unknown_camera(&self, others: &BTreeSet<Name>) -> Option<anyhow::Error> {
        let wanted = self.camera.as_ref().filter(|_| !others.is_empty())?;
        Some(anyhow!("Frigate's folders have no camera {wanted}; they have: {}", print::names(others)))
    }

    /// `path` is what the recording is called, and `content` is where it lies.
    fn import_one(
        &self,
        indexer: &mut VideoIndexer,
        path: &Path,
        content: &Path,
    ) -> Result<(Name, Span<Wall>)> {
        check_readable(content)?;
        let (camera, start) = (self.camera_of(path)?, self.start_of(indexer.config, path, content)?);
        let span =
            progress::indexing(path, |bar| indexer.import(content, &name_of(path), &camera, start, bar))?;
        Ok((camera, span))
    }

    fn import_url(&self, indexer: &mut VideoIndexer, address: &Address) -> Result<(Name, Span<Wall>)> {
        let (config, cannot) = (indexer.config, || format!("cannot download {}", address.shown()));
        let camera = self.camera_of(&address.path())?;
        let download = address.request().with_context(cannot)?;
        let date = |path: &Path| self.start_of(config, path, Path::new(""));
        let suggested = download.name().filter(|name| date(&address.path()).is_err() && date(name).is_ok());
        let path = suggested.unwrap_or(address.path());
        // Only Dahua's files say for themselves when they start.
        if path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("dav")) {
            date(&path)?;
        }
        let budget = config.retention(config.cameras.get(&camera)).max_bytes;
        let file = download.save(&config.data_dir, budget).with_context(cannot)?;
        let content = file.path();
        self.import_one(indexer, &path, &content).map_err(|error| {
            anyhow!(format!("{error:#}").replace(&*content.to_string_lossy(), address.shown()))
        })
    }

    /// Adds the recordings under `root` to those of their cameras.
    fn search(
        &self,
        config: &Config,
        root: &Path,
        found: &mut BTreeMap<Name, Vec<Found>>,
        report: &mut Report,
    ) -> Result<()> {
        let (mut has_any, mut others) = (false, BTreeSet::new());
        let mut visit = |path: PathBuf, entry| {
            let sorted = self.sort(config, root, &path, entry);
            has_any |= matches!(sorted, Sorted::Taken(..) | Sorted::Failed(_));
            match sorted {
                Sorted::Taken(camera, file) => found.entry(camera).or_default().push(file),
                Sorted::OtherCamera(other) => _ = others.insert(other),
                Sorted::Skipped(why) => report.skip(&path, why),
                Sorted::Failed(error) => report.fail(&path, &error),
            }
        };
        match root.is_dir() {
            true => Walker::default().walk(root, &[&config.data_dir], &mut visit),
            false => visit(root.into(), fs::metadata(root).map_or_else(Entry::Unreadable, Entry::Recording)),
        }
        let nothing = || anyhow!("there is no recording in {}", root.display());
        if has_any { Ok(()) } else { Err(self.unknown_camera(&others).unwrap_or_else(nothing)) }
    }
}

fn run_batch(
    indexer: &mut VideoIndexer,
    seen: &Seen,
    camera: &Name,
    files: Vec<Found>,
    is_followed: bool,
    report: &mut dyn FnMut(Outcome),
) -> Result<()> {
    let bar = progress::bar("{pos}/{len} s");
    let progress = &|name: &str, done: time::Nanos, length: Option<time::Nanos>| {
        bar.set_message(format!("Indexing {name}"));
        bar.set_length((length.unwrap_or(done) / SECOND).unsigned_abs());
        bar.set_position((done / SECOND).unsigned_abs());
    };
    let report = &mut |outcome: Outcome| bar.suspend(|| report(outcome));
    Batch { indexer, seen, camera, is_followed, report, progress }.run(files)
}

fn import_once(config: &Config, options: &Options, json: bool) -> Result<ExitCode> {
    let bundle = Ledger::open(config)?.installed(None)?.base;
    let mut indexer = VideoIndexer::new(config, &bundle);
    (indexer.frame_rate, indexer.sound) = (options.frame_rate, options.sound);
    let (mut report, mut found) = (Report::new(&config.time_zone, json), BTreeMap::new());
    for argument in &options.files {
        // A shell's pattern may name thousands of Frigate's files.
        let is_frigates = || options.files.len() > 1 && frigate::recording(argument).is_some();
        let (shown, outcome) = match Address::parse(argument) {
            Some(Ok(address)) => {
                (address.shown().into(), options.import_url(&mut indexer, &address).map(Some))
            }
            Some(Err(error)) => ("<url>".into(), Err(error)),
            None if argument.is_dir() || is_frigates() => {
                (argument.clone(), options.search(config, argument, &mut found, &mut report).map(|()| None))
            }
            None => (argument.clone(), options.import_one(&mut indexer, argument, argument).map(Some)),
        };
        match outcome {
            Ok(None) => {}
            Ok(Some((camera, span))) => report.take(&camera, Outcome::Imported(vec![(&shown, span)])),
            Err(error) if options.files.len() == 1 => return Err(error),
            // One bad file among a night's recordings is no reason to leave the rest.
            Err(error) => report.fail(&shown, &error),
        }
    }
    let seen = Seen::open(&config.data_dir);
    for (camera, mut files) in found {
        files.sort_by(|a, b| (a.start, &a.path).cmp(&(b.start, &b.path)));
        files.dedup_by(|a, b| a.path == b.path);
        run_batch(&mut indexer, &seen, &camera, files, false, &mut |outcome| report.take(&camera, outcome))?;
    }
    let code = if report.has_failures() { TROUBLE.into() } else { ExitCode::SUCCESS };
    report.flush(options.camera.as_ref());
    Ok(code)
}

/// `load` reads the settings.
pub fn run(load: &dyn Fn() -> Result<Config>, options: Options, json: bool) -> Result<ExitCode> {
    let config = load()?;
    let is_one_file = matches!(&options.files[..], [file] if !file.is_dir());
    ensure!(
        options.start.is_none() || is_one_file,
        "--start dates one file; with several, each name must hold its time"
    );
    if let Some(other) = options.files.iter().find(|path| options.follow && !path.is_dir()) {
        let shown = if Address::parse(other).is_some() { Path::new("a URL") } else { other };
        anyhow::bail!("--follow takes folders, and {} is not one", shown.display());
    }
    // A recording can wait, and a daemon's live cameras cannot.
    if let Err(error) = rustix::process::nice(NICENESS) {
        tracing::debug!("the import keeps its priority: {error}");
    }
    files::own_dir(&config.data_dir)?;
    let _no_restore = crate::backup::keep_restores_out(&config.data_dir)?;
    let shown = |argument: &PathBuf| match Address::parse(argument) {
        Some(address) => address.map_or("<url>".into(), |address| address.shown().to_owned()),
        None => argument.to_string_lossy().into(),
    };
    let (count, first) = (options.files.len(), options.files.first().map(shown));
    let details =
        json!({ "camera": options.camera, "from": first, "arguments": count, "follow": options.follow });
    Audit::for_command(&config)?.record(&Caller::command(), Kind::Change, "import", details, || match options
        .follow
    {
        true => follow::run(config, load, &options, json).map(|()| ExitCode::SUCCESS),
        false => import_once(&config, &options, json),
    })
}
