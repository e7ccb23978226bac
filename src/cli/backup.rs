//! `momentd backup` and `momentd restore`

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytesize::ByteSize;
use serde_json::{Value, json};

use super::{TROUBLE, print, progress};
use crate::api::Caller;
use crate::audit::{Audit, Kind};
use crate::backup::{self, Backup, Manifest, Progress, Restored};
use crate::config::Config;
use crate::transport::control;

/// A daemon may build an engine for its GPU as it starts, which is not waited for.
const RESTART: Duration = Duration::from_secs(120);
const MOST_FAULTS: usize = 10;

#[derive(clap::Args)]
pub struct Options {
    /// The folder to make
    #[arg(value_name = "DIR")]
    out: PathBuf,
    /// Leave out all footage but what is held
    #[arg(long)]
    no_footage: bool,
}

#[derive(clap::Args)]
pub struct Restore {
    /// A folder that `momentd backup` made
    #[arg(value_name = "DIR", required_unless_present = "discard_replaced")]
    backup: Option<PathBuf>,
    /// Replace what the device has stored, and keep that in a folder beside it
    #[arg(long)]
    force: bool,
    /// Also bring back the footage that has been erased since the backup
    #[arg(long)]
    with_erased: bool,
    /// Only check every file's hash
    #[arg(long, conflicts_with_all = ["force", "with_erased"])]
    check: bool,
    /// Restore nothing, but delete what earlier restores have replaced
    #[arg(long, conflicts_with_all = ["backup", "force", "with_erased", "check"])]
    discard_replaced: bool,
}

fn under_a_bar<T>(doing: &'static str, work: impl FnOnce(Progress) -> T) -> T {
    let bar = progress::bar("{bytes}/{total_bytes}").with_message(doing);
    work(&|done, total| {
        bar.set_length(total.max(done));
        bar.set_position(done);
    })
}

fn described(manifest: &Manifest, config: &Config) -> String {
    let footage =
        if manifest.has_footage { "with its footage" } else { "with only the footage that was held" };
    let when = print::local(manifest.made_at, &config.time_zone, "%F %T %Z");
    format!("{} as of {when}, {footage} ({})", manifest.device, ByteSize(manifest.bytes))
}

fn faults(manifest: &Manifest) -> impl Iterator<Item = String> {
    let more = manifest.faults.len().saturating_sub(MOST_FAULTS);
    let named =
        manifest.faults.iter().take(MOST_FAULTS).map(|fault| format!("Not whole in the backup: {fault}."));
    named.chain((more > 0).then(|| format!("backup.json lists {more} more.")))
}

fn document(status: &str, folder: &Path, manifest: &Manifest) -> Value {
    json!({ "status": status, "folder": folder.to_string_lossy(), "backup": manifest })
}

/// `settings` is their file.
pub fn make(config: &Config, settings: Option<&Path>, options: Options, json: bool) -> Result<ExitCode> {
    let Options { out, no_footage } = options;
    let manifest = under_a_bar("Backing up", |bar| backup::make(config, settings, &out, !no_footage, bar))?;
    // Afterwards, or the backup would have its own entry as unfinished. Its user may be one who can only read.
    let details =
        json!({ "folder": std::path::absolute(&out)?.to_string_lossy(), "has_footage": !no_footage });
    Audit::for_command(config)
        .and_then(|audit| audit.record(&Caller::command(), Kind::Footage, "backup", details, || Ok(())))
        .unwrap_or_else(|_| tracing::warn!("the backup is made, but cannot be noted in the audit log"));
    let is_whole = manifest.faults.is_empty();
    let said = format!("{} has {}.", out.display(), described(&manifest, config));
    let document = document(if is_whole { "ok" } else { "error" }, &out, &manifest);
    print::either(json, &document, [said].into_iter().chain(faults(&manifest)));
    Ok(if is_whole { ExitCode::SUCCESS } else { TROUBLE.into() })
}

fn wait_for_daemon(config: &Config) -> bool {
    let began = Instant::now();
    while began.elapsed() < RESTART {
        if matches!(control::status(config), Ok(Some(_))) {
            return true;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    false
}

fn discard(config: &Config, json: bool) -> Result<ExitCode> {
    let work = || backup::discard_replaced(&config.data_dir);
    let folders = Audit::for_command(config)?.record(
        &Caller::command(),
        Kind::Footage,
        "restore/discard",
        json!({}),
        work,
    )?;
    let folders = Vec::from_iter(folders.iter().map(|path| path.display().to_string()));
    let lines = folders.iter().map(|folder| format!("Deleted {folder}."));
    print::either(
        json,
        &json!({ "status": "ok", "deleted": folders }),
        super::remote::or_else(lines, "Nothing is kept aside."),
    );
    Ok(ExitCode::SUCCESS)
}

pub fn restore(config: &Config, settings: Option<&Path>, options: Restore, json: bool) -> Result<ExitCode> {
    let Some(folder) = &options.backup else { return discard(config, json) };
    let backup = Backup::open(folder)?;
    let manifest = &backup.manifest;
    let mut document = document("ok", folder, manifest);
    if options.check {
        under_a_bar("Checking", |bar| backup.check(bar))?;
        let said = format!("{} is intact. It has {}.", folder.display(), described(manifest, config));
        print::either(json, &document, [said].into_iter().chain(faults(manifest)));
        return Ok(ExitCode::SUCCESS);
    }
    let Restored { replaced, has_restarted, mut notes } =
        under_a_bar("Restoring", |bar| backup.restore(config, options.force, options.with_erased, bar))?;

    notes.extend(faults(manifest));
    if !manifest.has_footage {
        notes.push("Answers list the footage that was left out as gaps.".into());
    }
    let copy = folder.join(backup::SETTINGS);
    if fs::read(&copy).is_ok_and(|then| settings.and_then(|file| fs::read(file).ok()) != Some(then)) {
        notes.push(format!(
            "The settings are unchanged, and differ from the backup's, which are in {}.",
            copy.display()
        ));
    }
    notes.push(match &replaced {
        Some(aside) => format!(
            "What the device had is in {}, where it neither expires nor can be erased. Delete it with `momentd restore \
             --discard-replaced`.",
            aside.display()
        ),
        None => "This device knows of no erasures or revoked keys since the backup: repeat any that were made.".into(),
    });
    let is_back = has_restarted.then(|| wait_for_daemon(config));
    notes.extend(is_back.map(|is_back| match is_back {
        true => "The daemon has restarted.".into(),
        false => "The daemon is not back yet: see its log.".into(),
    }));
    document["replaced"] = json!(replaced.as_deref().map(Path::to_string_lossy));
    document["daemon_restarted"] = json!(is_back == Some(true));
    document["notes"] = json!(notes);
    print::either(
        json,
        &document,
        [format!("Restored {}.", described(manifest, config))].into_iter().chain(notes),
    );
    Ok(if is_back == Some(false) { TROUBLE.into() } else { ExitCode::SUCCESS })
}
