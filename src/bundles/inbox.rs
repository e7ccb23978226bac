//! Follows the orders that the broker retains for this device, one at a time.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::fetch::{Origin, Transient, obtain, transient_unless_wrong};
use super::report::Refused;
use super::state::{Attempts, MOST_DEATHS, OrderState};
use super::{Archive, Bundles, CHUNK_BYTES, KeyId, Models, Order, Trust};
use crate::api::Caller;
use crate::audit::{Audit, Kind};
use crate::digest::Digest;
use crate::files;
use crate::inference::{Download, Identity, Package, Slot};
use crate::name::Name;
use crate::sync::lock;

/// The orders of all slots arrive together at a connect, and a change of keys must come first.
const SETTLE: Duration = Duration::from_millis(300);
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(600);

/// Gives one chunk of an archive, by its number.
pub type Chunks = Box<dyn Fn(u64) -> Result<Vec<u8>>>;
/// Opens the archive with this hash in a store.
pub type OpenChunks<'a> = &'a dyn Fn(&Name, &Digest) -> Result<Chunks>;

/// When an order is next looked at.
enum Due {
    /// It has just arrived. No order is followed until this time has passed.
    Settling(Instant),
    Again(Instant),
    /// It is being followed, or has been dealt with.
    Never,
}

struct Offer {
    /// Empty if the order has been withdrawn.
    payload: Arc<[u8]>,
    due: Due,
    /// The wait after its next transient failure.
    backoff: Duration,
}

#[derive(Default)]
pub struct Inbox {
    offers: Mutex<BTreeMap<Slot, Offer>>,
    pub(super) refused: Mutex<BTreeMap<Slot, Refused>>,
}

fn is_transient(error: &anyhow::Error) -> bool {
    let full = |error: &io::Error| matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    error.is::<Transient>() || error.chain().filter_map(|cause| cause.downcast_ref()).any(full)
}

impl Inbox {
    pub fn offer(&self, slot: Slot, payload: &[u8]) {
        let due = Due::Settling(Instant::now() + SETTLE);
        lock(&self.offers).insert(slot, Offer { payload: payload.into(), due, backoff: FIRST_RETRY });
    }

    fn next_due(&self) -> Option<(Slot, Arc<[u8]>)> {
        let now = Instant::now();
        let mut offers = lock(&self.offers);
        if offers.values().any(|offer| matches!(offer.due, Due::Settling(until) if until > now)) {
            return None;
        }
        let is_due = |due: &Due| matches!(due, Due::Settling(at) | Due::Again(at) if *at <= now);
        let (slot, offer) = offers.iter_mut().find(|(_, offer)| is_due(&offer.due))?;
        offer.due = Due::Never;
        Some((*slot, offer.payload.clone()))
    }

    /// Deals with the first order that is due, if any.
    pub(super) fn follow_next(&self, bundles: &Bundles, audit: &Audit, chunks: OpenChunks) {
        let Some((slot, payload)) = self.next_due() else { return };
        let taken = match take(&bundles.models, slot, &payload) {
            Ok(taken) => taken,
            Err(error) => return self.refuse(slot, &payload, format!("{error:#}")),
        };
        lock(&self.refused).remove(&slot);
        let Some((order, key)) = taken else { return };
        let logged = |change: &dyn Fn() -> Result<()>| {
            let signer = Caller::admin(format!("the signer with key {key}"), "mqtt");
            let (bundle, keys) = (order.bundle.as_ref().map(|bundle| &bundle.name), &order.keys);
            let details = json!({
                "slot": slot, "bundle": bundle, "trusts": Vec::from_iter(keys.add.keys()), "revokes": keys.revoke,
            });
            audit.record(&signer, Kind::Change, "model/order", details, change)
        };
        let is_wanted = || lock(&self.offers).get(&slot).is_some_and(|offer| offer.payload == payload);
        match carry_out(bundles, &order, chunks, &is_wanted, &logged) {
            Ok(()) if slot == Slot::Keys => self.reconsider_bundles(),
            Ok(()) => {}
            Err(error) if is_transient(&error) => {
                tracing::warn!("the order for {slot} failed for now: {error:#}");
                let so_far = Attempts { error: Some(format!("{error:#}")), checks: 0 };
                bundles.models.update(|state| state[slot].order_state = OrderState::Retrying(so_far));
                // What has been downloaded stays for the next try.
                return self.retry_later(slot);
            }
            Err(error) => {
                let error = format!("{error:#}");
                tracing::warn!("the order for {slot} failed: {error}");
                bundles.models.update(|state| state[slot].order_state = OrderState::Failed { error });
            }
        }
        let _ = fs::remove_dir_all(bundles.models.ledger.downloads(slot));
    }

    fn refuse(&self, slot: Slot, payload: &[u8], error: String) {
        let refused = Refused { order: Digest::of(payload), error };
        if lock(&self.refused).insert(slot, refused.clone()).as_ref() != Some(&refused) {
            tracing::warn!("refused an order for {slot}: {}", refused.error);
        }
    }

    /// Unless another order has taken its place.
    fn retry_later(&self, slot: Slot) {
        if let Some(offer @ Offer { due: Due::Never, .. }) = lock(&self.offers).get_mut(&slot) {
            offer.due = Due::Again(Instant::now() + offer.backoff);
            offer.backoff = LONGEST_RETRY.min(2 * offer.backoff);
        }
    }

    /// After a change of keys, another order's signer may be trusted now, or no longer.
    fn reconsider_bundles(&self) {
        for (_, offer) in lock(&self.offers).iter_mut().filter(|(slot, _)| **slot != Slot::Keys) {
            offer.due = Due::Again(Instant::now());
        }
    }
}

/// Gives the order and its key if it is to be carried out, and an error if it is refused.
fn take(models: &Models, slot: Slot, payload: &[u8]) -> Result<Option<(Order, KeyId)>> {
    let trust = models.trust();
    let known = &models.state()[slot];
    let unfinished = known.order_state.unfinished();
    if payload.is_empty() {
        if let Some(so_far) = unfinished {
            let so_far = Attempts { error: Some("the order was withdrawn".into()), ..so_far };
            models.update(|state| state[slot].order_state = OrderState::Retrying(so_far));
        }
        return Ok(None);
    }
    let digest = Order::digest(payload);
    let is_known = digest.is_some() && digest == known.order;
    // Even if its key has been revoked since.
    if is_known && unfinished.is_none() {
        return Ok(None);
    }
    let (order, key) = Order::open(payload, &trust, &models.config.device, slot)?;
    if !is_known {
        let given = order.generation;
        let taken = known.generation(&trust);
        ensure!(
            given > taken,
            "it is old or replayed: its generation is {given}, and this device has taken {taken}"
        );
        models.update(|state| {
            state[slot].generations.insert(key.clone(), given);
            state[slot].order = digest;
            state[slot].order_state = OrderState::Downloading(Attempts::default());
        });
    }
    Ok(Some((order, key)))
}

/// Only the change itself is `logged`, as a download may be tried again for days.
type Logged<'a> = &'a dyn Fn(&dyn Fn() -> Result<()>) -> Result<()>;

fn carry_out(
    bundles: &Bundles,
    order: &Order,
    chunks: OpenChunks,
    is_wanted: &dyn Fn() -> bool,
    logged: Logged,
) -> Result<()> {
    let models = &bundles.models;
    let slot = order.slot;
    if slot == Slot::Keys {
        let changes = models.state().key_changes.then(&order.keys)?;
        Trust::new(&models.pinned, &changes).check()?;
        return logged(&|| {
            models.commit(|state| {
                state.key_changes = changes.clone();
                state[slot].order_state = OrderState::Active;
            })
        });
    }
    let so_far = models.state()[slot].order_state.unfinished().unwrap_or_default();
    ensure!(so_far.checks < MOST_DEATHS, "the daemon died {MOST_DEATHS} times while it checked the bundle");
    let checking = Attempts { error: None, checks: so_far.checks + 1 };
    let find = |bundle: &Identity| match (models.ledger.stored(bundle), &order.archive) {
        (Ok(package), _) => Ok(package),
        (Err(_), Some(archive)) => {
            archive.check()?;
            models.update(|state| state[slot].order_state = OrderState::Downloading(so_far));
            let zip = download(&models.ledger.downloads(slot), archive, chunks, is_wanted)?;
            unpack(models, &zip, bundle).with_context(|| format!("cannot use the bundle {}", bundle.name))
        }
        (Err(_), None) => {
            let built_in = models.ledger.built_in(slot).filter(|own| own.identity == *bundle);
            built_in.cloned().with_context(|| {
                format!("this device does not have {}, and the order does not say where it is", bundle.name)
            })
        }
    };
    let package = order.bundle.as_ref().map(find).transpose()?;
    ensure!(is_wanted(), Transient("the order was withdrawn"));
    models.commit(|state| state[slot].order_state = OrderState::Checking(checking))?;
    logged(&|| bundles.switch(slot, package.clone(), order.undoes.clone(), order.force))
}

/// Gives the path of the zip file. A part of it that an earlier try left in `folder` is carried on.
fn download(
    folder: &Path,
    archive: &Archive,
    open: OpenChunks,
    is_wanted: &dyn Fn() -> bool,
) -> Result<PathBuf> {
    let name = format!("{:.16}.zip", archive.sha256);
    let file = Download { name, bytes: archive.bytes, sha256: archive.sha256.clone() };
    for entry in files::entries(folder) {
        if !entry.file_name().to_string_lossy().starts_with(&file.name) {
            files::remove_if_there(&entry.path())?;
        }
    }
    let from_store = |store| {
        let chunks = open(store, &archive.sha256)?;
        let part = |offset: u64| {
            ensure!(is_wanted(), "the order was withdrawn");
            Ok(chunks(offset / CHUNK_BYTES)?.into_iter().skip((offset % CHUNK_BYTES) as usize).collect())
        };
        obtain(&file, folder, &Origin::Parts(&part), &|_, _| ())
    };
    let path = match &archive.store {
        Some(store) => from_store(store),
        None => obtain(&file, folder, &Origin::Url(archive.url.clone().unwrap_or_default()), &|_, _| ()),
    };
    path.map_err(|error| transient_unless_wrong(error, "cannot fetch the bundle"))
}

fn unpack(models: &Models, zip: &Path, bundle: &Identity) -> Result<Package> {
    let package = Package::unzip(&fs::read(zip)?)?;
    ensure!(package.identity.id == bundle.id, "it is not the one that the order names");
    models.trust().verify_bundle(&package)?;
    Ok(package)
}
