//! Follows the orders that the broker holds for this device, one at a time.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::assets::{self, Origin};
use super::device::Bundles;
use super::models::{MOST_DEATHS, Passing, passing_unless_wrong};
use super::{Archive, CHUNK_BYTES, Order, Phase, Refused, Trust};
use crate::digest::Digest;
use crate::files;
use crate::inference::{Download, Identity, Package, Slot, Space};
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

struct Offer {
    /// Empty if the order has been withdrawn.
    payload: Arc<[u8]>,
    /// `None` once it has been dealt with.
    due: Option<Instant>,
    retry: Duration,
}

#[derive(Default)]
pub struct Orders {
    offers: Mutex<BTreeMap<Slot, Offer>>,
    pub refused: Mutex<BTreeMap<Slot, Refused>>,
}

fn may_pass(error: &anyhow::Error) -> bool {
    let full = |error: &io::Error| matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    error.is::<Passing>() || error.chain().filter_map(|cause| cause.downcast_ref()).any(full)
}

impl Orders {
    pub fn offer(&self, slot: Slot, payload: &[u8]) {
        let offer = Offer { payload: payload.into(), due: Some(Instant::now() + SETTLE), retry: FIRST_RETRY };
        lock(&self.offers).insert(slot, offer);
    }

    /// Deals with the first order that is due, if any.
    pub fn follow_next(&self, device: &Bundles, chunks: OpenChunks) {
        let now = Instant::now();
        let next = {
            let mut offers = lock(&self.offers);
            let settled = offers
                .values()
                .all(|offer| offer.retry > FIRST_RETRY || offer.due.is_none_or(|due| due <= now));
            let due = |(slot, offer): (&Slot, &mut Offer)| {
                offer.due.take_if(|due| *due <= now).map(|_| (*slot, offer.payload.clone()))
            };
            offers.iter_mut().filter(|_| settled).find_map(due)
        };
        let Some((slot, payload)) = next else { return };
        let wanted = || lock(&self.offers).get(&slot).is_some_and(|offer| offer.payload == payload);
        let taken = take(device, slot, &payload);
        match &taken {
            Ok(_) => drop(lock(&self.refused).remove(&slot)),
            Err(error) => {
                let refused = Refused { order: Digest::of(&payload), error: format!("{error:#}") };
                if lock(&self.refused).insert(slot, refused.clone()) != Some(refused) {
                    tracing::warn!("refused an order for {slot}: {error:#}");
                }
            }
        }
        let Ok(Some(order)) = taken else { return };
        let outcome = carry_out(device, &order, chunks, &wanted);
        let again = outcome.as_ref().is_err_and(may_pass);
        if let Err(error) = &outcome {
            tracing::warn!("the order for {slot} failed{}: {error:#}", if again { " for now" } else { "" });
            device.models.note(|state| {
                state[slot].checks = 0;
                state[slot]
                    .enter(if again { Phase::Retrying } else { Phase::Failed }, Some(format!("{error:#}")));
            });
        }
        if !again {
            let _ = fs::remove_dir_all(device.models.ledger.downloads(slot));
        }
        for (other, offer) in lock(&self.offers).iter_mut() {
            if *other == slot && again && offer.due.is_none() {
                (offer.due, offer.retry) =
                    (Some(Instant::now() + offer.retry), (2 * offer.retry).min(LONGEST_RETRY));
            } else if slot == Slot::Keys && *other != slot && outcome.is_ok() {
                // Its signer may be trusted now, or no longer.
                offer.due = Some(now);
            }
        }
    }
}

/// Gives the order if it is to be carried out, and an error if it is refused.
fn take(device: &Bundles, slot: Slot, payload: &[u8]) -> Result<Option<Order>> {
    let (models, trust) = (&device.models, device.models.trust());
    let known = &models.state()[slot];
    if payload.is_empty() {
        if !known.phase.is_final() {
            models.note(|state| state[slot].enter(Phase::Retrying, Some("the order was withdrawn".into())));
        }
        return Ok(None);
    }
    // Even if its key has been revoked since.
    if known.phase.is_final() && known.order.is_some() && known.order == Order::digest(payload) {
        return Ok(None);
    }
    let (order, key) = Order::open(payload, &trust, &models.config.device, slot)?;
    if known.order != Order::digest(payload) {
        let (given, taken) = (order.generation, known.generation(&trust));
        ensure!(
            given > taken,
            "it is old or replayed: its generation is {given}, and this device has taken {taken}"
        );
        models.note(|state| {
            state[slot].generations.insert(key, given);
            (state[slot].order, state[slot].checks) = (Order::digest(payload), 0);
            state[slot].enter(Phase::Downloading, None);
        });
    }
    Ok(Some(order))
}

fn carry_out(device: &Bundles, order: &Order, chunks: OpenChunks, wanted: &dyn Fn() -> bool) -> Result<()> {
    let (models, slot) = (&device.models, order.slot);
    if slot == Slot::Keys {
        let changes = models.state().key_changes.then(&order.keys)?;
        Trust::new(&models.pinned, &changes).check()?;
        return models.commit(|state| {
            state.key_changes = changes;
            state[slot].enter(Phase::Active, None);
        });
    }
    ensure!(
        models.state()[slot].checks < MOST_DEATHS,
        "the daemon died {MOST_DEATHS} times while it checked the bundle"
    );
    let package = match (&order.bundle, &order.archive) {
        (None, _) => None,
        (Some(bundle), archive) => match (models.ledger.stored(bundle), archive) {
            (Ok(package), _) => Some(package),
            (_, Some(archive)) => Some(fetch(device, slot, bundle, archive, chunks, wanted)?),
            _ => match models.ledger.built_in(slot).filter(|own| own.identity == *bundle) {
                None => {
                    bail!("this device does not have {}, and the order does not say where it is", bundle.name)
                }
                own => own.cloned(),
            },
        },
    };
    ensure!(wanted(), Passing("the order was withdrawn"));
    models.commit(|state| {
        state[slot].checks += 1;
        state[slot].enter(Phase::Checking, None);
    })?;
    let may_leave =
        |space: &Space| if order.force { Ok(()) } else { device.reindexer.check_can_leave(space) };
    models.switch(slot, package, order.undoes.clone(), may_leave).with_context(|| match &order.bundle {
        Some(bundle) => format!("cannot use the bundle {}", bundle.name),
        None => "cannot use the built-in model".into(),
    })
}

fn fetch(
    device: &Bundles,
    slot: Slot,
    bundle: &Identity,
    archive: &Archive,
    open: OpenChunks,
    wanted: &dyn Fn() -> bool,
) -> Result<Package> {
    archive.check()?;
    device.models.note(|state| state[slot].phase = Phase::Downloading);
    let file = Download {
        name: format!("{:.16}.zip", archive.sha256),
        bytes: archive.bytes,
        sha256: archive.sha256.clone(),
    };
    let folder = device.models.ledger.downloads(slot);
    for earlier in
        files::entries(&folder).filter(|entry| !entry.file_name().to_string_lossy().starts_with(&file.name))
    {
        files::remove_if_there(&earlier.path())?;
    }
    let download = || match &archive.store {
        None => assets::obtain(&file, &folder, &Origin::Url(archive.url.clone().unwrap_or_default()), &()),
        Some(store) => {
            let chunks = open(store, &archive.sha256)?;
            let part = |offset: u64| {
                ensure!(wanted(), "the order was withdrawn");
                Ok(chunks(offset / CHUNK_BYTES)?.into_iter().skip((offset % CHUNK_BYTES) as usize).collect())
            };
            assets::obtain(&file, &folder, &Origin::Parts(&part), &())
        }
    };
    let path = download().map_err(|error| passing_unless_wrong(error, "cannot fetch the bundle"))?;
    let check = || {
        let package = Package::unzip(&fs::read(path)?)?;
        ensure!(package.identity.id == bundle.id, "it is not the one that the order names");
        device.models.trust().verify_bundle(&package).map(|()| package)
    };
    check().with_context(|| format!("cannot use the bundle {}", bundle.name))
}
