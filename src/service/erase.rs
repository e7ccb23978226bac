//! Erases a range of time from everything that the device keeps.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::{Problem, Stretch};
use super::daemon::Daemon;
use super::footage::Reel;
use super::layout::IN_FLIGHT;
use super::request::range;
use super::verdict::Given;
use super::video::forget_files;
use crate::feedback::Store;
use crate::ingest::State;
use crate::name::Name;
use crate::store::Timebase;
use crate::sync::lock;
use crate::time::{self, Span, Time, Wall, seconds};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Erasure {
    cameras: Option<Vec<String>>,
    start: String,
    end: String,
}

fn delete_samples(store: &Store, cameras: &BTreeSet<&Name>, span: Span<Wall>) -> Result<usize> {
    let mut ids = Vec::new();
    for entry in store.list()?.into_iter().filter(|entry| cameras.contains(&entry.claim.camera)) {
        let Some(sample) = store.sample(&entry.id)? else { continue };
        ids.extend(sample.extent().within(span).map(|_| entry.id));
    }
    store.delete(&ids).map(|()| ids.len())
}

impl Daemon {
    /// Frames from before `until` may still be on their way to the rings.
    fn wait_for_frames(&self, cameras: &BTreeSet<&Name>, until: Time<Wall>) {
        let (layout, began) = (self.device.cameras.layout.get(), Instant::now());
        let is_behind = |name: &&Name| {
            let streaming =
                layout.cameras.get(*name).filter(|camera| camera.status.get().state == State::Streaming);
            let mut rings = streaming.into_iter().flat_map(|camera| camera.rings.values());
            rings.any(|ring| {
                Reel::of(ring).extent(&self.device.timeline.mapping()).is_none_or(|stored| stored.end < until)
            })
        };
        while cameras.iter().any(is_behind)
            && began.elapsed() < time::duration(IN_FLIGHT)
            && self.stop.sleep(Duration::from_millis(100))
        {}
    }

    pub(super) fn erase(&self, erasure: Erasure, received: Time<Wall>) -> Result<Value, Problem> {
        let (span, device) = (range(&erasure.start, &erasure.end, received)?, &self.device);
        let rings =
            device.cameras.rings_of(&erasure.cameras.unwrap_or_default(), &device.timeline.mapping())?;
        let cameras = BTreeSet::from_iter(rings.iter().map(|stored| &stored.camera));
        self.holds.check_free(&cameras, span)?;
        self.wait_for_frames(&cameras, span.end.min(received));

        let (_erasing, mapping) = (lock(&self.erasing), device.timeline.mapping());
        let (mut erased, mut sources) = (0, BTreeSet::new());
        for stored in &rings {
            for segment in stored.segments_in(span, &mapping) {
                let _claim = stored.import.as_ref().map(|import| import.claim()).transpose()?;
                let length = stored
                    .ring
                    .erase(segment.sequence, span.counted_from(stored.zero(&segment, &mapping)))?;
                erased += if segment.header.zone.is_none() { length } else { 0 };
                if let Timebase::Media { sha256, .. } = &segment.header.timebase {
                    sources.insert(sha256.clone());
                }
            }
        }
        self.clips.clear();
        device.models.captions.forget();
        let touched =
            |stretch: &Stretch| cameras.contains(&stretch.camera) && stretch.span().within(span).is_some();
        let (samples, events) =
            (delete_samples(self.samples(), &cameras, span)?, self.watches.journal.erase(touched)?);
        // All of an answer's moments go, as a verdict names one by its place in the list.
        self.samples().revise_answers(|given: &mut Given| {
            let revised = given.moments.iter().any(touched);
            given.moments.retain(|_| !revised);
            given.marks.retain(|_| !revised);
            revised
        })?;
        forget_files(&device.models.config.video_cache(), &sources)?;
        let names = Vec::from_iter(cameras.iter().map(|camera| camera.as_str())).join(", ");
        tracing::info!("erased {} to {} of {names}", span.start.timestamp(), span.end.timestamp());
        Ok(
            json!({ "seconds": (seconds(erased) * 1000.0).round() / 1000.0, "samples": samples, "events": events }),
        )
    }
}
