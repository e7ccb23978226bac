//! A rollout: the canaries, then ever larger waves, and last the devices that are offline.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::campaign::{Campaign, Summary};
use super::journal::Journal;
use super::roster::Roster;
use crate::bundles::{Archive, CHUNK_BYTES, Order, Phase, Signer};
use crate::config::Config;
use crate::digest::Digest;
use crate::inference::{Package, Slot};
use crate::name::Name;

const GROWTH: usize = 4;
/// How long a device has to notice that its order was withdrawn.
const NOTICE: Duration = Duration::from_secs(2);

pub struct Plan {
    pub bundle: PathBuf,
    pub devices: Vec<Name>,
    pub canary: usize,
    pub wave: usize,
    pub soak: Duration,
    pub timeout: Duration,
    pub url: Option<String>,
    pub force: bool,
    pub dry_run: bool,
    pub resume: bool,
}

struct Rollout<'a> {
    plan: &'a Plan,
    campaign: Campaign<'a>,
    package: Package,
    zip: Vec<u8>,
    sha256: Digest,
    /// The stores that have the chunks.
    stocked: BTreeSet<Name>,
}

impl Rollout<'_> {
    /// An adapter is one site's, so only its devices need be able to read it.
    fn archive(&self, device: &Name) -> Archive {
        let store = if self.package.slot == Slot::Site { device.clone() } else { Name::resembling("all") };
        let url = self.plan.url.clone();
        Archive {
            sha256: self.sha256.clone(),
            bytes: self.zip.len() as u64,
            store: url.is_none().then_some(store),
            url,
        }
    }

    fn give(&mut self, device: &Name) -> Result<()> {
        let (archive, roster, mut order) =
            (self.archive(device), &self.campaign.roster, self.campaign.blank_order());
        if let Some(store) = archive.store.as_ref().filter(|store| self.stocked.insert((*store).clone())) {
            for (number, chunk) in (0..).zip(self.zip.chunks(CHUNK_BYTES as usize)) {
                roster.session.retain(&roster.topics(store).chunk(&archive.sha256, number), chunk)?;
            }
        }
        (order.bundle, order.archive, order.force) =
            (Some(self.package.identity.clone()), Some(archive), self.plan.force);
        self.campaign.give(device, order)
    }

    /// Returns once the wave has soaked, or any device has failed.
    fn run_wave(&mut self, wave: &[Name]) -> Result<()> {
        wave.iter().try_for_each(|device| self.give(device))?;
        let (campaign, began) = (&mut self.campaign, Instant::now());
        let (mut drops_when_done, mut soaking_since) = (BTreeMap::new(), None);
        while campaign.summary.is_ok()
            && soaking_since.is_none_or(|since: Instant| since.elapsed() < self.plan.soak)
        {
            campaign.follow()?;
            for device in wave {
                let Some(known) =
                    campaign.roster.devices.get(device).filter(|_| campaign.summary.done.contains(device))
                else {
                    continue;
                };
                if *drops_when_done.entry(device).or_insert(known.drops) != known.drops || !known.online {
                    campaign.summary.fail(device, "it went offline on the new bundle".into());
                }
            }
            if campaign.unfinished(wave).is_empty() {
                soaking_since.get_or_insert_with(Instant::now);
            } else if began.elapsed() >= self.plan.timeout {
                campaign.give_up_on(wave, self.plan.timeout);
            }
        }
        Ok(())
    }

    /// A device that is checking the bundle already will finish, so it is waited for.
    fn halt(&mut self, wave: &[Name]) -> Result<()> {
        let (campaign, slot, began) = (&mut self.campaign, self.package.slot, Instant::now());
        wave.iter().try_for_each(|device| campaign.withdraw(device))?;
        let goes_on = |campaign: &Campaign, device: &Name| {
            let busy = |phase| matches!(phase, Phase::Downloading | Phase::Checking);
            let roster = &campaign.roster;
            began.elapsed() < NOTICE
                || roster.is_online(device)
                    && roster.state(device).is_some_and(|state| busy(state.progress(slot).phase))
        };
        while began.elapsed() < self.plan.timeout
            && campaign.unfinished(wave).iter().any(|device| goes_on(campaign, device))
        {
            campaign.follow()?;
        }
        campaign.summary.untouched.extend(campaign.unfinished(wave));
        Ok(())
    }
}

fn begin(plan: &Plan, roster: &Roster, package: &Package, signer: &Signer) -> Result<Journal> {
    ensure!(
        package.slot != Slot::Site || !plan.devices.is_empty(),
        "an adapter is for one site: name its --devices"
    );
    let mut devices = roster.chosen(&plan.devices)?;
    // A device that runs the bundle already would prove little as a canary.
    let has_it = |device: &Name| {
        Some(roster.state(device)?.bundles(package.slot)?.active.as_ref()?.identity == package.identity)
    };
    if plan.devices.is_empty() {
        devices.sort_by_key(|device| has_it(device) == Some(true));
    }
    let signature = package.signature.clone().map_or_else(|| signer.sign(&package.manifest), Ok)?;
    Ok(Journal::new(roster.next_generation(package.slot), devices, signature))
}

/// `tell` is given each wave as it starts.
pub fn roll_out(
    config: &Config,
    plan: &Plan,
    signer: &Signer,
    tell: impl Fn(usize, &[Name]),
) -> Result<Summary> {
    let mut package = Package::open(&plan.bundle)?;
    let (bundle, slot) = (package.identity.clone(), package.slot);
    let is_hostable = plan.bundle.is_file() && package.signature.is_some();
    ensure!(
        plan.url.is_none() || is_hostable,
        "with --url, give the signed zip file that is there: see `momentd fleet sign`"
    );
    let roster = Roster::call(&config.mqtt, Some(slot))?;
    let mut journal =
        if plan.resume { Journal::read(config, &bundle)? } else { begin(plan, &roster, &package, signer)? };
    let later = roster.orders.iter().filter(|(device, _)| plan.resume && journal.devices.contains(device));
    let is_later =
        |payload| Order::unverified(payload).is_some_and(|order| order.generation > journal.generation);
    ensure!(
        !later.into_iter().any(|(_, payload)| is_later(payload)),
        "its devices have had later orders since: start afresh, without --resume"
    );

    package.signature = Some(journal.signature.clone());
    let zip = if plan.url.is_some() { std::fs::read(&plan.bundle)? } else { package.zip()? };
    let mut campaign = Campaign::new(roster, signer, slot, journal.generation, &journal.devices);
    campaign.summary.untouched.retain(|device| !journal.done.contains(device));
    campaign.summary.done = journal.done.clone();
    let mut rollout =
        Rollout { plan, campaign, package, sha256: Digest::of(&zip), zip, stocked: BTreeSet::new() };
    rollout.archive(&config.device).check()?;
    let mut left = journal.devices.clone();
    left.retain(|device| !journal.done.contains(device) && !journal.failed.contains(device));

    let mut size = plan.canary;
    loop {
        let roster = &rollout.campaign.roster;
        let wave = Vec::from_iter(left.iter().filter(|device| roster.is_online(device)).take(size).cloned());
        if wave.is_empty() {
            break;
        }
        left.retain(|device| !wave.contains(device));
        size = size.saturating_mul(GROWTH).min(plan.wave);
        rollout.campaign.summary.waves.push(wave.clone());
        tell(rollout.campaign.summary.waves.len(), &wave);
        if plan.dry_run {
            continue;
        }
        journal.save(config, &bundle)?;
        rollout.run_wave(&wave).context("the rollout was interrupted, and --resume carries it on")?;
        let summary = &rollout.campaign.summary;
        if !summary.is_ok() {
            rollout.halt(&wave)?;
            journal.failed.extend(rollout.campaign.summary.failed.iter().cloned());
            journal.done.retain(|device| !journal.failed.contains(device));
            journal.save(config, &bundle)?;
            return rollout.campaign.finish();
        }
        journal.done = summary.done.clone();
        journal.save(config, &bundle)?;
    }
    let tried = !journal.done.is_empty() || !rollout.campaign.summary.waves.is_empty();
    ensure!(tried, "none of the devices is online to try the bundle first");
    if !plan.dry_run {
        left.iter().try_for_each(|device| rollout.give(device))?;
    }
    rollout.campaign.summary.waiting.extend(left);
    rollout.campaign.finish()
}
