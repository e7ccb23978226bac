//! `momentd fleet rollout`: the canaries, then ever larger waves, and last the devices that are offline.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::OrderOptions;
use super::campaign::{Campaign, Stage, Summary};
use super::journal::Journal;
use super::roster::Roster;
use crate::bundles::{Archive, CHUNK_BYTES, Order, Phase, Signer};
use crate::cli::print;
use crate::cli::times::span;
use crate::config::Config;
use crate::digest::Digest;
use crate::inference::{Package, Slot};
use crate::name::Name;

const GROWTH: usize = 4;
/// How long a device has to notice that its order was withdrawn.
const NOTICE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Plan {
    /// The bundle's folder or zip file
    bundle: PathBuf,
    #[command(flatten)]
    orders: OrderOptions,
    /// How many online devices go first
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    canary: u16,
    /// The most devices in a wave
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..))]
    wave: u16,
    /// How long a wave must stay online on the bundle
    #[arg(long, value_name = "SPAN", default_value = "60s", value_parser = span)]
    soak: Duration,
    /// An https:// address that serves this signed zip file [default: send it over MQTT]
    #[arg(long)]
    url: Option<String>,
    /// Allow a new encoder to leave behind footage and samples that have no pictures
    #[arg(long)]
    force: bool,
    /// Print the waves, and publish nothing
    #[arg(long)]
    dry_run: bool,
    /// Carry on this bundle's last rollout from this machine
    #[arg(long, conflicts_with = "devices")]
    resume: bool,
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
        Archive {
            sha256: self.sha256.clone(),
            bytes: self.zip.len() as u64,
            store: self.plan.url.is_none().then_some(store),
            url: self.plan.url.clone(),
        }
    }

    fn give(&mut self, device: &Name) -> Result<()> {
        let archive = self.archive(device);
        if let Some(store) = &archive.store
            && self.stocked.insert(store.clone())
        {
            let roster = &self.campaign.roster;
            for (number, chunk) in (0..).zip(self.zip.chunks(CHUNK_BYTES as usize)) {
                roster.session.retain(&roster.topics(store).chunk(&archive.sha256, number), chunk)?;
            }
        }
        let order = Order {
            bundle: Some(self.package.identity.clone()),
            archive: Some(archive),
            force: self.plan.force,
            ..self.campaign.blank_order()
        };
        self.campaign.give(device, order)
    }

    /// Returns once the wave has soaked, or any device has failed.
    fn run_wave(&mut self, wave: &[Name]) -> Result<()> {
        wave.iter().try_for_each(|device| self.give(device))?;
        let campaign = &mut self.campaign;
        let began = Instant::now();
        let mut drops_when_done = BTreeMap::new();
        let mut soaking_since: Option<Instant> = None;
        while !campaign.has_failed() && soaking_since.is_none_or(|since| since.elapsed() < self.plan.soak) {
            campaign.follow()?;
            for name in wave {
                if campaign.is_done(name)
                    && let Some(device) = campaign.roster.devices.get(name)
                    && (*drops_when_done.entry(name).or_insert(device.drops) != device.drops
                        || !device.online)
                {
                    campaign.mark(name, Stage::Failed("it went offline on the new bundle".into()));
                }
            }
            if campaign.unfinished(wave).is_empty() {
                soaking_since.get_or_insert_with(Instant::now);
            } else if began.elapsed() >= self.plan.orders.timeout {
                campaign.give_up_on(wave, self.plan.orders.timeout);
            }
        }
        Ok(())
    }

    /// A device that is checking the bundle already will finish, so it is waited for.
    fn halt(&mut self, wave: &[Name]) -> Result<()> {
        let campaign = &mut self.campaign;
        let began = Instant::now();
        wave.iter().try_for_each(|device| campaign.withdraw(device))?;
        let goes_on = |roster: &Roster, device: &Name| {
            let phase = roster.state(device).map(|state| state.progress(self.package.slot).phase);
            let is_busy = matches!(phase, Some(Phase::Downloading | Phase::Checking));
            began.elapsed() < NOTICE || roster.is_online(device) && is_busy
        };
        while began.elapsed() < self.plan.orders.timeout
            && campaign.unfinished(wave).iter().any(|device| goes_on(&campaign.roster, device))
        {
            campaign.follow()?;
        }
        for device in campaign.unfinished(wave) {
            campaign.mark(&device, Stage::Untouched);
        }
        Ok(())
    }

    fn run(mut self, mut journal: Journal, json: bool) -> Result<Summary> {
        let mut left = journal.devices.clone();
        left.retain(|device| !journal.done.contains(device) && !journal.failed.contains(device));
        let mut size = usize::from(self.plan.canary);
        loop {
            let online = left.iter().filter(|device| self.campaign.roster.is_online(device));
            let wave: Vec<Name> = online.take(size).cloned().collect();
            if wave.is_empty() {
                break;
            }
            left.retain(|device| !wave.contains(device));
            size = (size * GROWTH).min(self.plan.wave.into());
            self.campaign.waves.push(wave.clone());
            if !json {
                print::line(&format!("Wave {}: {}", self.campaign.waves.len(), print::names(&wave)));
            }
            if self.plan.dry_run {
                continue;
            }
            journal.save()?;
            self.run_wave(&wave).context("the rollout was interrupted, and --resume carries it on")?;
            if self.campaign.has_failed() {
                self.halt(&wave)?;
                journal.failed.extend(self.campaign.summary().failed);
                journal.done.retain(|device| !journal.failed.contains(device));
                journal.save()?;
                return Ok(self.campaign.finish());
            }
            journal.done = self.campaign.summary().done;
            journal.save()?;
        }
        let was_tried = !journal.done.is_empty() || !self.campaign.waves.is_empty();
        ensure!(was_tried, "none of the devices is online to try the bundle first");
        if !self.plan.dry_run {
            left.iter().try_for_each(|device| self.give(device))?;
        }
        let mut summary = self.campaign.finish();
        summary.waiting.extend(left);
        Ok(summary)
    }
}

fn begin(
    path: PathBuf,
    named: &[Name],
    roster: &Roster,
    package: &Package,
    signer: &Signer,
) -> Result<Journal> {
    ensure!(
        package.slot != Slot::Site || !named.is_empty(),
        "an adapter is for one site: name its --devices"
    );
    let mut devices = roster.chosen(named)?;
    if named.is_empty() {
        // A device that runs the bundle already would prove little as a canary.
        let active =
            |device: &Name| Some(&roster.state(device)?.bundles(package.slot)?.active.as_ref()?.identity);
        devices.sort_by_key(|device| active(device) == Some(&package.identity));
    }
    let signature = package.signature.clone().map_or_else(|| signer.sign(&package.manifest), Ok)?;
    Ok(Journal::new(path, roster.next_generation(package.slot), devices, signature))
}

fn resume(path: PathBuf, roster: &Roster, package: &Package) -> Result<Journal> {
    let journal = Journal::read(path, &package.identity.name)?;
    let mut orders =
        journal.devices.iter().filter_map(|device| Order::unverified(roster.orders.get(device)?));
    ensure!(
        orders.all(|order| order.generation <= journal.generation),
        "its devices have had later orders since: start afresh, without --resume"
    );
    Ok(journal)
}

pub fn run(config: &Config, plan: &Plan, json: bool) -> Result<ExitCode> {
    let signer = plan.orders.secret.open()?;
    let mut package = Package::open(&plan.bundle)?;
    let is_hostable = plan.bundle.is_file() && package.signature.is_some();
    ensure!(
        plan.url.is_none() || is_hostable,
        "with --url, give the signed zip file that is there: see `momentd fleet sign`"
    );
    let roster = Roster::call(&config.mqtt, Some(package.slot))?;
    let path = config.cache_dir.join(format!("rollouts/{}.json", package.identity.id));
    let journal = match plan.resume {
        true => resume(path, &roster, &package)?,
        false => begin(path, &plan.orders.devices, &roster, &package, &signer)?,
    };

    package.signature = Some(journal.signature.clone());
    let zip = if plan.url.is_some() { std::fs::read(&plan.bundle)? } else { package.zip()? };
    let mut campaign = Campaign::new(roster, &signer, package.slot, journal.generation);
    for device in &journal.devices {
        campaign.mark(device, if journal.done.contains(device) { Stage::Done } else { Stage::Untouched });
    }
    let rollout =
        Rollout { plan, campaign, package, sha256: Digest::of(&zip), zip, stocked: BTreeSet::new() };
    rollout.archive(&config.device).check()?;
    let summary = rollout.run(journal, json)?;
    if plan.dry_run && !json {
        summary.waiting.iter().for_each(|device| print::line(&format!("Offline, so last: {device}")));
        print::line("Nothing was published.");
        return Ok(ExitCode::SUCCESS);
    }
    Ok(summary.print(json))
}
