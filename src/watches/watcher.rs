//! Runs each watch over the footage as it is stored.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::journal::Journal;
use super::matcher::{Matcher, moment};
use super::occurrences::{Debouncer, Decision, Phase, Tracker};
use super::scope::Scope;
use super::{Installed, View, Watches};
use crate::api::guarded;
use crate::archive::{CameraState, Footage, Snapshot};
use crate::inference::Engine;
use crate::name::Name;
use crate::sync::lock;
use crate::time::{BootTime, Mapping, Span, Time, Wall};

struct ViewTracker {
    tracker: Tracker,
    /// That of the footage in which the latest occurrence started.
    file_start: Option<Time<Wall>>,
}

struct Running {
    name: Name,
    journal: Arc<Journal>,
    installed: Arc<Installed>,
    engine: Weak<Engine>,
    matcher: Option<Matcher>,
    scope: Arc<Scope>,
    views: BTreeMap<View, ViewTracker>,
    debouncers: BTreeMap<Name, Debouncer>,
}

#[derive(Default)]
pub struct Watcher {
    running: BTreeMap<Name, Running>,
    /// The wall time of this boot's start, which moves when the clock is stepped.
    booted: Option<Time<Wall>>,
}

impl Running {
    fn follow_model(&mut self, engine: &Arc<Engine>) {
        if self.engine.as_ptr() != Arc::as_ptr(engine) {
            let matcher = guarded(|| Matcher::new(engine, &self.installed.definition.watch));
            lock(&self.installed.activity).error = matcher.as_ref().err().cloned();
            (self.engine, self.matcher) = (Arc::downgrade(engine), matcher.ok());
        }
    }

    /// `stored` is where the view's footage ends.
    fn tracker(&mut self, view: &View, stored: Time<Wall>) -> &Tracker {
        let debouncer = self.debouncers.entry(view.0.clone()).or_default();
        let new = || {
            let over = self.journal.recent(&self.name, view);
            over.iter().for_each(|(id, span)| debouncer.remember(id, view.1.is_some(), *span));
            let from = self.installed.from.get(view).unwrap_or(&self.installed.otherwise).min(&stored);
            let tracker = Tracker::new(*from, over.into_iter().map(|(_, span)| span).collect());
            ViewTracker { tracker, file_start: None }
        };
        &self.views.entry(view.clone()).or_insert_with(new).tracker
    }

    /// Takes the view's tracker through `footage`. With `ended_at`, no footage follows that time.
    fn advance(&mut self, engine: &Engine, view: &View, footage: &Footage, ended_at: Option<Time<Wall>>) {
        let (Some(matcher), Some(tracked)) = (&self.matcher, self.views.get_mut(view)) else { return };
        let searched = Cell::new(false);
        let note_search = || {
            searched.set(true);
            Ok(())
        };
        let tracker = &mut tracked.tracker;
        let outcome = guarded(|| {
            Ok(matcher.advance(engine, tracker, &footage.runs, ended_at.is_some(), &note_search)?)
        });
        if let (Some(end), Ok(())) = (ended_at, &outcome) {
            // Or each turn would go over all the time for which the camera has shown nothing.
            tracker.skip_to(end);
        }
        if searched.get() || outcome.is_err() {
            lock(&self.installed.activity).error = outcome.err();
        }
    }

    fn report(&mut self, view: &View, footage: Option<&Footage>, mapping: &Mapping) {
        let Some(tracked) = self.views.get_mut(view) else { return };
        let watch = &self.installed.definition.watch;
        let debouncer = self.debouncers.entry(view.0.clone()).or_default();
        for change in tracked.tracker.changes() {
            if let Some(footage) = footage.filter(|_| change.phase == Phase::Start) {
                tracked.file_start = footage.file_start_at(change.occurrence.span.start);
            }
            match debouncer.pass(&change, view.1.is_some(), watch.cooldown()) {
                Decision::Ignore => {}
                Decision::Suppress => lock(&self.installed.activity).suppressed += 1,
                Decision::Report => {
                    let subject = self.matcher.as_ref().map_or(&watch.text, |matcher| &matcher.subject);
                    let moment = moment(&view.0, view.1.as_ref(), &change.occurrence, tracked.file_start);
                    self.journal.add(
                        &self.name,
                        subject,
                        &change.occurrence.id,
                        change.phase,
                        moment,
                        mapping,
                    );
                    lock(&self.installed.activity).note(change.phase);
                }
            }
        }
    }

    /// Ends what goes on in each view that is not to be `kept`, and stops watching it.
    fn leave(&mut self, kept: impl Fn(&View) -> bool, mapping: &Mapping) {
        for view in Vec::from_iter(self.views.keys().filter(|view| !kept(view)).cloned()) {
            self.views.entry(view.clone()).and_modify(|tracked| tracked.tracker.break_off());
            self.report(&view, None, mapping);
            self.views.remove(&view);
        }
    }
}

impl Watcher {
    /// Brings the running watches into line with those that are set, and with the clock.
    fn reconcile(&mut self, watches: &Watches, mapping: &Mapping) {
        let booted = mapping.wall(BootTime { uptime: Time::ZERO, ..mapping.current() });
        let step = self.booted.replace(booted).map_or(0, |before| booted - before);
        let (installed, cameras) = (lock(&watches.installed).clone(), watches.archive.cameras());
        let scope_of =
            |installed: &Installed| lock(&installed.activity).scope(&installed.definition.watch, &cameras);
        self.running.retain(|name, running| {
            if step != 0 {
                for ViewTracker { tracker, file_start } in running.views.values_mut() {
                    tracker.shift(step);
                    *file_start = file_start.map(|start| start + step);
                }
                running.debouncers.values_mut().for_each(|debouncer| debouncer.shift(step));
            }
            let stays =
                installed.get(name).is_some_and(|installed| Arc::ptr_eq(installed, &running.installed));
            let exists = |(camera, zone): &View| {
                cameras.get(camera).is_some_and(|camera| camera.rings.contains_key(zone))
            };
            let scope = scope_of(&running.installed);
            let is_kept =
                |view: &View| stays && exists(view) && scope.watch.looks_at(&view.0, view.1.as_ref());
            running.leave(is_kept, mapping);
            running.scope = scope;
            stays
        });
        for (name, installed) in installed {
            let new = || Running {
                name: name.clone(),
                journal: watches.journal.clone(),
                scope: scope_of(&installed),
                installed,
                engine: Weak::new(),
                matcher: None,
                views: BTreeMap::new(),
                debouncers: BTreeMap::new(),
            };
            self.running.entry(name.clone()).or_insert_with(new);
        }
    }

    fn watch_view(
        &mut self,
        engine: &Engine,
        view: &View,
        snapshot: &Snapshot,
        ended: bool,
        mapping: &Mapping,
    ) {
        let Some(stored) = snapshot.extent(mapping).map(|extent| extent.end) else { return };
        let (mut due, mut needed) = (Vec::new(), Span { start: Time::MAX, end: Time::MAX });
        for running in self.running.values_mut() {
            if running.matcher.is_some() && running.scope.watch.looks_at(&view.0, view.1.as_ref()) {
                let tracker = running.tracker(view, stored);
                if tracker.cursor() < stored || ended && !tracker.is_settled() {
                    needed.start = needed.start.min(tracker.needs_from());
                    due.push(running);
                }
            }
        }
        if due.is_empty() {
            return;
        }
        let footage = Footage::gather(&view.0, view.1.as_ref(), snapshot, &engine.space, mapping, needed);
        for running in due {
            running.advance(engine, view, &footage, ended.then_some(stored));
            running.report(view, Some(&footage), mapping);
        }
    }

    fn watch(&mut self, watches: &Watches, stopping: bool) {
        let (engine, mapping) = (watches.models.engine.get(), watches.archive.mapping());
        self.reconcile(watches, &mapping);
        self.running.values_mut().filter(|_| !stopping).for_each(|running| running.follow_model(&engine));
        for (name, camera) in
            watches.archive.cameras().iter().filter(|_| !lock(&watches.installed).is_empty())
        {
            // The state first: a camera that has stopped by now has all its ticks in the ring.
            let status = camera.status.get();
            let ended = stopping || status.state != CameraState::Streaming || status.obscured;
            for (zone, ring) in &camera.rings {
                let view = (name.clone(), zone.clone());
                self.watch_view(&engine, &view, &Snapshot::of(ring), ended, &mapping);
            }
        }
        self.running.values().for_each(|running| lock(&running.installed.activity).looked = Instant::now());
        watches.models.leave_if_faulty(&engine);
        watches.journal.save();
    }

    pub fn turn(&mut self, watches: &Watches) {
        self.watch(watches, false);
    }

    /// Goes through the last of the footage, and ends what goes on.
    pub fn finish(mut self, watches: &Watches) {
        self.watch(watches, true);
    }
}
