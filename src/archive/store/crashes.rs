//! A real writer process, killed at random points. What it leaves is opened as it is, as a power cut could have left
//! it, and with bits flipped.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use super::tests::{LIVE, expected, read, space, write_with};
use super::*;
use crate::files::entries;
use crate::time::{SECOND, Span, TICK};

const LIMITS: SegmentLimits = SegmentLimits { length: 12 * SECOND, bytes: 1 << 20 };
/// The writer expires all but its last three segments, so this many ticks are always kept.
const KEPT: usize = 48;
const FIVE_SECONDS: usize = 10;
const SECTOR: usize = 512;

fn story() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    std::iter::once('e').chain((1..120).map(|_| random.choice(['e', 'e', 'h', 'u']).unwrap())).collect()
}

/// Adds a byte to `done` for each tick that it has written.
fn record(folder: &Path) {
    let (mut done, ring) =
        (File::create(folder.join("done")).unwrap(), Ring::open(&folder.join("ring")).unwrap());
    let mut writer = Writer::new(ring.clone(), "gate", space(), LIMITS);
    for (tick, letter) in (0..).zip(story().chars()) {
        writer = write_with(writer, &LIVE, tick, &letter.to_string());
        done.write_all(b".").unwrap();
        if let [oldest, _, _, _] = &ring.segments()[..] {
            ring.remove(oldest.sequence).unwrap();
        }
    }
}

/// Each name and sector that was not synced has reached the disk with the chance `luck`.
fn cut_power(folder: &Path, into: &Path, luck: f64, random: &mut fastrand::Rng) {
    let [now, names] = ["ring", "synced/names"].map(|name| folder.join(name));
    fs::create_dir(into).unwrap();
    for entry in entries(&now).chain(entries(&names)) {
        let is_settled = now.join(entry.file_name()).exists() && names.join(entry.file_name()).exists();
        let written = fs::read(entry.path()).unwrap();
        let inode = entry.metadata().unwrap().ino();
        let mut bytes = fs::read(folder.join(format!("synced/{inode}"))).unwrap_or_default();
        if random.f64() < luck {
            bytes.resize(written.len(), 0);
        }
        for (old, new) in bytes.chunks_mut(SECTOR).zip(written.chunks(SECTOR)).filter(|_| random.f64() < luck)
        {
            old.iter_mut().zip(new).for_each(|(old, new)| *old = *new);
        }
        if is_settled || (random.f64() < luck) == entry.path().starts_with(&now) {
            fs::write(into.join(entry.file_name()), bytes).unwrap();
        }
    }
}

/// Checks that the ring gives nothing wrong and takes more footage, and gives the ticks that are whole.
fn reopen(folder: &Path) -> Vec<usize> {
    let (ring, truth) = (Ring::open(folder).unwrap(), expected(&story()));
    let found = read(&ring);
    assert!(found.iter().all(|tick| tick.1.is_none() || truth.contains(tick)), "{found:?}");
    let pictures =
        Vec::from_iter(ring.segments().iter().flat_map(|segment| segment.pictures_in(Span::ALWAYS)));
    let is_whole = |&(tick, frame): &(i64, Option<i8>)| {
        let shown =
            pictures.iter().find(|(span, _)| (span.start.nanos()..span.end.nanos()).contains(&(tick * TICK)));
        let picture = shown.and_then(|(_, picture)| picture.read());
        assert!(picture.is_none() || picture == frame.map(|frame| vec![frame as u8; 5000]), "tick {tick}");
        truth[tick as usize].1 == frame && picture.is_some() == frame.is_some()
    };
    let whole = found.into_iter().filter(is_whole).map(|(tick, _)| tick as usize).collect();
    write_with(Writer::new(ring.clone(), "gate", space(), LIMITS), &LIVE, 125, "e");
    assert_eq!(read(&Ring::open(folder).unwrap()).last(), Some(&(125, Some(125))));
    whole
}

#[test]
fn kill_9_loses_nothing_a_power_cut_at_most_5_s_and_neither_gives_a_wrong_frame() {
    if let Some(synced) = std::env::var_os("SYNCED") {
        return record(Path::new(&synced).parent().unwrap());
    }
    let (scratch, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(2));
    let (shim, source) = (
        scratch.path().join("crashes.so"),
        concat!(env!("CARGO_MANIFEST_DIR"), "/src/archive/store/crashes.c"),
    );
    assert!(
        Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&shim).status().unwrap().success()
    );
    let mut most_lost = 0;
    for step in random.choose_multiple(1..280, 200) {
        let folder = tempfile::tempdir_in(&scratch).unwrap();
        let path = |name: &str| folder.path().join(name);
        fs::create_dir_all(path("synced/names")).unwrap();
        let mut writer = Command::new(std::env::current_exe().unwrap());
        writer
            .arg("store::crashes")
            .env("LD_PRELOAD", &shim)
            .env("SYNCED", path("synced"))
            .env("CRASH_AT", step.to_string());
        assert_eq!(writer.output().unwrap().status.signal(), Some(libc::SIGKILL), "step {step}");
        let done = fs::read(path("done")).unwrap().len();
        let lost = |whole: Vec<usize>| {
            (done.saturating_sub(KEPT)..done)
                .find(|tick| !whole.contains(tick))
                .map_or(0, |first| done - first)
        };

        for (name, luck) in [("none", 0.0), ("some", 0.5), ("flipped", 1.0)] {
            cut_power(folder.path(), &path(name), luck, &mut random);
        }
        assert_eq!(lost(reopen(&path("ring"))), 0, "step {step}");
        most_lost = most_lost.max(lost(reopen(&path("none")))).max(lost(reopen(&path("some"))));
        assert!(most_lost <= FIVE_SECONDS, "step {step} lost {most_lost} ticks");
        for file in entries(&path("flipped")).map(|entry| entry.path()) {
            let mut bytes = fs::read(&file).unwrap();
            for _ in 0..bytes.len().min(8) {
                let at = random.usize(..bytes.len());
                bytes[at] ^= 1 << random.u8(..8);
            }
            fs::write(file, bytes).unwrap();
        }
        reopen(&path("flipped"));
    }
    assert!(most_lost > 0, "the power cuts discarded nothing");
}
