//! The boxes that describe an MP4's tracks (ISO/IEC 14496-12, -14 and -15).

use crate::archive::{Codec, SOUND_RATE, VideoFormat};
use crate::time::{Nanos, SECOND};

/// The units of a second in which video, and the movie as a whole, are timed.
pub const VIDEO_RATE: u32 = 90_000;
const ONE: u32 = 1 << 16;
/// AAC-LC, at 32 kHz, in one channel.
const SOUND_CONFIG: [u8; 2] = [0x12, 0x88];

pub fn units(time: Nanos, rate: u32) -> i64 {
    (i128::from(time) * i128::from(rate) + i128::from(SECOND / 2)).div_euclid(SECOND.into()) as i64
}

pub fn words(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_be_bytes).collect()
}

pub fn atom(kind: &[u8; 4], parts: &[&[u8]]) -> Vec<u8> {
    let length = 8 + parts.iter().map(|part| part.len()).sum::<usize>();
    [&[&(length as u32).to_be_bytes()[..], kind], parts].concat().concat()
}

/// A box that is a count and then so many rows.
pub fn table<const N: usize>(kind: &[u8; 4], rows: impl IntoIterator<Item = [u32; N]>) -> Vec<u8> {
    let rows = words(rows.into_iter().flatten());
    atom(kind, &[&words([0, (rows.len() / 4 / N) as u32]), &rows])
}

pub fn file_type() -> Vec<u8> {
    atom(b"ftyp", &[b"isom", &words([0x200]), b"isomiso2iso5mp41"])
}

fn matrix(rotation: u16) -> Vec<u8> {
    let (cosine, sine) = match rotation {
        90 => (0, ONE),
        180 => (ONE.wrapping_neg(), 0),
        270 => (0, ONE.wrapping_neg()),
        _ => (ONE, 0),
    };
    words([cosine, sine, 0, sine.wrapping_neg(), cosine, 0, 0, 0, 1 << 30])
}

/// `length` is in [`VIDEO_RATE`].
pub fn movie_header(length: u32) -> Vec<u8> {
    let start = words([0, 0, 0, VIDEO_RATE, length, ONE, 1 << 24, 0, 0]);
    atom(b"mvhd", &[&start, &matrix(0), &[0; 24], &words([3])])
}

fn video_entry(format: &VideoFormat) -> Vec<u8> {
    let (kind, config) = if format.codec == Codec::H264 { (b"avc1", b"avcC") } else { (b"hvc1", b"hvcC") };
    let size = u32::from(format.width) << 16 | u32::from(format.height);
    atom(
        kind,
        &[
            &words([0, 1, 0, 0, 0, 0, size, 72 * ONE, 72 * ONE, 0]),
            &[0, 1],
            &[0; 32],
            &[0, 24, 255, 255],
            &atom(config, &[&format.config]),
            &atom(b"pasp", &[&words(format.pixel_aspect)]),
        ],
    )
}

fn sound_entry() -> Vec<u8> {
    let descriptor =
        |tag: u8, body: &[&[u8]]| [&[tag, body.concat().len() as u8][..], &body.concat()].concat();
    let decoder = descriptor(4, &[&[0x40, 0x15], &[0; 11], &descriptor(5, &[&SOUND_CONFIG])]);
    let stream = descriptor(3, &[&[0, 2, 0], &decoder, &descriptor(6, &[&[2]])]);
    atom(b"mp4a", &[&words([0, 1, 0, 0, ONE | 16, 0, SOUND_RATE << 16]), &atom(b"esds", &[&[0; 4], &stream])])
}

pub struct Track<'a> {
    /// Each that its samples have. Sound has none.
    pub formats: &'a [VideoFormat],
    /// How long it plays, in [`VIDEO_RATE`].
    pub length: u32,
    /// In its own rate: how long all its samples last, and how much of their start is decoded but not shown.
    pub media_length: u32,
    pub skipped: Option<u32>,
    /// The boxes that list its samples.
    pub tables: Vec<u8>,
}

impl Track<'_> {
    pub fn atom(&self) -> Vec<u8> {
        let video = self.formats.first();
        let (id, rate, volume, handler, header) = match video {
            Some(_) => (1, VIDEO_RATE, 0, b"vide", atom(b"vmhd", &[&words([1, 0, 0])])),
            None => (2, SOUND_RATE, 1 << 24, b"soun", atom(b"smhd", &[&[0; 8]])),
        };
        let shown_size =
            video.map_or([0, 0], |VideoFormat { width, height, pixel_aspect: [across, down], .. }| {
                let width = u64::from(*width) * u64::from(*across) / u64::from(*down).max(1);
                [(width.min(0xffff) as u32) << 16, u32::from(*height) << 16]
            });
        let rotation = matrix(video.map_or(0, |format| format.rotation));
        let start = words([3, 0, 0, id, 0, self.length, 0, 0, 0, volume]);
        let edit =
            self.skipped.map(|skipped| atom(b"edts", &[&table(b"elst", [[self.length, skipped, ONE]])]));
        let entries = if video.is_some() {
            Vec::from_iter(self.formats.iter().map(video_entry))
        } else {
            vec![sound_entry()]
        };
        let descriptions = atom(b"stsd", &[&words([0, entries.len() as u32]), &entries.concat()]);
        let in_this_file = atom(b"dref", &[&words([0, 1]), &atom(b"url ", &[&words([1])])]);
        let media = atom(
            b"mdia",
            &[
                // Its language is "und", for undetermined.
                &atom(b"mdhd", &[&words([0, 0, 0, rate, self.media_length, 0x55c4 << 16])]),
                &atom(b"hdlr", &[&[0; 8], handler, &[0; 13]]),
                &atom(
                    b"minf",
                    &[
                        &header,
                        &atom(b"dinf", &[&in_this_file]),
                        &atom(b"stbl", &[&descriptions, &self.tables]),
                    ],
                ),
            ],
        );
        atom(
            b"trak",
            &[&atom(b"tkhd", &[&start, &rotation, &words(shown_size)]), &edit.unwrap_or_default(), &media],
        )
    }
}
