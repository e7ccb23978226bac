//! The running device: its threads, its settings and its answers.

pub mod calls;
pub mod device;
pub mod problems;
pub mod status;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::api::{Code, Problem};
use crate::archive::cameras::Survey;
use crate::archive::layout::Layout;
use crate::archive::pictures::Clips;
use crate::archive::store::Reserve;
use crate::archive::upkeep::{Holds, Keeper};
use crate::bundles::Report;
use crate::bundles::orders::{OpenChunks, Orders};
use crate::config::Config;
use crate::describe::Jobs;
use crate::evidence::Links;
use crate::feedback::{RefreshRequest, Store, sampling};
use crate::inference::{Slot, Vision};
use crate::ingest::recorders::Recorders;
use crate::name::{Name, excerpt};
use crate::search::answer::Answer;
use crate::search::engine::{Engine, Method};
use crate::search::request::Request;
use crate::sync::{Current, Stop, lock};
use crate::time::{BootTime, Time, Wall};
use crate::watchdog::Task;
use crate::watches::{Watcher, Watches};
use device::{Change, Device};

const HOUSEKEEPING: Duration = Duration::from_secs(5);
const OBSERVE_EVERY: Duration = Duration::from_millis(250);
const WATCH_EVERY: Duration = Duration::from_millis(100);
const REINDEX_EVERY: Duration = Duration::from_secs(1);
const REINDEX_AFTER_FAILURE: Duration = Duration::from_secs(60);
const SHUTDOWN: Duration = Duration::from_secs(3);

pub struct Daemon {
    pub device: Device,
    pub recorders: Recorders,
    pub holds: Holds,
    /// What the last round of expiry found.
    pub keeper: Current<Keeper>,
    pub clips: Clips,
    pub jobs: Jobs,
    pub watches: Watches,
    /// Set once HTTP is served.
    pub links: OnceLock<Links>,
    pub broker_connected: AtomicBool,
    /// Why the broker is away, or what it refuses.
    pub broker_fault: Mutex<Option<String>>,
    pub config_error: Mutex<Option<String>>,
    /// Held while footage is erased.
    pub erasing: Mutex<()>,
    orders: Orders,
    reindexing: AtomicUsize,
    pub started: BootTime,
    pub stop: Stop,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

/// Turns a panic into an error, so that one request's fault stays its own.
pub fn guarded<T>(work: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Problem::new(Code::Failed, "internal error; see the daemon's log")))
}

impl Daemon {
    /// Starts a thread for each camera, and one each to watch, to keep the history, to expire footage, and to bring
    /// it to a new encoder.
    pub fn start(config: &Config) -> Result<Arc<Self>> {
        let open = || -> Result<_> {
            let device = Device::open(config, true)?;
            if let Err(error) = device.samples.examine() {
                tracing::error!("verdicts cannot be stored: {error:#}");
            }
            Ok((Watches::open(&device)?, device))
        };
        let (watches, device) =
            Reserve::new(&config.data_dir, config.retention(None).max_bytes).lend(open)?;
        let daemon = Arc::new(Self {
            started: device.clock_log.mapping().current(),
            holds: Holds::new(&config.data_dir),
            keeper: Current::new(Arc::default()),
            watches,
            device,
            recorders: Recorders::default(),
            clips: Clips::default(),
            jobs: Jobs::default(),
            links: OnceLock::new(),
            broker_connected: AtomicBool::new(false),
            broker_fault: Mutex::default(),
            config_error: Mutex::default(),
            erasing: Mutex::default(),
            orders: Orders::default(),
            reindexing: AtomicUsize::new(0),
            stop: Stop::default(),
            threads: Mutex::default(),
        });
        // Before a camera's file can be indexed again over what is held.
        daemon.holds.protect(&daemon.device);
        daemon.observe();
        daemon.recorders.arrange(&daemon.device)?;
        daemon.repeat("history", Self::observe)?;
        daemon.spawn("watches", |daemon| {
            let mut watcher = Watcher::default();
            while daemon.stop.sleep(WATCH_EVERY) {
                let _task = Task::long("running the watches");
                watcher.turn(&daemon.device, &daemon.watches);
            }
            watcher.finish(&daemon.device, &daemon.watches);
        })?;
        // Before anything is served that should have expired.
        daemon.tidy();
        daemon.spawn("retention", |daemon| {
            while daemon.stop.sleep(HOUSEKEEPING) {
                daemon.tidy();
            }
        })?;
        daemon.repeat("reindex", |daemon| {
            let left = |count| daemon.reindexing.store(count, Ordering::Relaxed);
            let outcome = daemon.device.holdings().reindex(&daemon.device.models.vision, &daemon.stop, left);
            outcome
                .inspect_err(|error| tracing::warn!("{error:#}"))
                .map_or(REINDEX_AFTER_FAILURE, |()| REINDEX_EVERY)
        })?;
        Ok(daemon)
    }

    fn observe(&self) -> Duration {
        self.device.cameras.observe(self.device.clock_log.mapping().current());
        if let Err(error) = self.device.cameras.history.save() {
            tracing::debug!("cannot write the history: {error:#}");
        }
        OBSERVE_EVERY
    }

    fn pulse(&self) {
        let history = &self.device.cameras.history;
        if let Err(error) = history.save().and(history.pulse(self.device.clock_log.mapping().current())) {
            tracing::debug!("cannot write the history: {error:#}");
        }
    }

    /// A file that could not be used is tried again, as its disk may have room by now.
    fn recover(&self) {
        if self.samples().fault().is_some() && self.samples().examine().is_ok() {
            tracing::info!("feedback.sqlite can be used again");
        }
        if self.watches.journal.check_loaded().is_err() && self.watches.load(&self.device).is_ok() {
            match self.watches.configure(&self.device, &self.device.cameras.layout.get()) {
                Ok(()) => tracing::info!("the watches run again"),
                Err(error) => tracing::error!("{error:#}"),
            }
        }
    }

    fn tidy(&self) {
        let _task = Task::long("expiring footage");
        let (before, mut keeper) = (self.keeper.get(), (*self.keeper.get()).clone());
        self.archive().expire(&mut keeper);
        for (camera, kept) in &keeper.days {
            if kept.is_cut() && !before.days.get(camera).is_some_and(|before| before.is_cut()) {
                tracing::warn!(%camera, "footage goes before its time, for want of room or of retention.max_bytes");
            }
        }
        self.keeper.set(Arc::new(keeper));
        self.pulse();
        self.recover();
        self.device.models.watch_trial();
        crate::memory::release_free_memory();
    }

    /// `work` says how long to wait before its next turn.
    fn repeat(self: &Arc<Self>, name: &str, work: fn(&Self) -> Duration) -> Result<()> {
        self.spawn(name, move |daemon| while daemon.stop.sleep(work(daemon)) {})
    }

    fn spawn(self: &Arc<Self>, name: &str, work: impl FnOnce(&Self) + Send + 'static) -> Result<()> {
        let daemon = self.clone();
        lock(&self.threads).push(thread::Builder::new().name(name.into()).spawn(move || work(&daemon))?);
        Ok(())
    }

    /// One of those that must run for as long as the daemon does.
    pub fn dead_thread(&self) -> Option<String> {
        let threads = lock(&self.threads);
        let dead = threads.iter().find(|thread| thread.is_finished() && !self.stop.requested());
        dead.map(|dead| dead.thread().name().unwrap_or_default().into())
    }

    pub fn stop_recording(&self) {
        self.recorders.stop_all();
    }

    /// Stops recording and flushes the rings. A camera that hangs while closing is not waited for.
    pub fn shut_down(&self) {
        self.stop_recording();
        self.stop.request();
        self.jobs.cancel(None);
        self.device.models.stop_serving();
        let (asked, has_stopped) = (Instant::now(), || {
            self.recorders.have_stopped() && lock(&self.threads).iter().all(JoinHandle::is_finished)
        });
        while asked.elapsed() < SHUTDOWN && !has_stopped() {
            thread::sleep(Duration::from_millis(20));
        }
        self.device.cameras.close(self.device.clock_log.mapping().current());
        self.pulse();
    }

    /// Takes the cameras, watches and retention from settings that have been read again, or nothing if any is bad.
    pub fn reload(&self, config: Result<Config>) {
        let apply = |config: Config| {
            let (running, current) = (&self.device.models.config, &self.device.cameras.layout);
            if running.needs_restart_for(&config) {
                tracing::warn!(
                    "only cameras, watches and retention are reloaded: the other changes need a restart"
                );
            }
            let mut config = config;
            (config.data_dir, config.pictures_dir) = (running.data_dir.clone(), running.pictures_dir.clone());
            let layout = Layout::open(&config, Some(&current.get()))?;
            self.watches.configure(&self.device, &layout)?;
            current.set(Arc::new(layout));
            self.observe();
            self.recorders.arrange(&self.device)
        };
        let error = config.and_then(apply).err().map(|error| format!("{error:#}"));
        match &error {
            Some(error) => tracing::error!("the settings stay as they were: {error}"),
            None => tracing::info!("reloaded the settings"),
        }
        *lock(&self.config_error) = error;
    }

    pub fn vision(&self) -> Arc<Vision> {
        self.device.models.vision.get()
    }

    pub fn now(&self) -> Time<Wall> {
        self.device.clock_log.mapping().now()
    }

    pub fn report(&self) -> Report {
        let models = &self.device.models;
        let (state, reindexing) = (models.state(), self.reindexing.load(Ordering::Relaxed));
        state.report(
            &models.trust(),
            models.engine.get().adapter.is_some(),
            &lock(&self.orders.refused),
            reindexing,
        )
    }

    pub fn change(&self, change: Change) -> Result<()> {
        self.device.change(change)?;
        self.reindexing.store(self.device.holdings().waiting_for(&self.vision().space), Ordering::Relaxed);
        Ok(())
    }

    /// Takes note of what a slot's topic holds now.
    pub fn offer(&self, slot: Slot, payload: &[u8]) {
        self.orders.offer(slot, payload);
    }

    /// Runs until the daemon stops.
    pub fn follow_orders(&self, chunks: OpenChunks) {
        while self.stop.sleep(Duration::from_millis(100)) {
            if catch_unwind(AssertUnwindSafe(|| self.orders.follow_next(&self.device, chunks))).is_err() {
                tracing::error!("an order met an internal error");
            }
        }
    }

    pub fn samples(&self) -> &Store {
        &self.device.samples
    }

    /// What the workstation should be told now.
    pub fn refresh_request(&self) -> Result<RefreshRequest> {
        let (models, engine) = (&self.device.models, self.device.models.engine.get());
        self.samples()
            .request(&models.config.refresh, &engine.base, &engine.space, self.now())
            .context("cannot read the samples")
    }

    pub fn refuse(&self, id: Name, text: &str, problem: Problem) -> Answer {
        self.device.models.engine.get().blank(id, &excerpt(text)).failed(problem)
    }

    /// Spans such as `15m` count back from when the request was `received`.
    pub fn answer(&self, id: Name, request: &Request, received: Time<Wall>, via: &str) -> Answer {
        if let Err(problem) = request.check_fresh(received, self.now()) {
            return self.refuse(id, &request.text, problem);
        }
        loop {
            let engine = self.device.models.engine.get();
            match guarded(|| self.search(&engine, id.clone(), request, received, via)) {
                Ok(answer) => return answer,
                Err(problem)
                    if problem.code == Code::Failed && self.device.models.leave_if_faulty(&engine) => {}
                Err(problem) => return self.refuse(id, &request.text, problem),
            }
        }
    }

    fn search(
        &self,
        engine: &Engine,
        id: Name,
        request: &Request,
        received: Time<Wall>,
        via: &str,
    ) -> Result<Answer, Problem> {
        request.check()?;
        let mapping = &self.device.clock_log.mapping();
        let mut draft = match self.appearance(request, &engine.space, mapping)? {
            Some(appearance) => engine.begin_like(id, request, received, appearance)?,
            None => {
                let places =
                    self.device.cameras.places(request.cameras.as_deref().unwrap_or_default(), mapping);
                engine.begin(id, request, (Some(received), &places), Method::Head)?
            }
        };
        let request = &request.narrowed(draft.answer.searched.as_ref().map(|searched| &searched.understood));
        let survey =
            Survey { request, range: draft.range, space: &engine.space, mapping, started: self.started };
        let lost = self.device.cameras.survey(&survey, |footage| draft.search(footage))?;
        draft.miss(lost);
        let mut answer = draft.finish();
        // A verdict teaches a text, and a search by likeness has none.
        if !request.is_like()
            && let Err(error) = sampling::remember(self.samples(), &answer, via, mapping)
        {
            tracing::warn!("the answer {} will take no feedback: {error:#}", answer.answer_id);
        }
        answer.moments.iter_mut().for_each(|moment| self.link(moment, 0));
        Ok(answer)
    }
}
