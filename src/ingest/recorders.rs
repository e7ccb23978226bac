//! Keeps one thread recording for each camera that is not paused.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Indexer, Indexing};
use crate::api::{Call, Code, Lane, Operation, Problem};
use crate::archive::{Archive, Camera, CameraState, Cameras, PictureStore, Reason, Writer, check_known};
use crate::inference::Vision;
use crate::name::Name;
use crate::sync::{Current, Stop, lock};

#[derive(Default)]
struct Recorder {
    /// `None` once it has been told to stop.
    camera: Option<Arc<Camera>>,
    stop: Stop,
    thread: Option<JoinHandle<()>>,
    was_paused: bool,
}

pub struct Recorders {
    archive: Arc<Archive>,
    vision: Current<Vision>,
    all: Mutex<BTreeMap<Name, Recorder>>,
    closed: Stop,
}

fn indexers(cameras: &Cameras, name: &Name, vision: &Current<Vision>, after: Reason) -> Vec<Indexer> {
    let (camera, retention) = (&cameras[name], cameras.retention(name));
    let rings: usize = cameras.values().map(|camera| camera.rings.len()).sum();
    let share = (cameras.config.retention(None).max_bytes / rings as u64)
        .min(retention.max_bytes / camera.rings.len() as u64);
    let indexer = |Indexing { zone, view }| {
        let ring = camera.rings[&zone.as_ref().map(|zone| zone.name.clone())].clone();
        let cap =
            cameras.config.pictures_per_day(&camera.settings).map(|cap| cap / camera.rings.len() as u64);
        let album = PictureStore::new(&ring, cameras.config.pictures_dir.clone(), cap);
        let writer =
            Writer::new(ring, name.as_str(), vision.get().space.clone(), retention.segment_limits(share))
                .with(album);
        Indexer::new(writer.for_zone(zone).after(after), vision.clone(), camera.status.clone(), view)
    };
    Indexing::of(Some(&camera.settings), retention).into_iter().map(indexer).collect()
}

impl Recorder {
    fn start(&mut self, recorders: &Recorders, cameras: &Arc<Cameras>, name: &Name) -> Result<()> {
        (self.camera, self.stop) = (Some(cameras[name].clone()), Stop::default());
        let (cameras, name, stop, earlier) =
            (cameras.clone(), name.clone(), self.stop.clone(), self.thread.take());
        let (vision, boot) = (recorders.vision.clone(), recorders.archive.mapping().current().boot);
        let after = if std::mem::take(&mut self.was_paused) { Reason::Paused } else { Reason::DaemonStopped };
        let thread = thread::Builder::new().name(name.to_string()).spawn(move || {
            // A ring has one writer at a time.
            earlier.into_iter().for_each(|earlier| drop(earlier.join()));
            let camera = &cameras[&name];
            let record = || {
                super::record(&name, &camera.settings, indexers(&cameras, &name, &vision, after), boot, &stop)
            };
            if !stop.requested() && catch_unwind(AssertUnwindSafe(record)).is_err() {
                camera.status.enter(
                    CameraState::Error,
                    Some("recording stopped on an internal error; restart momentd".into()),
                );
            }
        });
        self.thread = Some(thread?);
        Ok(())
    }
}

impl Recorders {
    pub fn new(archive: Arc<Archive>, vision: Current<Vision>) -> Self {
        Self { archive, vision, all: Mutex::default(), closed: Stop::default() }
    }

    /// Stops and starts threads until they match the device's cameras.
    pub fn arrange(&self) -> Result<()> {
        let (mut all, cameras) = (lock(&self.all), self.archive.cameras());
        for name in cameras.keys() {
            all.entry(name.clone()).or_default();
        }
        for (name, recorder) in &mut *all {
            let paused =
                cameras.get(name).is_some_and(|camera| camera.status.get().state == CameraState::Paused);
            let wanted = cameras.get(name).filter(|_| !paused && !self.closed.requested());
            recorder.was_paused |= paused;
            if recorder.camera.as_ref().map(Arc::as_ptr) != wanted.map(Arc::as_ptr) {
                recorder.stop.request();
                recorder.camera = None;
                wanted.into_iter().try_for_each(|_| recorder.start(self, &cameras, name))?;
            }
        }
        Ok(())
    }

    fn pause(&self, name: &Name, paused: bool) -> Result<(), Problem> {
        let cameras = self.archive.cameras();
        check_known(&[name.to_string()], cameras.keys(), Code::UnknownCamera)?;
        let recorded = self.archive.set_paused(name, paused);
        tracing::info!(camera = %name, "{}", if paused { "paused" } else { "resumed" });
        self.arrange()?;
        Ok(recorded.context("that is done, but a restart would undo it")?)
    }

    pub fn stop_all(&self) {
        self.closed.request();
        lock(&self.all).values().for_each(|recorder| recorder.stop.request());
    }

    pub fn have_stopped(&self) -> bool {
        lock(&self.all).values().all(|recorder| recorder.thread.as_ref().is_none_or(JoinHandle::is_finished))
    }
}

/// Pause or resume a camera. A paused camera stores nothing, and stays paused after a restart.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetCamera {
    pub paused: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CameraSet {
    pub camera: Name,
    pub paused: bool,
}

impl Operation for SetCamera {
    type Owner = Recorders;
    type Reply = CameraSet;
    const TOPIC: &str = "camera/+/set";
    const LANE: Lane = Lane::Quick;

    fn serve(&self, recorders: &Recorders, call: &Call) -> Result<CameraSet, Problem> {
        let camera = call.name()?;
        recorders.pause(&camera, self.paused)?;
        Ok(CameraSet { camera, paused: self.paused })
    }
}
