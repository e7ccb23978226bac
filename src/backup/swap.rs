//! Moves a staged copy into place.
//!
//! The data folder may be a mount point, or the only place that the daemon may write, so all happens inside it. A
//! daemon that sees a restore waiting stops, starts again in the same process, and waits for the staging folder's lock.
//! Once the plan is written the restore counts as done, and after a crash whoever comes next completes it.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::contents::{self, REPLACED};
use super::{DATA, sync_disk};
use crate::files::{self, FolderLock};

const STAGING: &str = ".restore";
const WAITING: &str = "waiting";
const PLAN: &str = "plan.json";
/// Imports and backups share it, and a restore has it alone.
const LOCK: &str = "restore.lock";
/// A daemon that is loading its models answers only afterwards.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
struct Plan {
    /// The folder for what is replaced.
    aside: String,
    replaced: Vec<String>,
}

/// With the pictures and video that its links lead to.
fn remove_tree(path: &Path) -> std::io::Result<()> {
    if path.is_dir() && !path.is_symlink() {
        files::entries(path).try_for_each(|entry| remove_tree(&entry.path()))?;
        return fs::remove_dir(path);
    }
    let linked = fs::read_link(path).ok().filter(|_| contents::is_companion(path));
    linked.iter().map(PathBuf::as_path).chain([path]).try_for_each(files::remove_if_there)
}

/// It can be cut short and run again. The caller must have claimed the data folder.
fn carry_out(data_dir: &Path) -> Result<()> {
    let (staging, rename) = (data_dir.join(STAGING), |from: &Path, to: &Path, name: &str| {
        fs::rename(from.join(name), to.join(name))
            .with_context(|| format!("cannot move {}", from.join(name).display()))
    });
    let Plan { aside, replaced } = serde_json::from_slice(&fs::read(staging.join(PLAN))?)?;
    let (aside, staged) = (data_dir.join(aside), staging.join(DATA));
    let is_in = |folder: &Path, name: &str| fs::symlink_metadata(folder.join(name)).is_ok();
    for name in replaced.iter().filter(|name| is_in(data_dir, name) && !is_in(&aside, name)) {
        files::create_dir(&aside)?;
        rename(data_dir, &aside, name)?;
    }
    sync_disk(data_dir)?;
    staged_names(&staged)?.iter().try_for_each(|name| rename(&staged, data_dir, name))?;
    sync_disk(data_dir)?;
    Ok(fs::remove_file(staging.join(PLAN))?)
}

/// A database that was not closed cleanly needs its write-ahead log.
fn staged_names(staged: &Path) -> Result<Vec<String>> {
    let is_wanted = |name: &String| !contents::is_transient(name) || contents::is_state(name);
    Ok(contents::names(staged)?.into_iter().filter(is_wanted).collect())
}

/// Completes a restore that had been decided, or else deletes what it had staged. The caller must have claimed that.
fn tidy(data_dir: &Path) -> Result<()> {
    let staging = data_dir.join(STAGING);
    if staging.join(PLAN).exists() {
        tracing::warn!("a restore was interrupted, and is completed now");
        let _claim = files::claim(data_dir, false)?;
        carry_out(data_dir)?;
    }
    let left = files::entries(&staging).map(|entry| entry.path()).filter(|path| !path.ends_with("lock"));
    { left }
        .try_for_each(|path| remove_tree(&path))
        .with_context(|| format!("cannot empty {}", staging.display()))
}

/// Whether a restore waits for the daemon to step aside.
pub fn is_waiting(data_dir: &Path) -> bool {
    data_dir.join(STAGING).join(WAITING).exists()
}

/// For a daemon that starts. It says whether the data folder may have changed.
pub fn wait_for_restore(data_dir: &Path) -> Result<bool> {
    let (staging, is_waiting) = (data_dir.join(STAGING), is_waiting(data_dir));
    if is_waiting {
        tracing::info!("waiting for a restore");
        let _claim = files::claim(&staging, true)?;
        tidy(data_dir)?;
    } else if staging.join(DATA).exists()
        // One that is still copying is left to it.
        && let Ok(_claim) = files::claim(&staging, false)
    {
        tidy(data_dir)?;
    }
    Ok(is_waiting)
}

fn open_lock(data_dir: &Path) -> Result<File> {
    let path = data_dir.join(LOCK);
    File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(&path)
        .with_context(|| format!("cannot write {}", path.display()))
}

fn share(lock: File) -> Result<File> {
    if lock.try_lock_shared().is_err() {
        tracing::warn!("waiting for a restore");
        lock.lock_shared()?;
    }
    Ok(lock)
}

/// For a command that writes to the data folder beside the daemon, until the lock is dropped.
pub fn keep_restores_out(data_dir: &Path) -> Result<File> {
    let lock = share(open_lock(data_dir)?)?;
    wait_for_restore(data_dir).map(|_| lock)
}

/// As [`keep_restores_out`], for a user who may only read the folder, or whose files the daemon could not use.
pub(super) fn watch_for_restores(data_dir: &Path) -> Result<Option<File>> {
    let lock = File::open(data_dir.join(LOCK)).ok().map(share).transpose()?;
    ensure!(
        !data_dir.join(STAGING).join(PLAN).exists(),
        "a restore was interrupted: start the daemon, to complete it"
    );
    Ok(lock)
}

/// Deletes what restores have kept aside, and gives its folders.
pub fn discard_replaced(data_dir: &Path) -> Result<Vec<PathBuf>> {
    files::own_dir(data_dir)?;
    let _lock = keep_restores_out(data_dir)?;
    let names = contents::names(data_dir)?
        .into_iter()
        .filter(|name| name.starts_with(REPLACED) && contents::is_transient(name));
    let remove = |path: PathBuf| {
        remove_tree(&path).with_context(|| format!("cannot delete {}", path.display())).map(|()| path)
    };
    names.map(|name| remove(data_dir.join(name))).collect()
}

/// One restore. Unless it is swapped in, what it has staged goes when it is dropped, and the daemon carries on.
pub(super) struct Staging<'a> {
    data_dir: &'a Path,
    _claim: FolderLock,
    _alone: File,
}

impl<'a> Staging<'a> {
    pub fn begin(data_dir: &'a Path) -> Result<Self> {
        let alone = open_lock(data_dir)?;
        match alone.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("an import, a backup or another restore is running: stop it first")
            }
            taken => taken?,
        }
        let claim = files::claim(&data_dir.join(STAGING), true)?;
        tidy(data_dir).map(|()| Self { data_dir, _claim: claim, _alone: alone })
    }

    pub fn data(&self) -> PathBuf {
        self.data_dir.join(STAGING).join(DATA)
    }

    /// Says too whether a daemon had to step aside.
    pub fn take_data_folder(&self) -> Result<(FolderLock, bool)> {
        // Before the daemon stops, as this may take long.
        sync_disk(self.data_dir)?;
        // A daemon is known by its lock, which it lets go of as soon as it sees this.
        let at_once = files::claim(self.data_dir, false).ok();
        files::write_whole(&self.data_dir.join(STAGING).join(WAITING), b"")?;
        if let Some(claim) = at_once {
            return Ok((claim, false));
        }
        let began = Instant::now();
        loop {
            match files::claim(self.data_dir, false) {
                Ok(claim) => return Ok((claim, true)),
                Err(error) if began.elapsed() > PATIENCE => {
                    return Err(error.context("stop the daemon, and try again"));
                }
                Err(_) => std::thread::sleep(Duration::from_millis(50)),
            }
        }
    }

    /// Gives the folder with what has been replaced.
    pub fn swap(self, claim: FolderLock) -> Result<Option<PathBuf>> {
        let (data_dir, staged) = (self.data_dir, staged_names(&self.data())?);
        let mut replaced = contents::names(data_dir)?;
        replaced.retain(|name| contents::is_state(name) || staged.contains(name));
        let aside = format!("{REPLACED}{}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ"));
        let kept = (!replaced.is_empty()).then(|| data_dir.join(&aside));
        sync_disk(data_dir)?;
        files::write_whole(
            &data_dir.join(STAGING).join(PLAN),
            &serde_json::to_vec(&Plan { aside, replaced })?,
        )?;
        let outcome =
            carry_out(data_dir).context("the restore is half done: put that right, and start the daemon");
        // The daemon goes for it as soon as the staging folder is free.
        drop(claim);
        outcome.map(|()| kept)
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        if !self.data_dir.join(STAGING).join(PLAN).exists() {
            tidy(self.data_dir).unwrap_or_else(|error| tracing::warn!("{error:#}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_swap_that_is_cut_short_after_any_step_is_completed_by_the_next_start() {
        let steps = [
            ("a.sqlite", true),
            ("a.sqlite-wal", true),
            ("rings", true),
            ("a.sqlite", false),
            ("rings", false),
        ];
        for done in 0..=steps.len() {
            let folder = tempfile::tempdir().unwrap();
            let (data, staging) = (folder.path(), folder.path().join(STAGING));
            let (aside, staged) = (data.join("replaced-1Z"), staging.join(DATA));
            [&aside, &staged].iter().for_each(|folder| files::create_dir(folder).unwrap());
            for (name, is_old) in steps {
                fs::write(if is_old { data } else { &staged }.join(name), is_old.to_string()).unwrap();
            }
            let replaced = steps[..3].iter().map(|(name, _)| name.to_string()).collect();
            fs::write(
                staging.join(PLAN),
                serde_json::to_vec(&Plan { aside: "replaced-1Z".into(), replaced }).unwrap(),
            )
            .unwrap();
            fs::write(staging.join(WAITING), "").unwrap();
            for (name, is_old) in &steps[..done] {
                let (from, to) = if *is_old { (data, &*aside) } else { (&*staged, data) };
                fs::rename(from.join(name), to.join(name)).unwrap();
            }

            assert!(wait_for_restore(data).unwrap() && !wait_for_restore(data).unwrap());
            for (name, is_old) in steps {
                assert_eq!(
                    fs::read_to_string(if is_old { &aside } else { data }.join(name)).unwrap(),
                    is_old.to_string()
                );
            }
            assert!(!data.join("a.sqlite-wal").exists() && !staged.exists());
        }
    }
}
