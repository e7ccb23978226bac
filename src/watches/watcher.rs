//! Runs each watch over the footage as it is stored.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::journal::Journal;
use super::matcher::{Matcher, Scope, moment};
use super::occurrences::{Gate, Passage, Phase, Tracker};
use super::{Posted, View, Watches};
use crate::api::{Problem, guarded};
use crate::archive::{Footage, Snapshot, State};
use crate::inference::Engine;
use crate::name::Name;
use crate::sync::lock;
use crate::time::{BootTime, Mapping, Span, Time, Wall};

struct Lookout {
    tracker: Tracker,
    /// That of the footage in which the latest occurrence started.
    file_start: Option<Time<Wall>>,
}

struct Running {
    posted: Arc<Posted>,
    engine: Weak<Engine>,
    matcher: Option<Matcher>,
    scope: Arc<Scope>,
    lookouts: BTreeMap<View, Lookout>,
    gates: BTreeMap<Name, Gate>,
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
            let matcher = guarded(|| Matcher::new(engine, &self.posted.defined.watch));
            lock(&self.posted.news).error = matcher.as_ref().err().cloned();
            (self.engine, self.matcher) = (Arc::downgrade(engine), matcher.ok());
        }
    }

    /// `stored` is where the view's footage ends.
    fn lookout(&mut self, name: &Name, view: &View, stored: Time<Wall>, journal: &Journal) -> &mut Lookout {
        let (posted, gate) = (&self.posted, self.gates.entry(view.0.clone()).or_default());
        self.lookouts.entry(view.clone()).or_insert_with(|| {
            let over = journal.recent(name, view);
            over.iter().for_each(|(id, span)| gate.remember(id, view.1.is_some(), *span));
            let from = posted.from.get(view).unwrap_or(&posted.otherwise).min(&stored);
            Lookout {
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
        let (Some(lookout), watch) = (self.lookouts.get_mut(view), &self.posted.defined.watch) else {
            return;
        };
        for change in lookout.tracker.changes() {
            if let Some(footage) = footage.filter(|_| change.phase == Phase::Start) {
                lookout.file_start = footage.file_start_at(change.occurrence.span.start);
            }
            match self.gates.entry(view.0.clone()).or_default().pass(
                &change,
                view.1.is_some(),
                watch.cooldown(),
            ) {
                Passage::Ignore => {}
                Passage::Suppress => lock(&self.posted.news).suppressed += 1,
                Passage::Report => {
                    let subject = self.matcher.as_ref().map_or(&watch.text, |matcher| &matcher.subject);
                    let moment = moment(&view.0, view.1.as_ref(), &change.occurrence, lookout.file_start);
                    journal.add(name, subject, &change.occurrence.id, change.phase, moment, mapping);
                    lock(&self.posted.news).note(change.phase);
                }
            }
        }
    }

    /// Ends what goes on in each view that is not to be `kept`, and stops watching it.
    fn leave(&mut self, name: &Name, kept: impl Fn(&View) -> bool, journal: &Journal, mapping: &Mapping) {
        for view in Vec::from_iter(self.lookouts.keys().filter(|view| !kept(view)).cloned()) {
            self.lookouts.entry(view.clone()).and_modify(|lookout| lookout.tracker.break_off());
            self.report(name, &view, None, journal, mapping);
            self.lookouts.remove(&view);
        }
    }
}

impl Watcher {
    /// Brings the running watches into line with those that are set, and with the clock.
    fn muster(&mut self, watches: &Watches, mapping: &Mapping) {
        let booted = mapping.wall(BootTime { uptime: Time::ZERO, ..mapping.current() });
        let step = self.booted.replace(booted).map_or(0, |before| booted - before);
        let (posted, layout) = (lock(&watches.posted).clone(), watches.archive.cameras.layout.get());
        let scope_of = |posted: &Posted| lock(&posted.news).scope(&posted.defined.watch, &layout);
        self.running.retain(|name, running| {
            if step != 0 {
                for Lookout { tracker, file_start } in running.lookouts.values_mut() {
                    tracker.shift(step);
                    *file_start = file_start.map(|start| start + step);
                }
                running.gates.values_mut().for_each(|gate| gate.shift(step));
            }
            let stays = posted.get(name).is_some_and(|posted| Arc::ptr_eq(posted, &running.posted));
            let exists = |(camera, zone): &View| {
                layout.cameras.get(camera).is_some_and(|camera| camera.rings.contains_key(zone))
            };
            let scope = scope_of(&running.posted);
            let is_kept =
                |view: &View| stays && exists(view) && scope.watch.looks_at(&view.0, view.1.as_ref());
            running.leave(name, is_kept, &watches.journal, mapping);
            running.scope = scope;
            stays
        });
        for (name, posted) in posted {
            let new = || Running {
                scope: scope_of(&posted),
                posted,
                engine: Weak::new(),
                matcher: None,
                lookouts: BTreeMap::new(),
                gates: BTreeMap::new(),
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
                let tracker = &running.lookout(name, view, stored, journal).tracker;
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
            let (Some(matcher), Some(lookout), searched) =
                (&running.matcher, running.lookouts.get_mut(view), Cell::new(false))
            else {
                continue;
            };
            let outcome: Result<(), Problem> = guarded(|| {
                Ok(matcher.advance(engine, &mut lookout.tracker, &footage.runs, ended, &|| {
                    searched.set(true);
                    Ok(())
                })?)
            });
            if ended && outcome.is_ok() {
                // Or each turn would go over all the time for which the camera has shown nothing.
                lookout.tracker.skip_to(stored);
            }
            if searched.get() || outcome.is_err() {
                lock(&running.posted.news).error = outcome.err();
            }
            running.report(name, view, Some(&footage), journal, mapping);
        }
    }

    fn watch(&mut self, watches: &Watches, stopping: bool) {
        let (engine, mapping) = (watches.models.engine.get(), watches.archive.mapping());
        self.muster(watches, &mapping);
        self.running.values_mut().filter(|_| !stopping).for_each(|running| running.follow_model(&engine));
        for (name, camera) in
            watches.archive.cameras.layout.get().cameras.iter().filter(|_| !lock(&watches.posted).is_empty())
        {
            // The state first: a camera that has stopped by now has all its ticks in the ring.
            let status = camera.status.get();
            let ended = stopping || status.state != State::Streaming || status.obscured;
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
        self.running.values().for_each(|running| lock(&running.posted.news).looked = Instant::now());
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
