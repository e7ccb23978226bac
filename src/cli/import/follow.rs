//! `momentd import --follow`

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

use super::folders::{Entry, Walker};
use super::queue::Queue;
use super::report::Report;
use super::{Options, Sorted, run_batch};
use crate::bundles::Ledger;
use crate::config::Config;
use crate::files::{self, FolderLock};
use crate::ingest::{Found, Outcome, Seen, VideoIndexer};
use crate::name::Name;
use crate::sync::Stop;
use crate::time::{self, SECOND};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A file that changes in place leaves its folder's time as it was, so now and then all are looked at again.
const REVIEW_EVERY: Duration = Duration::from_secs(3600);
const SHORTEST_WAIT: Duration = Duration::from_secs(300);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// With more cameras, files wait longer, so that the daemon keeps at most about so many rings of them.
const RINGS: u32 = 12_000;

fn stop_on_signal() -> Result<Stop> {
    let (stop, runtime) =
        (Stop::default(), tokio::runtime::Builder::new_current_thread().enable_io().build()?);
    let (mut terminate, mut interrupt) = runtime.block_on(async {
        anyhow::Ok((signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?))
    })?;
    let own = stop.clone();
    thread::spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        });
        own.request();
    });
    Ok(stop)
}

/// Two processes would gather the same files differently, and so import them twice.
fn claim(config: &Config, folder: &Path, camera: Option<&Name>) -> Result<FolderLock> {
    let name =
        [folder.canonicalize()?.as_os_str().as_bytes(), b"\0", camera.map_or("", Name::as_str).as_bytes()]
            .concat();
    let lock = files::claim(&config.data_dir.join(".followed").join(&files::sha256(&name)[..16]), false);
    lock.with_context(|| format!("{} is being followed already", folder.display()))
}

struct Follower<'a> {
    options: &'a Options,
    seen: Seen,
    walker: Walker,
    reviewed: Instant,
    queues: BTreeMap<Name, Queue>,
    /// What has been said to be skipped or at fault, which is said only once.
    told: HashSet<PathBuf>,
    /// Frigate's cameras that `--camera` leaves out.
    others: BTreeSet<Name>,
    report: Report,
}

impl Follower<'_> {
    fn look(&mut self, config: &Config) -> Result<()> {
        if self.reviewed.elapsed() > REVIEW_EVERY {
            (self.walker, self.reviewed) = (Walker::default(), Instant::now());
            self.told.retain(|path| path.is_symlink() || path.exists());
            for camera in self.queues.keys() {
                // A share that is away looks as if its files were deleted, so their footage must be long gone.
                let kept = config.retention(config.cameras.get(camera)).index;
                self.seen.prune(camera, time::now() - kept - 30 * 86_400 * SECOND)?;
            }
        }
        let mut outcome = Ok(());
        for root in &self.options.files {
            self.walker.walk(root, &[&config.data_dir], &mut |path, entry| {
                let is_hidden = matches!(entry, Entry::Skipped(_))
                    && path.file_name().is_some_and(|name| name.as_bytes()[0] == b'.');
                match self.options.sort(config, root, &path, entry) {
                    Sorted::Taken(camera, found) => {
                        let queue = self.queues.entry(camera.clone()).or_default();
                        match self.seen.file(&camera, &found) {
                            Ok(known) => known.map_or_else(|| queue.add(found), drop),
                            Err(error) => outcome = Err(error),
                        }
                    }
                    Sorted::OtherCamera(other) => _ = self.others.insert(other),
                    // rsync writes each file under a hidden name first.
                    _ if is_hidden || !self.told.insert(path.clone()) => {}
                    Sorted::Skipped(why) => self.report.skip(&path, why),
                    Sorted::Failed(error) => self.report.fail(&path, &error),
                }
            });
        }
        outcome
    }

    fn longest_wait(&self, config: &Config) -> Duration {
        let kept = self.queues.keys().map(|camera| config.cameras.get(camera)).map(|settings| {
            let views = 1 + settings.map_or(0, |camera| camera.zones.len() as u32);
            time::duration(config.retention(settings).index) / RINGS * views
        });
        self.options.wait.unwrap_or_else(|| kept.sum::<Duration>().clamp(SHORTEST_WAIT, LONGEST_WAIT))
    }

    /// Looks until some files are due. There are none if it is told to stop.
    fn wait_for_files(&mut self, config: &Config, stop: &Stop) -> Result<Vec<(Name, Vec<Found>)>> {
        while !stop.requested() {
            let began = Instant::now();
            self.look(config)?;
            let (wait, mut due) = (self.longest_wait(config), Vec::new());
            for (camera, queue) in &mut self.queues {
                let files = queue.due(wait, |path| self.report.skip(path, "it was deleted before its turn"));
                due.extend((!files.is_empty()).then(|| (camera.clone(), files)));
            }
            self.tell();
            if !due.is_empty() {
                return Ok(due);
            }
            // A slow share must not be kept busy.
            stop.sleep(LOOK_EVERY.max(began.elapsed() * 10).min(Duration::from_secs(30)));
        }
        Ok(Vec::new())
    }

    fn import(&mut self, indexer: &mut VideoIndexer, camera: &Name, files: Vec<Found>) -> Result<()> {
        let mut failed = BTreeSet::new();
        run_batch(indexer, &self.seen, camera, files.clone(), true, &mut |outcome| {
            if let Outcome::Failed(path, _) = outcome {
                failed.insert(path.to_owned());
            }
            self.report.take(camera, outcome);
        })?;
        let queue = self.queues.entry(camera.clone()).or_default();
        files.iter().for_each(|found| queue.settle(found, failed.contains(&found.path)));
        self.tell();
        Ok(())
    }

    fn tell(&mut self) {
        if !self.report.is_empty() {
            self.report.flush(self.options.camera.as_ref());
        }
    }
}

/// `load` reads the settings again, so that a new zone or model counts from the next import on.
pub fn run(
    mut config: Config,
    load: &dyn Fn() -> Result<Config>,
    options: &Options,
    json: bool,
) -> Result<()> {
    let stop = stop_on_signal()?;
    let claims = options.files.iter().map(|folder| claim(&config, folder, options.camera.as_ref()));
    let _claims = claims.collect::<Result<Vec<_>>>()?;
    let mut follower = Follower {
        options,
        seen: Seen::open(&config.data_dir),
        walker: Walker::default(),
        reviewed: Instant::now(),
        queues: BTreeMap::new(),
        told: HashSet::new(),
        others: BTreeSet::new(),
        report: Report::new(&config.time_zone, json),
    };
    follower.look(&config)?;
    // The camera may yet come.
    if let Some(error) = options.unknown_camera(&follower.others).filter(|_| follower.queues.is_empty()) {
        tracing::warn!("{error}");
    }
    let mut due = Vec::new();
    while !stop.requested() {
        let base = || anyhow::Ok(Ledger::open(&config)?.installed(None)?.base);
        let bundle = base()?;
        let mut indexer = VideoIndexer::new(&config, &bundle);
        (indexer.frame_rate, indexer.sound, indexer.stop) = (options.frame_rate, options.sound, stop.clone());
        let newer = loop {
            for (camera, files) in due {
                follower.import(&mut indexer, &camera, files)?;
            }
            crate::memory::release_free_memory();
            due = follower.wait_for_files(&config, &stop)?;
            let loaded =
                load().inspect_err(|error| tracing::warn!("the settings stay as they were: {error:#}"));
            let newer = loaded.map_or_else(|_| config.clone(), |loaded| config.reloaded(loaded));
            let is_same = format!("{newer:?}") == format!("{config:?}")
                && base()?.package.identity == bundle.package.identity;
            if stop.requested() || !is_same {
                break newer;
            }
        };
        drop(indexer);
        config = newer;
    }
    Ok(())
}
