//! An MP4 that is never written anywhere: its tables are in memory, and its frames are read from the archive as they are
//! asked for. So a player can start, and seek, at once whatever its length.

mod boxes;
pub mod fragments;

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::archive::{FrameReader, SOUND_RATE, StoredFrame, VideoFormat};
use crate::time::{Nanos, SECOND};
use boxes::{Track, VIDEO_RATE, atom, table, units, words};

const SAMPLES_IN_A_SOUND_FRAME: u32 = 1024;
pub const SOUND_FRAME: Nanos = SECOND * SAMPLES_IN_A_SOUND_FRAME as Nanos / SOUND_RATE as Nanos;

#[derive(Clone)]
pub enum Data {
    Stored(StoredFrame),
    Made(Arc<[u8]>),
    /// One, and then some more bytes.
    Followed(Box<(Data, Vec<u8>)>),
}

impl Data {
    fn bytes(&self) -> u32 {
        match self {
            Self::Stored(frame) => frame.bytes(),
            Self::Made(bytes) => bytes.len() as u32,
            Self::Followed(both) => both.0.bytes() + both.1.len() as u32,
        }
    }

    fn read(&self, reader: &mut FrameReader, is_checked: bool) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Stored(frame) => {
                let data = reader.read(frame)?;
                ensure!(
                    !is_checked || frame.matches(&data),
                    "the video has been erased or damaged meanwhile"
                );
                data
            }
            Self::Made(bytes) => bytes.to_vec(),
            Self::Followed(both) => [both.0.read(reader, is_checked)?, both.1.clone()].concat(),
        })
    }
}

pub struct Sample {
    /// From the movie's start. A frame before that is only decoded.
    pub time: Nanos,
    pub is_key: bool,
    /// An index into the movie's formats.
    pub format: u16,
    pub data: Data,
}

pub struct Movie {
    /// All that comes before the first frame.
    head: Vec<u8>,
    /// Each with where it starts after the head.
    body: Vec<(u64, Data)>,
    pub length: u64,
    pub has_sound: bool,
}

/// Samples of one track and format that lie end to end.
struct Stretch {
    is_sound: bool,
    offset: u64,
    samples: u32,
    format: u16,
}

/// Frames are stored with the times at which they are shown. Those times, put in order and moved so far back that no
/// frame is shown before it is decoded, serve as the times of decoding.
fn decoding_times(shown: &[i64]) -> Vec<i64> {
    let mut times = shown.to_vec();
    times.sort_unstable();
    for index in 1..times.len() {
        times[index] = times[index].max(times[index - 1] + 1);
    }
    let delay = times.iter().zip(shown).map(|(decoded, shown)| decoded - shown).max().unwrap_or(0);
    times.into_iter().map(|time| time - delay).collect()
}

/// Rows of a count and a value.
fn counted(values: impl Iterator<Item = u32>) -> Vec<[u32; 2]> {
    Vec::from_iter(values).chunk_by(u32::eq).map(|same| [same.len() as u32, same[0]]).collect()
}

fn sizes<'a>(samples: impl ExactSizeIterator<Item = &'a Data>) -> Vec<u8> {
    atom(b"stsz", &[&words([0, 0, samples.len() as u32]), &words(samples.map(Data::bytes))])
}

fn places(stretches: &[Stretch], is_sound: bool, head: u64) -> Vec<u8> {
    let own = || stretches.iter().filter(|stretch| stretch.is_sound == is_sound);
    let rows =
        (1..).zip(own()).map(|(number, stretch)| [number, stretch.samples, u32::from(stretch.format) + 1]);
    let offsets =
        own().map(|stretch| head + stretch.offset).map(|offset| [(offset >> 32) as u32, offset as u32]);
    [table(b"stsc", rows), table(b"co64", offsets)].concat()
}

impl Movie {
    /// `video` is in the order of decoding, and is not empty. `sound` is one frame after another from the start.
    pub fn new(formats: &[VideoFormat], video: Vec<Sample>, sound: Vec<Data>, length: Nanos) -> Self {
        let length = units(length, VIDEO_RATE).max(1);
        let shown = Vec::from_iter(video.iter().map(|sample| units(sample.time, VIDEO_RATE)));
        let decoded = decoding_times(&shown);
        let last_shown = shown.iter().copied().max().unwrap_or(0);
        let end = decoded[decoded.len() - 1] + (length - last_shown).max(1);
        let durations =
            decoded.iter().zip(decoded[1..].iter().chain([&end])).map(|(own, next)| (next - own) as u32);
        let keys = (1..).zip(&video).filter(|(_, sample)| sample.is_key).map(|(number, _)| [number]);
        let video_tables = [
            table(b"stts", counted(durations)),
            table(
                b"ctts",
                counted(shown.iter().zip(&decoded).map(|(shown, decoded)| (shown - decoded) as u32)),
            ),
            table(b"stss", keys),
            sizes(video.iter().map(|sample| &sample.data)),
        ]
        .concat();
        let sound_length = sound.len() as u32 * SAMPLES_IN_A_SOUND_FRAME;
        let sound_tables =
            [table(b"stts", [[sound.len() as u32, SAMPLES_IN_A_SOUND_FRAME]]), sizes(sound.iter())].concat();

        let (has_sound, mut body, mut bytes) =
            (!sound.is_empty(), Vec::with_capacity(video.len() + sound.len()), 0);
        let mut stretches: Vec<Stretch> = Vec::new();
        let mut append = |is_sound, format, data: Data| {
            match stretches.last_mut().filter(|last| (last.is_sound, last.format) == (is_sound, format)) {
                Some(last) => last.samples += 1,
                None => stretches.push(Stretch { is_sound, offset: bytes, samples: 1, format }),
            }
            let start = bytes;
            bytes += u64::from(data.bytes());
            body.push((start, data));
        };
        // A second of each in turn, so that a player reads straight on.
        let mut sound = (0..).map(|index| index * SOUND_FRAME / SECOND).zip(sound).peekable();
        for (sample, decoded) in video.into_iter().zip(&decoded) {
            while let Some((_, data)) = sound.next_if(|(second, _)| *second < decoded / i64::from(VIDEO_RATE))
            {
                append(true, 0, data);
            }
            append(false, sample.format, sample.data);
        }
        sound.for_each(|(_, data)| append(true, 0, data));

        let head = |own_length: u64| {
            let (length, media_length, skipped) =
                (length as u32, (end - decoded[0]) as u32, (-decoded[0]).max(0) as u32);
            let tables = [&video_tables[..], &places(&stretches, false, own_length)].concat();
            let video = Track { formats, length, media_length, skipped: Some(skipped), tables }.atom();
            let tables = [&sound_tables[..], &places(&stretches, true, own_length)].concat();
            let sound = Track { formats: &[], length, media_length: sound_length, skipped: Some(0), tables };
            let sound = if has_sound { sound.atom() } else { Vec::new() };
            // GStreamer stops at a key frame that lies past this length, and counts the frames that are skipped.
            let movie = atom(b"moov", &[&boxes::movie_header(length + skipped), &video, &sound]);
            [&boxes::file_type()[..], &movie, &words([1]), b"mdat", &(bytes + 16).to_be_bytes()].concat()
        };
        let head = head(head(0).len() as u64);
        Self { length: head.len() as u64 + bytes, head, body, has_sound }
    }

    /// It differs between any two movies of one link.
    pub fn tag(&self) -> u32 {
        crc32fast::hash(&self.head)
    }

    /// If it `is_checked`, a frame that is not as it was recorded is an error.
    pub fn write(&self, range: Range<u64>, is_checked: bool, to: &mut impl Write) -> Result<()> {
        let mut part = |start: u64, bytes: &[u8]| {
            let [from, until] = [range.start, range.end]
                .map(|end| end.saturating_sub(start).min(bytes.len() as u64) as usize);
            to.write_all(&bytes[from..until])
        };
        part(0, &self.head)?;
        let head = self.head.len() as u64;
        let first =
            self.body.partition_point(|(start, data)| head + start + u64::from(data.bytes()) <= range.start);
        let mut reader = FrameReader::default();
        for (start, data) in self.body[first..].iter().take_while(|(start, _)| head + start < range.end) {
            part(head + start, &data.read(&mut reader, is_checked)?)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::archive::Kind;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn frames_are_decoded_in_order_and_none_after_it_is_shown(shown in prop::collection::vec(-50..50_i64, 1..40)) {
            let decoded = decoding_times(&shown);
            prop_assert!(decoded.is_sorted_by(|a, b| a < b));
            prop_assert!(decoded.iter().zip(&shown).all(|(decoded, shown)| decoded <= shown));
        }

        #[test]
        fn any_range_is_that_part_of_the_whole(
            frames in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..300), 1..30), ends: [prop::sample::Index; 2],
        ) {
            let made = |data: &Vec<u8>| Data::Made(data[..].into());
            let sample = |(time, data)| Sample { time: time * SECOND / 4, is_key: true, format: 0, data: made(data) };
            let format = (*crate::testing::packet(0, Kind::Key, &[]).format).clone();
            let movie = Movie::new(&[format], (0..).zip(&frames).map(sample).collect(), frames.iter().map(made).collect(), 9 * SECOND);
            let read = |range| {
                let mut bytes = Vec::new();
                movie.write(range, true, &mut bytes).map(|()| bytes).unwrap()
            };
            let (whole, mut ends) = (read(0..movie.length), ends.map(|end| end.index(movie.length as usize + 1)));
            ends.sort_unstable();
            prop_assert_eq!(whole.len(), movie.head.len() + 2 * frames.concat().len());
            prop_assert_eq!(read(ends[0] as u64..ends[1] as u64), &whole[ends[0]..ends[1]]);
        }
    }
}
