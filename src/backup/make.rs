//! Makes a backup. It takes no lock that the daemon waits for.
//!
//! The databases come first. Then comes the cut: the history, and the table that each camera is filling, are copied
//! within moments of each other, so that all footage ends at one time. All the rest of it only grows or expires.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use serde_json::Value;

use super::contents::{self, CLOCK, HISTORY, IMPORTS, PULSE, RINGS, companions, files_under};
use super::copy::{self, Failure};
use super::{
    DATA, FORMAT, MANIFEST, Manifest, Progress, SETTINGS, SUMS, VERSION, check_room, swap, sync_disk,
};
use crate::archive::{Erasure, Segment, held_tables};
use crate::config::Config;
use crate::files;
use crate::state::logfile;

const PRIVATE: u32 = 0o700;
const TRIES: usize = 3;
/// The daemon writes its history four times a second.
const HISTORY_LAG: Duration = Duration::from_secs(1);

/// The backup as it is being written.
struct Draft<'a> {
    data_dir: &'a Path,
    folder: &'a Path,
    sums: BufWriter<File>,
    manifest: Manifest,
    /// With only the held footage, its tables.
    held: Option<BTreeSet<PathBuf>>,
    has_lost_footage: bool,
    expected_bytes: u64,
    progress: Progress<'a>,
}

/// VACUUM INTO reads one transaction, and leaves out whatever has been deleted.
fn snapshot(database: &Path, copy: &Path) -> Result<()> {
    let source = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    source.busy_timeout(Duration::from_secs(60))?;
    source.execute(
        "VACUUM INTO ?",
        [std::path::absolute(copy)?.to_str().context("the path is not valid UTF-8")?],
    )?;
    // The copy does not inherit this, and the daemon sets it only on a new file.
    if source.pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0))? == "wal" {
        Connection::open(copy)?
            .execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;")?;
    }
    Ok(())
}

impl Draft<'_> {
    fn path(&self, name: &Path) -> PathBuf {
        self.folder.join(DATA).join(name)
    }

    fn list(&mut self, copy: &Path, sha256: &str) -> Result<()> {
        self.manifest.files += 1;
        Ok(writeln!(self.sums, "{sha256}  {}", copy.strip_prefix(self.folder)?.display())?)
    }

    fn list_as_it_is(&mut self, copy: &Path) -> Result<()> {
        self.manifest.bytes += fs::metadata(copy)?.len();
        self.list(copy, &files::sha256_of_file(copy)?)
    }

    /// A disk that is failing is a reason to save the rest, not to stop.
    fn fault(&mut self, name: &Path, why: impl std::fmt::Display) {
        self.manifest.faults.push(format!("{}: {why}", name.display()));
    }

    /// `None` if it is not there, or cannot be read.
    fn open(&mut self, name: &Path) -> Option<File> {
        let path = self.data_dir.join(name);
        let is_away = || fs::read_link(&path).is_ok_and(|target| !target.parent().is_some_and(Path::is_dir));
        let error = match File::open(&path) {
            Ok(file) => return Some(file),
            Err(error) => error,
        };
        match error.kind() {
            ErrorKind::NotFound if is_away() => self.fault(name, "it is left out, as its disk is not there"),
            ErrorKind::NotFound => {}
            _ => self.fault(name, format!("it is left out: {error}")),
        }
        None
    }

    /// Gives its hash, unless it cannot be read.
    fn copy(&mut self, name: &Path, source: &File) -> Result<Option<String>> {
        let path = self.path(name);
        let cannot = || format!("cannot write {}", path.display());
        let outcome =
            copy::copy(source, Some(&copy::create(&path, PRIVATE).with_context(cannot)?), &mut |bytes| {
                self.manifest.bytes += bytes;
                (self.progress)(self.manifest.bytes, self.expected_bytes);
            });
        match outcome {
            Ok(sha256) => Ok(Some(sha256)),
            Err(Failure::Write(error)) => Err(error).with_context(cannot),
            Err(Failure::Read(error)) => {
                self.fault(name, format!("it is left out: {error}"));
                Ok(fs::remove_file(&path).map(|()| None)?)
            }
        }
    }

    fn copy_unlisted(&mut self, name: &Path) -> Result<Option<String>> {
        self.open(name).map_or(Ok(None), |source| self.copy(name, &source))
    }

    /// All are opened first, so that none can expire while another is copied.
    fn add(&mut self, names: &[PathBuf]) -> Result<()> {
        for (name, source) in Vec::from_iter(names.iter().filter_map(|name| Some((name, self.open(name)?)))) {
            if let Some(sha256) = self.copy(name, &source)? {
                self.list(&self.path(name), &sha256)?;
            }
        }
        Ok(())
    }

    fn add_database(&mut self, name: &Path) -> Result<()> {
        let (path, source) = (self.path(name), self.data_dir.join(name));
        // The daemon's code knows an emptied file for a damaged one, and SQLite would make it whole.
        if fs::metadata(&source).is_ok_and(|file| file.len() == 0) {
            return self.add(&[name.into()]);
        }
        copy::create(&path, PRIVATE).with_context(|| format!("cannot write {}", path.display()))?;
        let Err(error) = snapshot(&source, &path) else { return self.list_as_it_is(&path) };
        let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
        if !matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) {
            return Err(error.context(format!("cannot copy {}", source.display())));
        }
        // Left out, it would pass for one in which nothing was ever stored.
        self.fault(name, format!("it is damaged, and is copied as it is ({error})"));
        fs::remove_file(&path)?;
        self.add(&[name.into()])
    }

    fn is_wanted(&self, name: &Path) -> bool {
        let is_unheld = |held: &BTreeSet<PathBuf>| !companions(name).is_empty() && !held.contains(name);
        !contents::is_companion(name) && !self.held.as_ref().is_some_and(is_unheld)
    }

    /// The footage under `folder`, without the files that its tables refer to.
    fn footage(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        Ok(files_under(self.data_dir, folder)?.into_iter().filter(|name| self.is_wanted(name)).collect())
    }

    /// Gives the tables, each with whether it has been copied.
    fn cut(&mut self) -> Result<Vec<(PathBuf, bool)>> {
        self.manifest.made_at = Timestamp::now();
        self.copy_unlisted(HISTORY.as_ref())?;
        self.add(&[PULSE.into()])?;
        let (names, mut tables) = (self.footage(RINGS.as_ref())?, Vec::new());
        for (index, name) in names.iter().enumerate() {
            let later = names[index + 1..].iter().take_while(|later| later.parent() == name.parent());
            if companions(name).is_empty() || { later }.any(|later| later.extension() == name.extension()) {
                tables.push((name.clone(), false));
                continue;
            }
            let Some(sha256) = self.copy_unlisted(name)? else { continue };
            // One that has only just been begun would pass for one whose ticks were lost.
            let copy = self.path(name);
            if contents::is_index(name)
                && Segment::open(&copy, 0)?.is_some_and(|segment| segment.span().is_none())
            {
                fs::remove_file(copy)?;
            } else {
                self.list(&copy, &sha256)?;
                tables.push((name.clone(), true));
            }
        }
        Ok(tables)
    }

    fn add_footage(&mut self, table: PathBuf, is_copied: bool) -> Result<()> {
        let companions = companions(&table);
        self.add(&Vec::from_iter((!is_copied).then(|| table.clone()).into_iter().chain(companions)))?;
        self.has_lost_footage |= !self.path(&table).exists();
        Ok(())
    }

    /// Those with no card yet are still being made.
    fn import_cards(&self) -> Result<Vec<PathBuf>> {
        let mut cards = Vec::new();
        for camera in
            contents::names(&self.data_dir.join(IMPORTS))?.iter().map(|name| Path::new(IMPORTS).join(name))
        {
            let folder = self.data_dir.join(&camera);
            let names = if folder.is_dir() { contents::names(&folder)? } else { Vec::new() };
            cards.extend(names.iter().filter(|name| name.ends_with(".json")).map(|name| camera.join(name)));
        }
        Ok(cards)
    }

    /// Footage that has expired since the cut would otherwise be reported as damaged.
    fn finish_history(&mut self) -> Result<()> {
        let copy = self.path(HISTORY.as_ref());
        if !copy.exists() {
            return Ok(());
        }
        std::thread::sleep(if self.has_lost_footage { HISTORY_LAG } else { Duration::ZERO });
        let expiries = |path: &Path| -> Result<Vec<String>> {
            let entries = logfile::read::<Value>(path, 1)?;
            Ok(entries.iter().filter(|entry| entry.get("expired").is_some()).map(logfile::line).collect())
        };
        let known = BTreeSet::from_iter(expiries(&copy)?);
        let new = expiries(&self.data_dir.join(HISTORY))?.into_iter().filter(|line| !known.contains(line));
        File::options().append(true).open(&copy)?.write_all(String::from_iter(new).as_bytes())?;
        self.list(&copy, &files::sha256_of_file(&copy)?)
    }

    fn add_own(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        copy::create(&self.folder.join(name), PRIVATE)?.write_all(bytes)?;
        self.list(&self.folder.join(name), &files::sha256(bytes))
    }

    fn fill(mut self, config: &Config, settings: Option<&Path>) -> Result<Manifest> {
        let mut state = Vec::new();
        for name in contents::backed_up(config, settings)? {
            if ![RINGS, IMPORTS, HISTORY, PULSE, CLOCK].contains(&name.as_str()) {
                state.extend(files_under(self.data_dir, name.as_ref())?);
            }
        }
        if !self.manifest.has_footage {
            self.held = Some(held_tables(self.data_dir).context("it is not known which footage is held")?);
        }
        let footage = [self.footage(RINGS.as_ref())?, self.footage(IMPORTS.as_ref())?].concat();
        let all =
            footage.iter().flat_map(|table| companions(table)).chain(footage.iter().chain(&state).cloned());
        self.expected_bytes =
            all.flat_map(|name| fs::metadata(self.data_dir.join(name))).map(|file| file.len()).sum();
        check_room(self.folder, self.expected_bytes)?;

        // A database comes before the files that it names.
        let (databases, others): (Vec<_>, Vec<_>) =
            state.into_iter().partition(|name| contents::is_database(name));
        databases.iter().try_for_each(|name| self.add_database(name))?;
        let (cards, tables) = (self.import_cards()?, self.cut()?);
        others.into_iter().try_for_each(|name| self.add(&[name]))?;
        tables.into_iter().try_for_each(|(table, is_copied)| self.add_footage(table, is_copied))?;
        for card in cards {
            self.add_footage(card.clone(), false)?;
            self.footage(&card.with_extension(""))?
                .into_iter()
                .try_for_each(|name| self.add_footage(name, false))?;
        }
        self.finish_history()?;
        // Last, as a correction of the clock applies to the footage before it too.
        self.add(&[CLOCK.into()])?;

        if let Some(settings) = settings {
            self.add_own(
                SETTINGS,
                &fs::read(settings).with_context(|| format!("cannot read {}", settings.display()))?,
            )?;
        }
        self.add_own(MANIFEST, &serde_json::to_vec_pretty(&self.manifest)?)?;
        self.sums.flush()?;
        sync_disk(self.folder).map(|()| self.manifest)
    }
}

/// Writes the folder `out`, which gets its name only once it is complete. `settings` is their file.
pub fn make(
    config: &Config,
    settings: Option<&Path>,
    out: &Path,
    has_footage: bool,
    progress: Progress,
) -> Result<Manifest> {
    let data_dir = &config.data_dir;
    ensure!(
        contents::names(data_dir)?.iter().any(|name| contents::is_state(name)),
        "nothing is stored in {}",
        data_dir.display()
    );
    ensure!(!out.exists() && !out.is_symlink(), "{} exists already: give a new name", out.display());
    let name = out.file_name().ok_or_else(|| anyhow!("{} is no name for a new folder", out.display()))?;
    let parent = out.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let _no_restore = swap::watch_for_restores(data_dir)?;
    for _ in 0..TRIES {
        let erasures = Erasure::list(data_dir).ok();
        let mut builder = tempfile::Builder::new();
        let prefix = format!("{}.partial-", name.display());
        let folder = builder
            .prefix(&prefix)
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(PRIVATE))
            .tempdir_in(parent);
        let folder = folder.with_context(|| format!("cannot write to {}", parent.display()))?;
        let manifest = Manifest {
            format: FORMAT,
            version: VERSION.into(),
            device: config.device.clone(),
            made_at: Timestamp::now(),
            has_footage,
            files: 0,
            bytes: 0,
            faults: Vec::new(),
        };
        let sums = BufWriter::new(copy::create(&folder.path().join(SUMS), PRIVATE)?);
        let (held, has_lost_footage, expected_bytes) = (None, false, 0);
        let draft = Draft {
            data_dir,
            folder: folder.path(),
            sums,
            manifest,
            held,
            has_lost_footage,
            expected_bytes,
            progress,
        };
        let manifest = draft.fill(config, settings)?;
        // Otherwise it may have some of what was erased, and the ticks of pictures that are gone.
        if Erasure::list(data_dir).ok() == erasures {
            fs::rename(folder.path(), out).with_context(|| format!("cannot make {}", out.display()))?;
            drop(folder.keep());
            return sync_disk(out).map(|()| manifest);
        }
        tracing::warn!("footage was erased meanwhile, so the backup starts again");
    }
    bail!("footage was erased during each of {TRIES} tries")
}
