//! The running device: its threads, its status and its answers.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;

use super::answer::{Answer, Code, Problem, in_milliseconds};
use super::device::{Change, Device};
use super::engine::{Engine, Method};
use super::orders::{OpenChunks, Orders};
use super::request::Request;
use super::sampling;
use super::verdict::{Acknowledgement, Feedback};
use crate::config::{Config, Provider};
use crate::feedback::{RefreshRequest, Store};
use crate::fleet::Report;
use crate::ingest::{self, CameraStatus, Indexer, Indexing, State};
use crate::model::{Placement, Slot, Vision};
use crate::name::{Name, excerpt};
use crate::store::Writer;
use crate::sync::{Stop, lock};
use crate::time::{BootTime, Time, Wall};

const PROTOCOL: u32 = 1;
const HOUSEKEEPING: Duration = Duration::from_secs(5);
const REINDEX_EVERY: Duration = Duration::from_secs(1);
const REINDEX_AFTER_FAILURE: Duration = Duration::from_secs(60);
const SHUTDOWN: Duration = Duration::from_secs(3);

/// The payload of the `status` topic.
#[derive(Serialize)]
pub struct DeviceStatus<'a> {
    protocol: u32,
    version: &'static str,
    #[serde(serialize_with = "in_milliseconds")]
    updated_at: jiff::Timestamp,
    clock_synced: bool,
    model: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    adapter: Option<Name>,
    provider: Provider,
    inference: BTreeMap<&'static str, Placement>,
    pub cameras: BTreeMap<&'a Name, CameraStatus>,
}

pub struct Daemon {
    device: Arc<Device>,
    orders: Orders,
    reindexing: Arc<AtomicUsize>,
    started: BootTime,
    pub stop: Stop,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

/// Turns a panic into an error, so that one request's fault stays its own.
fn guarded<T>(work: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Problem::new(Code::Failed, "internal error; see the daemon's log")))
}

impl Daemon {
    /// Starts a thread for each camera, one that expires footage, and one that brings it to a new encoder.
    pub fn start(config: &Config) -> Result<Self> {
        let device = Arc::new(Device::open(config, true)?);
        let daemon = Self {
            started: device.timeline.mapping().current(),
            device,
            orders: Orders::default(),
            reindexing: Arc::default(),
            stop: Stop::default(),
            threads: Mutex::default(),
        };
        daemon.record(config)?;
        daemon.repeat("retention", |device, _| {
            if let Err(error) = device.cameras.expire(&device.timeline.mapping()) {
                tracing::error!("cannot expire footage: {error:#}");
            }
            device.models.watch_trial();
            HOUSEKEEPING
        })?;
        let reindexing = daemon.reindexing.clone();
        daemon.repeat("reindex", move |device, stop| {
            let left = |count| reindexing.store(count, Ordering::Relaxed);
            let outcome = device.holdings().reindex(&device.models.vision, stop, left);
            outcome
                .inspect_err(|error| tracing::warn!("{error:#}"))
                .map_or(REINDEX_AFTER_FAILURE, |()| REINDEX_EVERY)
        })?;
        Ok(daemon)
    }

    fn record(&self, config: &Config) -> Result<()> {
        let Device { cameras, models, .. } = &*self.device;
        let rings: usize = cameras.configured.values().map(|camera| camera.rings.len()).sum();
        for (name, settings) in &config.cameras {
            let (camera, retention) = (&cameras.configured[name], config.retention(Some(settings)));
            let share = (config.retention(None).max_bytes / rings as u64)
                .min(retention.max_bytes / camera.rings.len() as u64);
            let status = camera.status.clone();
            let indexer = |Indexing { zone, view }| {
                let ring = camera.rings[&zone.as_ref().map(|zone| zone.name.clone())].clone();
                let writer = Writer::new(
                    ring,
                    name.as_str(),
                    models.vision.get().space.clone(),
                    retention.segment_limits(share),
                );
                Indexer::new(writer.for_zone(zone), models.vision.clone(), status.clone(), view)
            };
            let indexers = Indexing::of(Some(settings), retention).into_iter().map(indexer).collect();
            let (camera_name, settings, boot, stop) =
                (name.clone(), settings.clone(), self.started.boot, self.stop.clone());
            self.spawn(name.as_str(), move || {
                if catch_unwind(AssertUnwindSafe(|| {
                    ingest::record(&camera_name, &settings, indexers, boot, &stop)
                }))
                .is_err()
                {
                    status.enter(
                        State::Error,
                        Some("recording stopped on an internal error; restart momentd".into()),
                    );
                }
            })?;
        }
        Ok(())
    }

    /// `work` says how long to wait before its next turn.
    fn repeat(&self, name: &str, work: impl Fn(&Device, &Stop) -> Duration + Send + 'static) -> Result<()> {
        let (device, stop) = (self.device.clone(), self.stop.clone());
        self.spawn(name, move || while stop.sleep(work(&device, &stop)) {})
    }

    fn spawn(&self, name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
        lock(&self.threads).push(thread::Builder::new().name(name.into()).spawn(work)?);
        Ok(())
    }

    /// Stops recording and flushes the rings. A camera that hangs while closing is not waited for.
    pub fn shut_down(&self) {
        self.stop.request();
        self.device.models.stop_serving();
        let asked = Instant::now();
        while asked.elapsed() < SHUTDOWN && !lock(&self.threads).iter().all(JoinHandle::is_finished) {
            thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn vision(&self) -> Arc<Vision> {
        self.device.models.vision.get()
    }

    pub fn now(&self) -> Time<Wall> {
        self.device.timeline.mapping().now()
    }

    pub fn status(&self) -> DeviceStatus<'_> {
        let (mapping, engine, vision) =
            (self.device.timeline.mapping(), self.device.models.engine.get(), self.vision());
        let cameras = &self.device.cameras.configured;
        DeviceStatus {
            protocol: PROTOCOL,
            version: env!("CARGO_PKG_VERSION"),
            updated_at: mapping.now().timestamp(),
            clock_synced: mapping.synced(),
            model: engine.base.name.clone(),
            adapter: engine.adapter.as_ref().map(|adapter| adapter.name.clone()),
            provider: vision.placement.chosen.provider,
            inference: [("vision", vision.placement.clone()), ("text", engine.text.placement.clone())].into(),
            cameras: cameras.iter().map(|(name, camera)| (name, camera.status.get())).collect(),
        }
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

    pub fn acknowledge(&self, id: Name, outcome: Result<(Name, bool), Problem>) -> Acknowledgement {
        Acknowledgement::new(id, self.device.models.config.device.clone(), outcome)
    }

    pub fn take_feedback(&self, id: Name, feedback: &Feedback) -> Acknowledgement {
        self.acknowledge(id, guarded(|| sampling::store(&self.device, feedback)))
    }

    pub fn refuse(&self, id: Name, text: &str, problem: Problem) -> Answer {
        self.device.models.engine.get().blank(id, &excerpt(text)).failed(problem)
    }

    /// Spans such as `15m` count back from when the request was `received`.
    pub fn answer(&self, id: Name, request: &Request, received: Time<Wall>) -> Answer {
        if let Err(problem) = request.check_fresh(received, self.now()) {
            return self.refuse(id, &request.text, problem);
        }
        loop {
            let (models, engine) = (&self.device.models, self.device.models.engine.get());
            let problem = match guarded(|| self.search(&engine, id.clone(), request, received)) {
                Ok(answer) => return answer,
                Err(problem) => problem,
            };
            let slot = if engine.adapter.is_some() { Slot::Site } else { Slot::Base };
            if !engine
                .fault
                .get()
                .is_some_and(|fault| problem.code == Code::Failed && models.fall_back(&engine, slot, fault))
            {
                return self.refuse(id, &request.text, problem);
            }
        }
    }

    fn search(
        &self,
        engine: &Engine,
        id: Name,
        request: &Request,
        received: Time<Wall>,
    ) -> Result<Answer, Problem> {
        let (mut inquiry, mapping) =
            (engine.begin(id, request, Some(received), Method::Head)?, self.device.timeline.mapping());
        self.device.cameras.search(&mut inquiry, request, &mapping, self.started)?;
        let answer = inquiry.finish();
        if let Err(error) = sampling::remember(self.samples(), &answer, &mapping) {
            tracing::warn!("the answer {} will take no feedback: {error:#}", answer.answer_id);
        }
        Ok(answer)
    }
}
