//! Checks a backup, and restores it. Nothing changes until all of it has been copied, verified and opened.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::copy::{self, Failure};
use super::swap::Staging;
use super::{DATA, MANIFEST, Manifest, Progress, SUMS, carry, check_room, contents, sync_disk};
use crate::config::Config;
use crate::files;
use crate::name::excerpt;

/// The daemon's umask takes the group's rights away too, unless someone has chosen them.
const MODE: u32 = 0o750;

pub struct Backup<'a> {
    folder: &'a Path,
    pub manifest: Manifest,
}

pub struct Restored {
    /// Where what the device had before is kept, if it had anything.
    pub replaced: Option<PathBuf>,
    /// A daemon ran, and is starting again.
    pub has_restarted: bool,
    /// What differs from the backup, in sentences.
    pub notes: Vec<String>,
}

/// One line of `SHA256SUMS`.
struct Listed {
    sha256: String,
    path: PathBuf,
}

impl Listed {
    fn parse(line: &str) -> Result<Self> {
        let (sha256, path) = line.split_at_checked(64).unwrap_or_default();
        let path = Path::new(path.strip_prefix("  ").unwrap_or_default());
        let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        let top = path.strip_prefix(DATA).ok().map(|path| path.iter().next().and_then(|name| name.to_str()));
        let is_restorable = top.is_none_or(|name| name.is_some_and(|name| !contents::is_transient(name)));
        ensure!(
            is_inside && is_restorable && path.file_name().is_some(),
            "{SUMS} has the line {:?}",
            excerpt(line)
        );
        Ok(Self { sha256: sha256.into(), path: path.into() })
    }

    /// Its path in the data folder, if it belongs there.
    fn name(&self) -> Option<&Path> {
        self.path.strip_prefix(DATA).ok()
    }
}

impl<'a> Backup<'a> {
    pub fn open(folder: &'a Path) -> Result<Self> {
        let manifest = Manifest::read(folder);
        Ok(Self {
            folder,
            manifest: manifest.with_context(|| format!("cannot use {} as a backup", folder.display()))?,
        })
    }

    fn damaged(&self) -> String {
        format!("the backup {} is damaged", self.folder.display())
    }

    fn listing(&self) -> Result<impl Iterator<Item = Result<Listed>>> {
        let sums = File::open(self.folder.join(SUMS)).with_context(|| format!("cannot read {SUMS}"))?;
        let lines = BufReader::new(sums).lines().filter(|line| !line.as_ref().is_ok_and(String::is_empty));
        Ok(lines.map(|line| Listed::parse(&line?)))
    }

    /// Sees that every file is there, and gives the bytes of those that stay in the data folder and of the bulky ones.
    fn sizes(&self) -> Result<[u64; 2]> {
        let (mut sizes, mut count, mut has_manifest) = ([0; 2], 0, false);
        for listed in self.listing()? {
            let listed = listed?;
            let file = fs::symlink_metadata(self.folder.join(&listed.path));
            let file = file.with_context(|| format!("cannot read {}", listed.path.display()))?;
            ensure!(file.is_file(), "{} is not a file", listed.path.display());
            sizes[usize::from(listed.name().is_some_and(contents::is_bulky))] += file.len();
            has_manifest |= listed.path == Path::new(MANIFEST);
            count += 1;
        }
        ensure!(has_manifest && count == self.manifest.files + 1, "{SUMS} does not list all of its files");
        Ok(sizes)
    }

    /// Checks every file's hash, while it copies those for which `target` gives a place.
    fn read(
        &self,
        total: u64,
        target: impl Fn(&Path) -> Result<Option<File>>,
        progress: Progress,
    ) -> Result<()> {
        let mut done = 0;
        for listed in self.listing()? {
            let listed = listed?;
            let shown = listed.path.display();
            let target =
                listed.name().map_or(Ok(None), &target).with_context(|| format!("cannot copy {shown}"))?;
            let source = File::open(self.folder.join(&listed.path)).map_err(Failure::Read);
            let sha256 = source.and_then(|source| {
                copy::copy(&source, target.as_ref(), &mut |bytes| {
                    done += bytes;
                    progress(done, total);
                })
            });
            let sha256 = sha256.with_context(|| format!("cannot copy {shown}"))?;
            ensure!(sha256 == listed.sha256, "{}: {shown} does not have its SHA-256", self.damaged());
        }
        Ok(())
    }

    pub fn check(&self, progress: Progress) -> Result<()> {
        self.read(self.sizes().with_context(|| self.damaged())?.iter().sum(), |_| Ok(None), progress)
    }

    /// Pictures and video go to this machine's `pictures_dir`, wherever they lay before.
    fn stage(&self, config: &Config, staged: &Path, progress: Progress) -> Result<()> {
        let [own, bulky] = self.sizes().with_context(|| self.damaged())?;
        let device = |folder: &Path| crate::archive::Disk::of(folder).map(|disk| disk.device);
        if let Some(folder) = &config.pictures_dir {
            ensure!(folder.is_dir(), "pictures_dir, {}, is not there", folder.display());
            check_room(folder, bulky)?;
        }
        let is_apart =
            config.pictures_dir.as_deref().is_some_and(|folder| device(folder) != device(&config.data_dir));
        check_room(&config.data_dir, own + if is_apart { 0 } else { bulky })?;
        let salt = fastrand::u32(..);
        let target = |name: &Path| {
            let path = staged.join(name);
            let Some(folder) = config.pictures_dir.as_ref().filter(|_| contents::is_bulky(name)) else {
                let is_key = name.extension().is_some_and(|extension| extension == "key");
                files::create_dir(staged)?;
                return Ok(Some(copy::create(&path, if is_key { 0o700 } else { MODE })?));
            };
            let [ring, file] =
                [name.iter().nth(1), name.file_name()].map(|part| part.unwrap_or_default().display());
            let linked = std::path::absolute(folder.join(format!("{ring}.{salt:08x}.{file}")))?;
            // The link first, so that no file is ever left that nothing would delete.
            files::create_dir(path.parent().unwrap_or(staged))?;
            symlink(&linked, path)?;
            Ok(Some(copy::create(&linked, MODE)?))
        };
        self.read(own + bulky, target, progress)?;
        config.pictures_dir.iter().try_for_each(|folder| sync_disk(folder))
    }

    /// What the device has is replaced only with `force`, and is then kept aside. Footage that has been erased since
    /// the backup is erased from it too, unless it is to come back `with_erased`.
    pub fn restore(
        &self,
        config: &Config,
        force: bool,
        with_erased: bool,
        progress: Progress,
    ) -> Result<Restored> {
        let data_dir = &config.data_dir;
        files::private::close_new_files();
        files::own_dir(data_dir)?;
        let staging = Staging::begin(data_dir)?;
        let check_empty = || {
            ensure!(
                force || !contents::names(data_dir)?.iter().any(|name| contents::is_state(name)),
                "{} has data of its own: give --force to replace that, and keep it aside",
                data_dir.display()
            );
            Ok(())
        };
        check_empty()?;
        let mut staged = config.clone();
        staged.data_dir = staging.data();
        self.stage(config, &staged.data_dir, progress)?;
        carry::check_opens(&staged, &self.manifest.faults)
            .with_context(|| format!("cannot use the backup {}", self.folder.display()))?;

        let (claim, has_restarted) = staging.take_data_folder()?;
        check_empty()?;
        let notes = carry::carry_over(config, &staged, &self.manifest, with_erased)?;
        Ok(Restored { replaced: staging.swap(claim)?, has_restarted, notes })
    }
}
