//! Lays a range's stored video out on the clock, so that a second of the clip is a second of the day.
//!
//! Where no video was kept because nothing moved, the nearest frame stays. Any other time with none is black, so that
//! it is never taken for a still scene.

use anyhow::Result;

use super::encode::black_frame;
use super::mp4::{Data, Movie, SOUND_FRAME, Sample};
use crate::archive::{Codec, LONGEST_FRAME, Recorded, Run, StoredFrame, VideoFormat};
use crate::time::{Span, Time, Wall};

/// One frame of AAC-LC, in one channel.
const SILENCE: [u8; 6] = [0x00, 0xc8, 0x00, 0x80, 0x23, 0x80];
/// Tells an H.265 decoder that the next key frame does not follow on.
const END_OF_SEQUENCE: [u8; 2] = [36 << 1, 1];

#[derive(Clone)]
struct Part {
    /// When the screen turns black before it, if it does.
    black_from: Option<Time<Wall>>,
    /// When its first frame appears.
    start: Time<Wall>,
    run: Run,
}

/// Video of one codec.
#[derive(Clone)]
pub struct Film {
    /// From the start of the range to the end of what can be shown.
    pub span: Span<Wall>,
    parts: Vec<Part>,
    sound: Vec<StoredFrame>,
}

impl Film {
    /// One for each codec that the camera had in turn. `stills` are the stretches in which the scene did not change.
    pub fn all(range: Span<Wall>, Recorded { runs, sound }: Recorded, stills: &[Span<Wall>]) -> Vec<Self> {
        let still_at = |time| stills.iter().find(|still| still.start <= time && time <= still.end);
        let mut films: Vec<Self> = Vec::new();
        for run in runs {
            let codec = run.frames[0].format().codec;
            if films.last().is_none_or(|film| film.format().codec != codec) {
                let start = films.last_mut().map_or(range.start, |before| {
                    before.span.end = before.span.end.min(run.span.start);
                    run.span.start
                });
                films.push(Self { span: Span { start, end: start }, parts: Vec::new(), sound: Vec::new() });
            }
            let film = films.last_mut().expect("there is one");
            let stays_until = film.span.end.min(run.span.start);
            let resumes = still_at(run.span.start).map_or(run.span.start, |still| still.start);
            let is_dark = resumes - stays_until > LONGEST_FRAME;
            let start = match (is_dark, film.parts.is_empty()) {
                (true, _) => resumes,
                (false, true) => stays_until,
                (false, false) => run.span.start,
            };
            film.span.end = still_at(run.span.end).map_or(run.span.end, |still| still.end).min(range.end);
            film.parts.push(Part { black_from: is_dark.then_some(stays_until), start, run });
        }
        for film in &mut films {
            film.sound = sound
                .iter()
                .filter(|frame| (film.span.start..film.span.end).contains(&frame.time))
                .cloned()
                .collect();
        }
        films
    }

    /// That of its first frame.
    pub fn format(&self) -> &VideoFormat {
        self.parts[0].run.frames[0].format()
    }

    /// The time that it has the camera's frames of, in order. A camera may skip time between two frames.
    pub fn filmed(&self) -> Vec<Span<Wall>> {
        let mut filmed = Vec::new();
        for Part { run, .. } in &self.parts {
            let mut times = Vec::from_iter(run.frames.iter().map(|frame| frame.time).chain([run.span.end]));
            times.sort_unstable();
            let unbroken = times.chunk_by(|before, after| *after - *before <= LONGEST_FRAME);
            filmed.extend(
                unbroken.filter_map(|times| {
                    Span { start: times[0], end: times[times.len() - 1] }.within(self.span)
                }),
            );
        }
        filmed
    }

    /// The time in which the screen is not black.
    pub fn shown(&self) -> Vec<Span<Wall>> {
        let mut shown = vec![self.span];
        for Part { black_from, start, .. } in &self.parts {
            if let (Some(black_from), Some(last)) = (black_from, shown.last_mut()) {
                last.end = *black_from;
                shown.push(Span { start: *start, end: self.span.end });
            }
        }
        shown
    }

    /// Silence fills what is missing, so that the sound stays with the picture.
    fn sound_track(&self) -> Vec<Data> {
        let (mut track, silence) = (Vec::new(), Data::Made(SILENCE.into()));
        for frame in &self.sound {
            let place = ((frame.time - self.span.start) / SOUND_FRAME) as usize;
            if place > track.len() + 1 {
                track.resize(place, silence.clone());
            }
            if place + 2 >= track.len() {
                track.push(Data::Stored(frame.clone()));
            }
        }
        if !track.is_empty() {
            track.resize((self.span.length() / SOUND_FRAME) as usize + 1, silence);
        }
        track
    }

    pub fn movie(self) -> Result<Movie> {
        let (sound, zero) = (self.sound_track(), self.span.start);
        // Players take the movie's size from its first format.
        let mut formats = vec![self.format().clone()];
        let mut number = |format: &VideoFormat| {
            let known = formats.iter().rposition(|known| known == format);
            known.unwrap_or_else(|| (formats.push(format.clone()), formats.len() - 1).1) as u16
        };
        let mut video: Vec<Sample> = Vec::new();
        for Part { black_from, start, run } in self.parts {
            let [first, last] = [0, run.frames.len() - 1].map(|index| run.frames[index].format().clone());
            if let Some(time) = black_from {
                let (format, data) = black_frame(&first)?;
                video.push(Sample {
                    time: time - zero,
                    is_key: true,
                    format: number(&format),
                    data: Data::Made(data),
                });
                end_sequence(&mut video, &format);
            }
            for (index, frame) in run.frames.into_iter().enumerate() {
                let time = if index == 0 { start } else { frame.time } - zero;
                let format = match video.last().filter(|_| !frame.is_key()) {
                    Some(before) => before.format,
                    None => number(frame.format()),
                };
                video.push(Sample { time, is_key: frame.is_key(), format, data: Data::Stored(frame) });
            }
            end_sequence(&mut video, &last);
        }
        Ok(Movie::new(&formats, video, sound, self.span.length()))
    }
}

/// H.265's key frames may refer back, and a decoder would then put the frames after a cut out of order.
fn end_sequence(video: &mut [Sample], format: &VideoFormat) {
    if let (Codec::H265, Some(last), Some(sizes)) = (format.codec, video.last_mut(), format.config.get(21)) {
        let length = &[0, 0, 0, END_OF_SEQUENCE.len() as u8][usize::from(3 - (sizes & 3))..];
        last.data = Data::Followed(Box::new((last.data.clone(), [length, &END_OF_SEQUENCE].concat())));
    }
}
