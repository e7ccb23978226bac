//! The thread that runs the captioner. It takes only the processor time that all else leaves, and exists only
//! while captions are wanted.

use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use super::wait_for;
use crate::config::Config;
use crate::inference::{Captioner, Describer, Halt, Identity, Package, Slot};
use crate::memory::release_free_memory;
use crate::sync::{Stop, lock};

const UNLOAD_AFTER: Duration = Duration::from_secs(60);
/// What it allocates to run, beside its weights.
const WORKING_BYTES: u64 = 500_000_000;

struct Job {
    describer: Arc<Describer>,
    /// With none, the captioner is only checked.
    jpegs: Vec<Vec<u8>>,
    halt: Arc<Halt>,
    reply: SyncSender<Result<String>>,
}

#[derive(Clone)]
pub(super) struct Local {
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

fn load(config: &Config, Job { describer, jpegs, halt, .. }: &Job) -> Result<Captioner> {
    let (package, recipe) = (&describer.package, &describer.recipe);
    let needed = recipe.published.weights.bytes.saturating_add(WORKING_BYTES);
    check_memory(&fs::read_to_string("/proc/meminfo").unwrap_or_default(), needed)?;
    let mut captioner = Captioner::load(config, package, recipe)?;
    // `momentd setup` has checked the built-in one.
    if jpegs.is_empty()
        || Package::default_for(Slot::Captioner).is_none_or(|own| own.identity != package.identity)
    {
        captioner.check(package, halt)?;
    }
    Ok(captioner)
}

fn run(config: &Config, job: &Job, loaded: &mut Option<(Identity, Captioner)>) -> Result<String> {
    let identity = &job.describer.package.identity;
    loaded.take_if(|(known, _)| known != identity);
    let (_, captioner) = match loaded {
        Some(loaded) => loaded,
        None => loaded.insert((identity.clone(), load(config, job).context("cannot load the captioner")?)),
    };
    if job.jpegs.is_empty() { Ok(String::new()) } else { captioner.caption(&job.jpegs, &job.halt) }
}

fn serve(config: &Config, jobs: &Receiver<Job>, Local { inbox, niceness }: &Local) {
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
    pub fn new(niceness: i32) -> Self {
        Self { inbox: Arc::default(), niceness }
    }

    pub fn caption(
        &self,
        config: &Config,
        describer: &Arc<Describer>,
        jpegs: Vec<Vec<u8>>,
        stop: &Stop,
    ) -> Result<String> {
        let ((reply, result), halt) = (mpsc::sync_channel(1), Arc::new(Halt::new(config)?));
        let job = Job { describer: describer.clone(), jpegs, halt: halt.clone(), reply };
        let mut inbox = lock(&self.inbox);
        let unsent = match &*inbox {
            Some(sender) => sender.send(job).err().map(|refused| refused.0),
            None => Some(job),
        };
        if let Some(job) = unsent {
            let ((sender, jobs), config, shared) = (mpsc::channel(), config.clone(), self.clone());
            let _ = inbox.insert(sender).send(job);
            thread::Builder::new().name("captioner".into()).spawn(move || serve(&config, &jobs, &shared))?;
        }
        drop(inbox);
        wait_for(&result, stop).inspect_err(|_| halt.request())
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
