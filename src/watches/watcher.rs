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
use crate::api::{Problem, guarded};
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
    fn tracked(
        &mut self,
        name: &Name,
        view: &View,
        stored: Time<Wall>,
        journal: &Journal,
    ) -> &mut ViewTracker {
        let (installed, debouncer) = (&self.installed, self.debouncers.entry(view.0.clone()).or_default());
        self.views.entry(view.clone()).or_insert_with(|| {
            let over = journal.recent(name, view);
            over.iter().for_each(|(id, span)| debouncer.remember(id, view.1.is_some(), *span));
            let from = installed.from.get(view).unwrap_or(&installed.otherwise).min(&stored);
            ViewTracker {
                tracker: Tracker::new(*from, over.into_iter().map(|(_, span)| span).collect()),
                file_start: None,
            }
        })
    }

    fn report(
        &mut self,
        name: &Name,
        view: &View,
        footage: Option<&Footage>,
        journal: &Journal,
        mapping: &Mapping,
    ) {
        let (Some(tracked), watch) = (self.views.get_mut(view), &self.installed.definition.watch) else {
            return;
        };
        for change in tracked.tracker.changes() {
            if let Some(footage) = footage.filter(|_| change.phase == Phase::Start) {
                tracked.file_start = footage.file_start_at(change.occurrence.span.start);
            }
            match self.debouncers.entry(view.0.clone()).or_default().pass(
                &change,
                view.1.is_some(),
                watch.cooldown(),
            ) {
                Decision::Ignore => {}
                Decision::Suppress => lock(&self.installed.activity).suppressed += 1,
                Decision::Report => {
                    let subject = self.matcher.as_ref().map_or(&watch.text, |matcher| &matcher.subject);
                    let moment = moment(&view.0, view.1.as_ref(), &change.occurrence, tracked.file_start);
                    journal.add(name, subject, &change.occurrence.id, change.phase, moment, mapping);
                    lock(&self.installed.activity).note(change.phase);
                }
            }
        }
    }

    /// Ends what goes on in each view that is not to be `kept`, and stops watching it.
    fn leave(&mut self, name: &Name, kept: impl Fn(&View) -> bool, journal: &Journal, mapping: &Mapping) {
        for view in Vec::from_iter(self.views.keys().filter(|view| !kept(view)).cloned()) {
            self.views.entry(view.clone()).and_modify(|tracked| tracked.tracker.break_off());
            self.report(name, &view, None, journal, mapping);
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
            running.leave(name, is_kept, &watches.journal, mapping);
            running.scope = scope;
            stays
        });
        for (name, installed) in installed {
            let new = || Running {
                scope: scope_of(&installed),
                installed,
                engine: Weak::new(),
                matcher: None,
                views: BTreeMap::new(),
                debouncers: BTreeMap::new(),
            };
            self.running.entry(name).or_insert_with(new);
        }
    }

    fn watch_view(
        &mut self,
        engine: &Engine,
        view: &View,
        snapshot: &Snapshot,
        ended: bool,
        journal: &Journal,
        mapping: &Mapping,
    ) {
        let Some(stored) = snapshot.extent(mapping).map(|extent| extent.end) else { return };
        let (mut due, mut from) = (Vec::new(), Time::MAX);
        for (name, running) in &mut self.running {
            if running.matcher.is_some() && running.scope.watch.looks_at(&view.0, view.1.as_ref()) {
                let tracker = &running.tracked(name, view, stored, journal).tracker;
                if tracker.cursor() < stored || ended && !tracker.is_settled() {
                    from = from.min(tracker.needs_from());
                    due.push((name, running));
                }
            }
        }
        if due.is_empty() {
            return;
        }
        let footage = Footage::gather(
            &view.0,
            view.1.as_ref(),
            snapshot,
            &engine.space,
            mapping,
            Span { start: from, end: Time::MAX },
        );
        for (name, running) in due {
            let (Some(matcher), Some(tracked), searched) =
                (&running.matcher, running.views.get_mut(view), Cell::new(false))
            else {
                continue;
            };
            let outcome: Result<(), Problem> = guarded(|| {
                Ok(matcher.advance(engine, &mut tracked.tracker, &footage.runs, ended, &|| {
                    searched.set(true);
                    Ok(())
                })?)
            });
            if ended && outcome.is_ok() {
                // Or each turn would go over all the time for which the camera has shown nothing.
                tracked.tracker.skip_to(stored);
            }
            if searched.get() || outcome.is_err() {
                lock(&running.installed.activity).error = outcome.err();
            }
            running.report(name, view, Some(&footage), journal, mapping);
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
                self.watch_view(
                    &engine,
                    &(name.clone(), zone.clone()),
                    &Snapshot::of(ring),
                    ended,
                    &watches.journal,
                    &mapping,
                );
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
