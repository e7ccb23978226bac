//! The models that a device runs: swapping them, and going back when one fails.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{Key, Ledger, Phase, State, Trial, Trust, assets};
use crate::config::Config;
use crate::inference::{
    BaseBundle, CaptionerBundle, Captions, Engine, Identity, Package, Selection, SiteBundle, Slot, Space,
    Vision, probe,
};
use crate::name::Name;
use crate::sync::{Current, lock};

const TRIAL: Duration = Duration::from_secs(600);
pub const MOST_DEATHS: u32 = 3;
const MOST_ENCODER_FAILURES: usize = 5;

/// Marks a failure that is not the bundle's, so that another try may succeed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Passing(pub &'static str);

struct Loaded {
    engine: Engine,
    vision: Arc<Vision>,
}

impl Loaded {
    /// The encoders that are `running` serve again, if they are the same.
    fn new(config: &Config, selection: &Selection, running: Option<(&Engine, Arc<Vision>)>) -> Result<Self> {
        let (engine, vision) = running.unzip();
        Ok(Self {
            engine: Engine::load(config, selection, engine)?,
            vision: Vision::load(config, &selection.base, vision)?,
        })
    }
}

pub struct Models {
    pub config: Config,
    pub ledger: Ledger,
    pub pinned: BTreeMap<Name, Key>,
    pub engine: Current<Engine>,
    pub vision: Current<Vision>,
    pub captioner: Current<CaptionerBundle>,
    pub captions: Captions,
    /// It is ahead of the ledger while that cannot be written.
    state: Mutex<State>,
    /// Held from choosing a model until it runs.
    changing: Mutex<()>,
    /// When the active models began to serve; `None` for a command that only changes them.
    serving_since: Mutex<Option<Instant>>,
}

/// The states to try when `state` has failed, the nearest first.
fn retreats(state: &State, slots: &[Slot], cause: &str) -> Vec<State> {
    let (mut found, mut all) = (Vec::new(), state.clone());
    for &slot in slots {
        let mut one = state.clone();
        while one[slot].active.is_some() {
            one.retreat(slot, cause);
            all.retreat(slot, cause);
            found.push(one.clone());
        }
    }
    found.extend(Some(all).filter(|all| all != state && !found.contains(all)));
    found
}

fn save_if_possible(ledger: &Ledger, state: &State) -> bool {
    ledger.save(state).inspect_err(|error| tracing::warn!("{error:#}")).is_ok()
}

impl Models {
    /// The caller must have claimed the data folder.
    pub fn open(config: &Config, ledger: Ledger, serving: bool) -> Result<Self> {
        let pinned = Key::pinned(config)?;
        let before = ledger.read()?;
        let mut state = before.clone();
        for slot in Slot::ALL.into_iter().filter(|slot| !before[*slot].phase.is_final()) {
            state[slot].phase = Phase::Retrying;
        }
        match state.trial.filter(|_| serving) {
            Some(Trial { slot, runs: MOST_DEATHS.. }) => {
                state.retreat(slot, &format!("the daemon died {MOST_DEATHS} times on it"))
            }
            Some(trial) => state.trial = Some(Trial { runs: trial.runs + 1, ..trial }),
            None => {}
        }
        // Before the models load, as that may be what kills the daemon.
        let mut saved = state == before || save_if_possible(&ledger, &state);
        let load = |state: &State| Loaded::new(config, &ledger.selection(state)?, None);
        let loaded = load(&state).or_else(|error| {
            let others =
                retreats(&state, &[Slot::Site, Slot::Base], &format!("it cannot be loaded: {error:#}"));
            let Some((loaded, other)) =
                others.into_iter().find_map(|other| Some((load(&other).ok()?, other)))
            else {
                if state != before {
                    save_if_possible(&ledger, &before);
                }
                return Err(error);
            };
            tracing::error!("going back to an earlier model: {error:#}");
            (saved, state) = (save_if_possible(&ledger, &other), other);
            Ok(loaded)
        })?;
        let captioner = loop {
            match ledger
                .active(&state, Slot::Captioner)
                .and_then(|package| CaptionerBundle::load(config, package))
            {
                Err(error) if state[Slot::Captioner].active.is_some() => {
                    tracing::error!("going back to an earlier captioner: {error:#}");
                    state.retreat(Slot::Captioner, &format!("it cannot be loaded: {error:#}"));
                    saved = save_if_possible(&ledger, &state);
                }
                captioner => break captioner?,
            }
        };
        if saved {
            ledger.prune(&state);
        }
        Ok(Self {
            config: config.clone(),
            ledger,
            pinned,
            engine: Current::new(Arc::new(loaded.engine)),
            vision: Current::new(loaded.vision),
            captioner: Current::new(Arc::new(captioner)),
            captions: Captions::for_daemon(config),
            state: Mutex::new(state),
            changing: Mutex::default(),
            serving_since: Mutex::new(serving.then(Instant::now)),
        })
    }

    pub fn state(&self) -> State {
        lock(&self.state).clone()
    }

    pub fn trust(&self) -> Trust {
        Trust::new(&self.pinned, &lock(&self.state).key_changes)
    }

    /// Makes a change that holds even if it cannot be saved.
    pub fn note(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        let before = state.clone();
        change(&mut state);
        if *state != before {
            save_if_possible(&self.ledger, &state);
        }
    }

    /// Makes a change only if it can be saved.
    pub fn commit(&self, change: impl FnOnce(&mut State)) -> Result<()> {
        self.commit_with(change, || {})
    }

    /// Nobody sees the new state before `then` has run.
    fn commit_with(&self, change: impl FnOnce(&mut State), then: impl FnOnce()) -> Result<()> {
        let mut state = lock(&self.state);
        let mut next = state.clone();
        change(&mut next);
        self.ledger.save(&next).context(Passing("cannot record the change"))?;
        then();
        *state = next;
        Ok(())
    }

    fn load(&self, selection: &Selection) -> Result<Loaded> {
        Loaded::new(&self.config, selection, Some((&self.engine.get(), self.vision.get())))
    }

    fn run(&self, Loaded { engine, vision }: Loaded) {
        let adapter = engine
            .adapter
            .as_ref()
            .map_or(String::new(), |adapter| format!(" with the adapter {}", adapter.name));
        tracing::info!("now running the model {}{adapter}", engine.base.name);
        self.engine.set(Arc::new(engine));
        self.vision.set(vision);
        lock(&self.serving_since).iter_mut().for_each(|since| *since = Instant::now());
    }

    /// Loads and probes the models with `package` in `slot`. Only going `back` may lead to a suspended adapter.
    fn try_out(&self, slot: Slot, package: Option<Package>, back: bool) -> Result<Loaded> {
        let state = self.state();
        let probed = |loaded: Loaded| {
            probe(&loaded.vision, &loaded.engine.text, &loaded.engine.head, &self.vision.get())
                .map(|()| loaded)
        };
        if slot == Slot::Site {
            let base = self.ledger.base_or_built_in(self.ledger.active(&state, Slot::Base)?);
            if back {
                return probed(self.load(&Selection::new(base, package)?)?);
            }
            let (base, site) = (BaseBundle::new(base)?, package.map(SiteBundle::new).transpose()?);
            site.iter().try_for_each(|site| site.check_fits(&base))?;
            return probed(self.load(&Selection { base, site })?);
        }
        let base = self.ledger.base_or_built_in(package);
        let alone = probed(self.load(&Selection::new(base.clone(), None)?)?)?;
        match Selection::new(base, self.ledger.active(&state, Slot::Site)?)? {
            Selection { site: None, .. } => Ok(alone),
            adapted => Loaded::new(&self.config, &adapted, Some((&alone.engine, alone.vision))),
        }
    }

    /// A change that is made on the device. A return to the previous bundle is a rollback, unless it reverses one.
    pub fn activate(
        &self,
        slot: Slot,
        package: Option<Package>,
        may_leave: impl FnOnce(&Space) -> Result<()>,
    ) -> Result<()> {
        let now = &self.state()[slot];
        let returns = package.as_ref().map(|package| &package.identity) == now.previous.as_ref();
        self.switch(slot, package, now.active.clone().filter(|_| returns && now.undone.is_none()), may_leave)
    }

    /// Checks a bundle whose signature is good, and swaps it in. `may_leave` is asked before a change of encoder,
    /// with the one that would be left. A rollback names the bundle that it `undoes`.
    pub fn switch(
        &self,
        slot: Slot,
        package: Option<Package>,
        undoes: Option<Identity>,
        may_leave: impl FnOnce(&Space) -> Result<()>,
    ) -> Result<()> {
        if slot == Slot::Base {
            let (bundle, running) =
                (BaseBundle::new(self.ledger.base_or_built_in(package.clone()))?, self.vision.get());
            if bundle.space() != running.space {
                may_leave(&running.space)?;
            }
            if bundle.check_installed(&self.config.assets_dir).is_err() {
                assets::install(&self.config, bundle.published(), None, &())
                    .map_err(|error| passing_unless_wrong(error, "cannot fetch its encoder"))?;
            }
        } else if slot == Slot::Captioner {
            // Before the lock, as it waits for idle cores.
            let captioner = Arc::new(CaptionerBundle::load(&self.config, package.clone())?);
            self.captions.check(&captioner)?;
            let _changing = lock(&self.changing);
            return self.swap_in(slot, package, undoes, || self.captioner.set(captioner));
        }
        let _changing = lock(&self.changing);
        let loaded = self.try_out(slot, package.clone(), undoes.is_some())?;
        self.swap_in(slot, package, undoes, || self.run(loaded))
    }

    /// Records `package` as active, and has `run` start it. The caller holds `changing`.
    fn swap_in(
        &self,
        slot: Slot,
        package: Option<Package>,
        undoes: Option<Identity>,
        run: impl FnOnce(),
    ) -> Result<()> {
        let identity = package.as_ref().map(|package| package.identity.clone());
        package
            .iter()
            .try_for_each(|package| self.ledger.store(package))
            .context(Passing("cannot store it"))?;
        let runs = lock(&self.serving_since).is_some().into();
        let change = |state: &mut State| {
            if state[slot].active != identity {
                // A captioner runs only when asked, so it must not end the trial of a bundle that runs all the time.
                if slot != Slot::Captioner {
                    state.trial = identity.is_some().then_some(Trial { slot, runs });
                }
                state[slot].previous = std::mem::replace(&mut state[slot].active, identity);
                state.changed_last = Some(slot);
            }
            (state[slot].checks, state[slot].undone) = (0, undoes);
            state[slot].enter(Phase::Active, None);
        };
        self.commit_with(change, run)?;
        self.ledger.prune(&lock(&self.state));
        Ok(())
    }

    /// The slot to roll back, and its previous bundle.
    pub fn previous(&self, slot: Option<Slot>) -> Result<(Slot, Option<Package>)> {
        let state = self.state();
        let slot = slot.or(state.changed_last).unwrap_or(Slot::Base);
        ensure!(state[slot].active != state[slot].previous, "the {slot} slot has no previous bundle");
        Ok((slot, state[slot].previous.as_ref().map(|bundle| self.ledger.stored(bundle)).transpose()?))
    }

    /// If `engine` has failed on a query, goes back from it, and says whether another model runs now.
    pub fn leave_if_faulty(&self, engine: &Arc<Engine>) -> bool {
        let slot = if engine.adapter.is_some() { Slot::Site } else { Slot::Base };
        engine.fault.get().is_some_and(|fault| self.fall_back(engine, slot, fault))
    }

    fn fall_back(&self, failed: &Arc<Engine>, slot: Slot, cause: &str) -> bool {
        let _changing = lock(&self.changing);
        if !Arc::ptr_eq(failed, &self.engine.get()) {
            return true;
        }
        let load = |state: State| Some((self.load(&self.ledger.selection(&state).ok()?).ok()?, state));
        let Some((loaded, back)) = retreats(&self.state(), &[slot], cause).into_iter().find_map(load) else {
            return false;
        };
        tracing::error!("going back to an earlier {slot} bundle: {cause}");
        self.run(loaded);
        self.note(|state| {
            let (state_of_slot, back_slot) = (&mut state[slot], &back[slot]);
            (state_of_slot.active, state_of_slot.previous) =
                (back_slot.active.clone(), back_slot.previous.clone());
            state_of_slot.undone = None;
            state_of_slot.enter(back_slot.phase, back_slot.error.clone());
            state.trial = back.trial;
        });
        true
    }

    /// Ends a bundle's trial, one way or the other, when it is time.
    pub fn watch_trial(&self) {
        let (engine, Some(Trial { slot, .. })) = (self.engine.get(), lock(&self.state).trial) else { return };
        if slot == Slot::Base && self.vision.get().failures_in_a_row() >= MOST_ENCODER_FAILURES {
            self.fall_back(
                &engine,
                slot,
                &format!("its encoder failed on {MOST_ENCODER_FAILURES} frames in a row"),
            );
            return;
        }
        self.note(|state| {
            state.trial.take_if(|_| lock(&self.serving_since).is_some_and(|since| since.elapsed() >= TRIAL));
        });
    }

    /// Records that this daemon did not die.
    pub fn stop_serving(&self) {
        if lock(&self.serving_since).take().is_some() {
            self.note(|state| {
                state.trial.iter_mut().for_each(|trial| trial.runs = trial.runs.saturating_sub(1))
            });
        }
    }
}

/// A download that broke may work next time, but one that gave the wrong bytes will not.
pub fn passing_unless_wrong(error: anyhow::Error, doing: &'static str) -> anyhow::Error {
    if error.is::<assets::Mismatch>() { error } else { error.context(Passing(doing)) }
}
