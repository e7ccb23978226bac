//! The thread that runs the captioner. It takes only the processor time that all else leaves, and exists only
//! while captions are wanted.

use std::sync::mpsc::{self, Receiver, SendError, Sender, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use super::model::{Cancel, Model};
use super::{Captioner, CaptionerBundle, wait_for};
use crate::config::Config;
use crate::inference::{Identity, Package};
use crate::memory::release_free_memory;
use crate::sync::{Stop, lock};

const UNLOAD_AFTER: Duration = Duration::from_secs(60);
/// What it allocates to run, beside its weights.
const WORKING_BYTES: u64 = 500_000_000;

struct Job {
    bundle: Arc<CaptionerBundle>,
    /// With none, the captioner is only checked.
    jpegs: Vec<Vec<u8>>,
    cancel: Arc<Cancel>,
    reply: SyncSender<Result<String>>,
}

#[derive(Clone)]
pub(super) struct Local {
    config: Arc<Config>,
    /// `None` while no thread runs.
    inbox: Arc<Mutex<Option<Sender<Job>>>>,
    niceness: i32,
}

/// `meminfo` is as in /proc.
fn check_memory(meminfo: &str, needed: u64) -> Result<()> {
    let field = meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:"));
    let kilobytes = field.and_then(|field| field.split_whitespace().next()?.parse::<u64>().ok());
    let free = kilobytes.map_or(u64::MAX, |kilobytes| kilobytes * 1024);
    ensure!(
        free >= needed,
        "it needs {} MB of memory, and only {} MB are free: set captioner.url to use a server",
        needed / 1_000_000,
        free / 1_000_000
    );
    Ok(())
}

fn load(config: &Config, Job { bundle, jpegs, cancel, .. }: &Job) -> Result<Model> {
    let package = &bundle.package;
    let spec = &bundle.spec;
    let needed = spec.published.weights.bytes.saturating_add(WORKING_BYTES);
    check_memory(&fs::read_to_string("/proc/meminfo").unwrap_or_default(), needed)?;
    let mut captioner = Model::load(config, package, spec)?;
    // `momentd setup` has checked the built-in one.
    if jpegs.is_empty() || package.identity != Package::built_in_captioner().identity {
        captioner.check(package, cancel)?;
    }
    Ok(captioner)
}

fn run(config: &Config, job: &Job, loaded: &mut Option<(Identity, Model)>) -> Result<String> {
    let identity = &job.bundle.package.identity;
    loaded.take_if(|(known, _)| known != identity);
    let (_, captioner) = match loaded {
        Some(loaded) => loaded,
        None => loaded.insert((identity.clone(), load(config, job).context("cannot load the captioner")?)),
    };
    if job.jpegs.is_empty() { Ok(String::new()) } else { captioner.caption(&job.jpegs, &job.cancel) }
}

fn serve(jobs: &Receiver<Job>, Local { config, inbox, niceness }: &Local) {
    // On Linux a priority belongs to one thread, and to those that it starts.
    if let Err(error) = rustix::process::nice(*niceness) {
        tracing::debug!("the captioner keeps its priority: {error}");
    }
    let last_call = || {
        let mut inbox = lock(inbox);
        jobs.try_recv().inspect_err(|_| *inbox = None).ok()
    };
    let mut loaded = None;
    while let Some(job) = jobs.recv_timeout(UNLOAD_AFTER).ok().or_else(last_call) {
        let _ = job.reply.send(run(config, &job, &mut loaded));
    }
    drop(loaded);
    release_free_memory();
}

impl Local {
    pub fn new(config: &Config, niceness: i32) -> Self {
        Self { config: Arc::new(config.clone()), inbox: Arc::default(), niceness }
    }

    /// Starts the thread if none runs.
    fn submit(&self, mut job: Job) -> Result<()> {
        let mut inbox = lock(&self.inbox);
        if let Some(sender) = &*inbox {
            let Err(SendError(unsent)) = sender.send(job) else { return Ok(()) };
            job = unsent;
        }
        let (sender, jobs) = mpsc::channel();
        let _ = inbox.insert(sender).send(job);
        let local = self.clone();
        thread::Builder::new().name("captioner".into()).spawn(move || serve(&jobs, &local))?;
        Ok(())
    }
}

impl Captioner for Local {
    fn author(&self, bundle: &CaptionerBundle) -> Result<String> {
        bundle.spec.check_installed(&self.config.assets_dir)?;
        Ok(bundle.spec.published.repository.clone().unwrap_or_default())
    }

    fn caption(&self, bundle: &Arc<CaptionerBundle>, jpegs: Vec<Vec<u8>>, stop: &Stop) -> Result<String> {
        let (reply, result) = mpsc::sync_channel(1);
        let cancel = Arc::new(Cancel::new(&self.config)?);
        self.submit(Job { bundle: bundle.clone(), jpegs, cancel: cancel.clone(), reply })?;
        wait_for(&result, stop).inspect_err(|_| cancel.request())
    }
}

#[cfg(test)]
mod tests {
    use super::check_memory;

    #[test]
    fn it_does_not_load_into_memory_that_is_not_free() {
        let meminfo = "MemTotal: 8000000 kB\nMemFree: 9 kB\nMemAvailable:    1000000 kB\n";
        assert!(check_memory(meminfo, 1_000_000_000).is_ok());
        assert!(check_memory(meminfo, 1_500_000_000).unwrap_err().to_string().contains("only 1024 MB"));
    }
}
