use std::fs;
use std::sync::Arc;

use proptest::prelude::*;

use super::segment::SUBJECTS;
use super::tests::{LIVE, SMALL, space, span, write_with};
use super::*;
use crate::inference::Space;
use crate::time::{Span, TICK};
use crate::tracking::{Palette, Rect};

fn sighting(tick: i64) -> Note {
    Note {
        id: SubjectId(7),
        time: span(tick).start,
        rect: Rect::WHOLE,
        shows: Shows::Colours(Palette([[1.0; 11]; 2])),
    }
}

fn thumbnail(tick: i64) -> Vec<u8> {
    format!("thumbnail {tick:03}").into_bytes()
}

fn note(writer: &mut Writer, tick: i64) {
    writer.note(&LIVE, vec![sighting(tick)]).unwrap();
    writer
        .portray(
            &LIVE,
            (SubjectId(7), span(tick).start, Rect::WHOLE),
            &[tick as f32, 127.0, 0.0, 0.0],
            &thumbnail(tick),
        )
        .unwrap();
}

/// Each tick gets its notes three ticks late, as a subject's do while it proves itself.
fn followed(ticks: i64) -> (tempfile::TempDir, Arc<Ring>, Writer) {
    let folder = tempfile::tempdir().unwrap();
    let ring = Ring::open(folder.path()).unwrap();
    let mut writer = Writer::new(ring.clone(), "gate", space(), SMALL).following_subjects(true);
    for tick in 0..ticks {
        writer = write_with(writer, &LIVE, tick, "e");
        note(&mut writer, tick - 3);
    }
    (folder, ring, writer)
}

/// The ticks of the sightings, and those of the looks whose embedding and thumbnail are whole.
fn noted(ring: &Ring, space: &Space) -> [Vec<i64>; 2] {
    let mut ticks = [Vec::new(), Vec::new()];
    for segment in ring.segments() {
        for note in segment.notes().list {
            let tick = note.time.nanos() / TICK;
            assert!(segment.span().unwrap().within(span(tick)).is_some());
            match note.look() {
                None => ticks[0].extend((note == sighting(tick)).then_some(tick)),
                Some(look)
                    if look.space == space.tag() && segment.thumbnail(look) == Some(thumbnail(tick)) =>
                {
                    ticks[1].push(look.codes[0].into());
                }
                Some(_) => {}
            }
        }
    }
    ticks
}

#[test]
fn a_segment_of_the_first_release_or_with_subjects_off_says_that_none_were_followed() {
    let folder = tempfile::tempdir().unwrap();
    let ring = Ring::open(folder.path()).unwrap();
    note(&mut write_with(Writer::new(ring.clone(), "gate", space(), SMALL), &LIVE, 0, "eh"), 0);
    assert!(!ring.segments()[0].notes().whole && followed(4).1.segments()[0].notes().whole);
}

#[test]
fn subjects_go_with_their_segment_and_count_towards_its_size() {
    let (folder, ring, _writer) = followed(20);
    let (first, files) = (ring.segments()[0].clone(), || fs::read_dir(folder.path()).unwrap().count());
    assert!(first.bytes(SUBJECTS) > 0 && first.all_bytes() > first.bytes("index") + first.bytes("pictures"));
    ring.remove(first.sequence).unwrap();
    assert_eq!(files(), 6);
    fs::write(first.file(SUBJECTS), "left by a power cut").unwrap();
    Ring::open(folder.path()).unwrap();
    assert_eq!(files(), 6);
}

#[test]
fn another_encoder_gets_its_looks_from_the_thumbnails() {
    let (_folder, ring, mut writer) = followed(11);
    writer.seal().unwrap();
    let other = Space { encoder: "other".into(), dimensions: 2, ..space() };
    let encode = |jpeg: &[u8]| Ok(vec![String::from_utf8_lossy(&jpeg[10..13]).parse().unwrap_or(0.0), 127.0]);
    ring.to_recode(&other).iter().for_each(|segment| ring.recode(segment, &other, encode).unwrap());
    assert_eq!(noted(&ring, &other), [Vec::from_iter(0..8), Vec::from_iter(0..8)]);
}

proptest! {
    #![proptest_config(crate::testing::seeded(24))]

    #[test]
    fn erasing_leaves_nothing_of_a_subject_then_and_all_of_it_otherwise(first in 0_i64..24, length in 1_i64..10) {
        let (folder, ring, mut writer) = followed(24);
        let erased = Span { start: span(first).start, end: span(first + length).start };
        for segment in ring.segments() {
            ring.erase(segment.sequence, erased).unwrap();
        }
        // These were still on their way.
        (21..24).for_each(|tick| note(&mut writer, tick));
        let kept = Vec::from_iter((0..24).filter(|tick| !(first..first + length).contains(tick)));
        let ring = Ring::open(folder.path()).unwrap();
        prop_assert_eq!(noted(&ring, &space()), [kept.clone(), kept.clone()]);
        prop_assert!(ring.segments().iter().all(|segment| segment.notes().whole));
        let disk = Vec::from_iter(fs::read_dir(folder.path()).unwrap().flat_map(|file| fs::read(file.unwrap().path()).unwrap()));
        for tick in 0..24 {
            prop_assert_eq!(disk.windows(13).any(|bytes| bytes == thumbnail(tick)), kept.contains(&tick));
        }
    }

    #[test]
    fn one_damaged_byte_costs_at_most_one_note_and_is_owned_up_to(at in any::<prop::sample::Index>(), flip in 1_u8..) {
        let (_folder, ring, _writer) = followed(11);
        let segment = ring.segments()[0].clone();
        let (before, mut bytes) = (segment.notes().list, fs::read(segment.file(SUBJECTS)).unwrap());
        let at = 64 + at.index(bytes.len() - 64 - 128);
        bytes[at] ^= flip;
        fs::write(segment.file(SUBJECTS), bytes).unwrap();
        let after = segment.notes();
        prop_assert!(!after.whole && after.list.len() + 1 == before.len() && after.list.iter().all(|note| before.contains(note)));
    }
}
