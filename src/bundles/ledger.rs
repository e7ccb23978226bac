//! What a device has installed and which orders it has taken: one small file, beside the bundles that it names.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::ops::{Index, IndexMut};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::keys::{KeyChanges, KeyId, Trust};
use super::report::{self, Installed, KeysReport, Phase, Progress, Refused, Report, SlotReport};
use crate::config::Config;
use crate::digest::Digest;
use crate::files;
use crate::inference::{BaseBundle, Identity, Package, Selection, Slot};

const FORMAT: u32 = 1;
const STATE: &str = "state.json";

/// A bundle of `None` is the built-in one, or no adapter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlotState {
    pub active: Option<Identity>,
    pub previous: Option<Identity>,
    /// If the last change was a rollback, the bundle that it took back.
    pub undone: Option<Identity>,
    /// The highest taken from each key, so that a revoked key's cannot block the others.
    pub generations: BTreeMap<KeyId, u64>,
    /// The latest order taken.
    pub order: Option<Digest>,
    pub phase: Phase,
    pub error: Option<String>,
    /// How many checks of that order's bundle have begun and not ended.
    pub checks: u32,
}

impl Default for SlotState {
    fn default() -> Self {
        let generations = BTreeMap::new();
        Self {
            active: None,
            previous: None,
            undone: None,
            generations,
            order: None,
            phase: Phase::Active,
            error: None,
            checks: 0,
        }
    }
}

impl SlotState {
    /// An order must have a generation above this.
    pub fn generation(&self, trust: &Trust) -> u64 {
        self.generations.iter().filter(|(key, _)| trust.has(key)).map(|(_, taken)| *taken).max().unwrap_or(0)
    }

    pub fn enter(&mut self, phase: Phase, error: Option<String>) {
        (self.phase, self.error) = (phase, error);
    }
}

/// A bundle's first minutes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub slot: Slot,
    /// How many daemons have run it and not stopped cleanly, counting one that runs now.
    pub runs: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    base: SlotState,
    site: SlotState,
    captioner: SlotState,
    keys: SlotState,
    pub key_changes: KeyChanges,
    pub changed_last: Option<Slot>,
    pub trial: Option<Trial>,
    /// The built-in base of the release that last ran. A copy is kept, as an upgrade replaces it.
    pub built_in: Option<Identity>,
}

impl Index<Slot> for State {
    type Output = SlotState;

    fn index(&self, slot: Slot) -> &SlotState {
        [&self.keys, &self.base, &self.site, &self.captioner][slot as usize]
    }
}

impl IndexMut<Slot> for State {
    fn index_mut(&mut self, slot: Slot) -> &mut SlotState {
        match slot {
            Slot::Keys => &mut self.keys,
            Slot::Base => &mut self.base,
            Slot::Site => &mut self.site,
            Slot::Captioner => &mut self.captioner,
        }
    }
}

impl State {
    /// Goes back one bundle, and forgets the one that failed.
    pub fn retreat(&mut self, slot: Slot, cause: &str) {
        let state = &mut self[slot];
        state.undone = None;
        if let Some(failed) = std::mem::replace(&mut state.active, state.previous.take()) {
            state.enter(Phase::RolledBack, Some(format!("{} was taken out of use: {cause}", failed.name)));
        }
        self.trial = self.trial.filter(|trial| trial.slot != slot);
    }

    /// `adapted` says whether an adapter is in use.
    pub fn report(
        &self,
        ledger: &Ledger,
        trust: &Trust,
        adapted: bool,
        refused: &BTreeMap<Slot, Refused>,
        reindexing: usize,
    ) -> Report {
        let progress = |slot: Slot| Progress {
            generation: self[slot].generation(trust),
            phase: self[slot].phase,
            error: self[slot].error.clone(),
            refused: refused.get(&slot).cloned(),
        };
        let bundles = |slot: Slot| {
            let SlotState { active, previous, undone, .. } = &self[slot];
            let installed = |bundle: &Option<Identity>| {
                let identity = bundle.clone().or_else(|| Some(ledger.built_in(slot)?.identity.clone()))?;
                Some(Installed { identity, built_in: bundle.is_none() })
            };
            let previous = installed(previous).filter(|_| active != previous);
            SlotReport {
                active: installed(active),
                previous,
                undone: undone.clone(),
                progress: progress(slot),
            }
        };
        let mut site = bundles(Slot::Site);
        if site.active.is_some() && !adapted && site.progress.phase == Phase::Active {
            site.progress.phase = Phase::Suspended;
            site.progress.error = Some("the adapter was trained for another base".into());
        }
        // A key may have revoked itself, and its signer still waits to see that order taken.
        let generation = self.keys.generations.values().copied().max().unwrap_or(0);
        let keys =
            KeysReport { progress: Progress { generation, ..progress(Slot::Keys) }, trusted: trust.list() };
        Report {
            format: report::FORMAT,
            base: bundles(Slot::Base),
            site,
            captioner: bundles(Slot::Captioner),
            keys,
            reindexing,
        }
    }
}

#[derive(Clone)]
pub struct Ledger {
    folder: PathBuf,
    /// What runs until another is installed: the one in the binary, unless the settings name one.
    pub built_in_base: Package,
    built_in_captioner: Package,
}

impl Ledger {
    pub fn open(config: &Config) -> Result<Self> {
        let built_in_base = match &config.inference.base_bundle {
            Some(path) => {
                Package::open(path).and_then(BaseBundle::new).context("inference.base_bundle")?.package
            }
            None => Package::built_in(),
        };
        Ok(Self {
            folder: config.data_dir.join("models"),
            built_in_base,
            built_in_captioner: Package::built_in_captioner(),
        })
    }

    /// What `slot` has until another bundle is installed.
    pub fn built_in(&self, slot: Slot) -> Option<&Package> {
        [&self.built_in_base, &self.built_in_captioner].into_iter().find(|package| package.slot == slot)
    }

    /// `package`, or for `None` the built-in base.
    pub fn base_or_built_in(&self, package: Option<Package>) -> Package {
        package.unwrap_or_else(|| self.built_in_base.clone())
    }

    pub fn read(&self) -> Result<State> {
        let path = self.folder.join(STATE);
        match fs::read(&path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Ok(State::default())
            }
            bytes => (bytes.map_err(Into::into).and_then(|bytes| files::parse_format(&bytes, FORMAT)))
                .with_context(|| format!("cannot read {}", path.display())),
        }
    }

    /// The caller must have claimed the data folder, as for all that changes it.
    pub fn save(&self, state: &State) -> Result<()> {
        let mut json = serde_json::to_value(state)?;
        json["format"] = FORMAT.into();
        files::create_dir(&self.folder)?;
        files::write_whole(&self.folder.join(STATE), &serde_json::to_vec_pretty(&json)?)
    }

    fn path(&self, bundle: &Identity) -> PathBuf {
        self.folder.join(format!("{}.zip", bundle.id))
    }

    /// Where a slot's bundle lies while it arrives.
    pub fn downloads(&self, slot: Slot) -> PathBuf {
        self.folder.join(format!("{slot}.incoming"))
    }

    pub fn store(&self, package: &Package) -> Result<()> {
        if self.stored(&package.identity).is_ok() {
            return Ok(());
        }
        files::create_dir(&self.folder)?;
        files::write_whole(&self.path(&package.identity), &package.zip()?)
    }

    pub fn stored(&self, bundle: &Identity) -> Result<Package> {
        let package = Package::open(&self.path(bundle))?;
        ensure!(package.identity.id == bundle.id, "{} holds another bundle", self.path(bundle).display());
        Ok(package)
    }

    pub fn active(&self, state: &State, slot: Slot) -> Result<Option<Package>> {
        state[slot].active.as_ref().map(|bundle| self.stored(bundle)).transpose()
    }

    pub fn selection(&self, state: &State) -> Result<Selection> {
        Selection::new(
            self.base_or_built_in(self.active(state, Slot::Base)?),
            self.active(state, Slot::Site)?,
        )
    }

    /// The state as a command sees it, whose user may not be the daemon's.
    fn visible(&self) -> Result<State> {
        let hidden = fs::metadata(self.folder.join(STATE))
            .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
        if hidden {
            tracing::warn!("this user may not read {}, so the built-in model is used", self.folder.display());
        }
        if hidden { Ok(State::default()) } else { self.read() }
    }

    /// The installed captioner bundle; `None` for the built-in one.
    pub fn captioner(&self) -> Result<Option<Package>> {
        self.active(&self.visible()?, Slot::Captioner)
    }

    /// The installed models, or with `bundle` in its slot.
    pub fn installed(&self, bundle: Option<&Path>) -> Result<Selection> {
        let installed = self.selection(&self.visible()?)?;
        match bundle {
            Some(path) => installed.with(path),
            None => Ok(installed),
        }
    }

    /// Deletes the bundles that `state` does not name, and what a crash has left half written.
    pub fn prune(&self, state: &State) {
        let named =
            Slot::ALL.into_iter().flat_map(|slot| [&state[slot].active, &state[slot].previous]).flatten();
        let kept: Vec<PathBuf> = named
            .chain(&state.built_in)
            .map(|bundle| self.path(bundle))
            .chain([self.folder.join(STATE)])
            .collect();
        for path in files::entries(&self.folder).map(|entry| entry.path()) {
            if path.is_file()
                && !kept.contains(&path)
                && let Err(error) = fs::remove_file(&path)
            {
                tracing::warn!("cannot delete {}: {error}", path.display());
            }
        }
    }
}
