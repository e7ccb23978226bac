use std::fs;

use proptest::prelude::*;

use super::*;
use crate::archive::store::Ring;
use crate::testing::packet;
use crate::time::{Nanos, SECOND, Time};

const BOOT: Timebase = Timebase::Boot { boot: 1, file_start_ns: None };
const FRAME: Nanos = SECOND / 10;

/// No other frame has these bytes.
fn data(frame: i64) -> Vec<u8> {
    format!("<frame {frame}>").into_bytes()
}

fn writer(ring: &Arc<Ring>) -> VideoWriter {
    VideoWriter::new(ring.clone(), BOOT, ChunkLimits { length: 3 * SECOND, ..ChunkLimits::LARGEST })
}

/// Every tenth is a key frame.
fn write(writer: &mut VideoWriter, frames: std::ops::Range<i64>) {
    for frame in frames {
        let kind = if frame % 10 == 0 { Kind::Key } else { Kind::Delta };
        writer.append(&packet(frame * FRAME, kind, &data(frame))).unwrap();
    }
}

/// The numbers of the frames that a restart finds whole.
fn stored(folder: &Path) -> Vec<i64> {
    let mut frames = Vec::new();
    for chunk in Ring::open(folder).unwrap().video.chunks() {
        let bytes = fs::read(chunk.data()).unwrap();
        for record in chunk.records().into_iter().flatten() {
            let frame = record.time.nanos() / FRAME;
            assert!((chunk.span.start..chunk.span.end).contains(&record.time));
            assert_eq!(bytes[record.offset as usize..][..record.bytes as usize], data(frame));
            frames.push(frame);
        }
    }
    frames
}

fn is_on_disk(folder: &Path, frame: i64) -> bool {
    let wanted = data(frame);
    let has = |bytes: Vec<u8>| bytes.windows(wanted.len()).any(|window| window == wanted);
    files::entries(&folder.join("video")).any(|file| has(fs::read(file.path()).unwrap()))
}

#[test]
fn a_crash_keeps_what_was_flushed_and_leaves_nothing_that_could_not_be_erased() {
    let folder = tempfile::tempdir().unwrap();
    let ring = Ring::open(folder.path()).unwrap();
    let mut crashed = writer(&ring);
    write(&mut crashed, 5..45);
    ring.video.settle();
    write(&mut crashed, 45..48);
    assert!(is_on_disk(folder.path(), 47));
    assert_eq!(stored(folder.path()), Vec::from_iter(10..45));
    assert!(!is_on_disk(folder.path(), 47));
}

#[test]
fn erased_sound_costs_none_of_the_frames_that_it_lay_among() {
    let folder = tempfile::tempdir().unwrap();
    let ring = Ring::open(folder.path()).unwrap();
    let mut writer = writer(&ring);
    write(&mut writer, 0..12);
    writer.append(&packet(9 * FRAME, Kind::Sound, &data(900))).unwrap();
    write(&mut writer, 12..20);
    writer.seal().unwrap();
    for _again in 0..2 {
        ring.video
            .erase(&ring.video.chunks()[0], Span { start: Time::ZERO, end: Time::at(10 * FRAME) })
            .unwrap();
    }
    assert!(!is_on_disk(folder.path(), 900) && (10..20).all(|frame| is_on_disk(folder.path(), frame)));
    assert_eq!(ring.video.chunks()[0].span.start, Time::at(10 * FRAME));
    ring.video.erase(&ring.video.chunks()[0], Span::ALWAYS).unwrap();
    assert!(ring.video.chunks().is_empty());
}

#[test]
fn a_newer_format_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = writer(&Ring::open(folder.path()).unwrap());
    write(&mut writer, 0..5);
    writer.seal().unwrap();
    let chunk = writer.store().chunks().remove(0);
    fs::write(&chunk.path, format::Header { format: 2, ..chunk.header.clone() }.encode()).unwrap();
    let error = format!("{:#}", Ring::open(folder.path()).err().unwrap());
    assert!(error.contains("format 2") && is_on_disk(folder.path(), 4), "{error}");
}

proptest! {
    #![proptest_config(crate::testing::seeded(24))]

    #[test]
    fn erasing_takes_the_range_and_what_needs_it_even_if_that_is_yet_to_be_written(
        start in 0..90_i64, length in 1..40_i64, written in 0..100_i64,
    ) {
        let folder = tempfile::tempdir().unwrap();
        let ring = Ring::open(folder.path()).unwrap();
        let (mut writer, range) = (writer(&ring), Span { start: Time::at(start * FRAME), end: Time::at((start + length) * FRAME) });
        write(&mut writer, 0..written);
        ring.video.forbid(&BOOT, range);
        ring.video.settle();
        for chunk in ring.video.chunks().iter().filter(|chunk| chunk.span.within(range).is_some()) {
            ring.video.erase(chunk, range).unwrap();
        }
        write(&mut writer, written..100);
        writer.seal().unwrap();
        let gone = start..(start + length + 9) / 10 * 10;
        prop_assert!(gone.clone().all(|frame| !is_on_disk(folder.path(), frame)));
        prop_assert_eq!(stored(folder.path()), Vec::from_iter((0..100).filter(|frame| !gone.contains(frame))));
    }

    #[test]
    fn a_changed_or_torn_table_never_gives_a_wrong_frame(at: prop::sample::Index, change in 0..=255_u8) {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = writer(&Ring::open(folder.path()).unwrap());
        write(&mut writer, 0..60);
        writer.seal().unwrap();
        let path = writer.store().chunks()[0].path.clone();
        let mut table = fs::read(&path).unwrap();
        let at = at.index(table.len());
        if change < 64 { table.truncate(at) } else { table[at] ^= change }
        fs::write(&path, table).unwrap();
        prop_assert!(stored(folder.path()).ends_with(&Vec::from_iter(30..60)));
    }
}
