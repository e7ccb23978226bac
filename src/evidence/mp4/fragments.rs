//! A fragmented MP4 of frames as they arrive, which a browser plays through Media Source Extensions.

use std::sync::Arc;

use super::boxes::{self, Track, VIDEO_RATE, atom, table, units, words};
use crate::archive::{Kind, Packet, VideoFormat};
use crate::time::{Stream, Time};

const KEY: u32 = 0x0200_0000;
const NOT_KEY: u32 = 0x0101_0000;

pub struct Fragmenter {
    pub format: Arc<VideoFormat>,
    start: Time<Stream>,
    /// Frames wait until one comes that is shown after them all, as only then are their durations known.
    waiting: Vec<Packet>,
    count: u32,
}

impl Fragmenter {
    /// With the start of the file. `first` is a key frame.
    pub fn new(first: Packet) -> (Self, Vec<u8>) {
        let none = |kind| table::<1>(kind, []);
        let tables = [none(b"stts"), none(b"stsc"), atom(b"stsz", &[&[0; 12]]), none(b"stco")].concat();
        let formats = std::slice::from_ref(&*first.format);
        let track = Track { formats, length: 0, media_length: 0, skipped: None, tables }.atom();
        let defaults = atom(b"mvex", &[&atom(b"trex", &[&words([0, 1, 1, 0, 0, 0])])]);
        let head =
            [boxes::file_type(), atom(b"moov", &[&boxes::movie_header(0), &track, &defaults])].concat();
        (Self { format: first.format.clone(), start: first.time, waiting: vec![first], count: 0 }, head)
    }

    /// The fragment that this frame completes, if it does.
    pub fn add(&mut self, packet: Packet) -> Option<Vec<u8>> {
        if packet.kind == Kind::Sound || packet.time < self.start {
            return None;
        }
        let is_latest = self.waiting.iter().all(|other| other.time < packet.time);
        let fragment = is_latest.then(|| self.fragment(packet.time));
        self.waiting.push(packet);
        fragment
    }

    fn fragment(&mut self, end: Time<Stream>) -> Vec<u8> {
        let frames = std::mem::take(&mut self.waiting);
        let at = |time| units(time - self.start, VIDEO_RATE);
        let mut decoded = Vec::from_iter(frames.iter().map(|frame| at(frame.time)).chain([at(end)]));
        decoded.sort_unstable();
        let row = |(frame, times): (&Packet, &[i64])| {
            let flags = if frame.kind.is_key() { KEY } else { NOT_KEY };
            [(times[1] - times[0]) as u32, frame.data.len() as u32, flags, (at(frame.time) - times[0]) as u32]
        };
        let rows = words(frames.iter().zip(decoded.windows(2)).flat_map(row));
        self.count += 1;
        let head = |data_offset: u32| {
            atom(
                b"moof",
                &[
                    &atom(b"mfhd", &[&words([0, self.count])]),
                    &atom(
                        b"traf",
                        &[
                            // Offsets count from this fragment's start.
                            &atom(b"tfhd", &[&words([0x2_0000, 1])]),
                            &atom(b"tfdt", &[&words([1 << 24]), &decoded[0].to_be_bytes()]),
                            // Each row has a duration, a size, flags, and a signed time from decoding to showing.
                            &atom(
                                b"trun",
                                &[&words([1 << 24 | 0xf01, frames.len() as u32, data_offset]), &rows],
                            ),
                        ],
                    ),
                ],
            )
        };
        let data = Vec::from_iter(frames.iter().map(|frame| &frame.data[..]));
        [head(head(0).len() as u32 + 8), atom(b"mdat", &data)].concat()
    }
}
