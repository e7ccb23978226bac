//! Room on the disks: how much is free, and a reserve for the small writes that a full disk must not stop.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{FallocateFlags, fallocate, statvfs};

use super::video::{DATA, TABLE};
use crate::files;
use crate::sync::lock;

const MOST_HEADROOM: u64 = 128_000_000;
const RESERVE: std::ops::RangeInclusive<u64> = 192 << 10..=4 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Disk {
    pub device: u64,
    pub free: u64,
    /// What footage leaves free, for everything else on the machine.
    pub headroom: u64,
}

impl Disk {
    pub fn of(folder: &Path) -> Option<Self> {
        let (disk, device) = (statvfs(folder).ok()?, fs::metadata(folder).ok()?.dev());
        let size = disk.f_blocks.saturating_mul(disk.f_frsize);
        // Some network file systems report no size at all.
        let free = if size == 0 { u64::MAX } else { disk.f_bavail.saturating_mul(disk.f_frsize) };
        Some(Self { device, free, headroom: (size / 16).min(MOST_HEADROOM) })
    }

    /// How much must go for it to have its headroom.
    pub fn lack(&self) -> u64 {
        self.headroom.saturating_sub(self.free)
    }
}

/// The disk space that the files under `folder` take, with those that its links lead to.
pub fn used(folder: &Path) -> u64 {
    used_by(folder, &|_| true)
}

/// As [`used`], without the video that would make way.
pub fn used_apart_from_video(folder: &Path) -> u64 {
    used_by(folder, &|file| file.extension().is_none_or(|kind| kind != DATA && kind != TABLE))
}

fn used_by(folder: &Path, counts: &dyn Fn(&Path) -> bool) -> u64 {
    let size = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => used_by(&entry.path(), counts),
        _ if !counts(&entry.path()) => 0,
        _ => fs::metadata(entry.path()).map_or(0, |file| file.blocks() * 512),
    };
    files::entries(folder).map(size).sum()
}

/// A file that only takes up room.
pub struct Reserve {
    folder: PathBuf,
    bytes: u64,
    borrowers: Mutex<usize>,
}

impl Reserve {
    pub fn new(data_dir: &Path, budget: u64) -> Self {
        let headroom = Disk::of(data_dir).map_or(0, |disk| disk.headroom);
        let bytes = (budget / 16).min(headroom / 2).clamp(*RESERVE.start(), *RESERVE.end());
        Self { folder: data_dir.into(), bytes, borrowers: Mutex::new(0) }
    }

    fn free(&self) -> u64 {
        Disk::of(&self.folder).map_or(0, |disk| disk.free)
    }

    fn take(&self, bytes: u64) {
        let file = File::options().write(true).create(true).truncate(false).open(self.folder.join("reserve"));
        // Without it a full disk is only worse, so a failure here stops nothing.
        drop(file.map(|file| fallocate(&file, FallocateFlags::empty(), 0, bytes)));
    }

    /// Makes it whole, if there is room to spare.
    pub fn replenish(&self) {
        let (borrowers, file) = (lock(&self.borrowers), fs::metadata(self.folder.join("reserve")));
        if *borrowers == 0 && file.map_or(0, |file| file.len()) < self.bytes && self.free() > 2 * self.bytes {
            self.take(self.bytes);
        }
    }

    /// Runs `work` with the reserve's room to write in, and then takes back half of what is left.
    pub fn lend<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut borrowers = lock(&self.borrowers);
        *borrowers += 1;
        if self.free() < self.bytes {
            drop(files::remove_if_there(&self.folder.join("reserve")));
        }
        drop(borrowers);
        let outcome = work();
        let mut borrowers = lock(&self.borrowers);
        *borrowers -= 1;
        if *borrowers == 0 {
            self.take(self.bytes.min(self.free() / 2));
        }
        outcome
    }
}
