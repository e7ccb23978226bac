//! Makes an MP4 that browsers play out of stored JPEGs, for time that has no video.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use anyhow::{Context, Result};
use font8x8::legacy::BASIC_LEGACY;
use gstreamer as gst;
use gstreamer_video::{VideoFormat, VideoInfo};
use jiff::tz::TimeZone;

use super::encode::{Encoding, STREAMED, h264_encoder};
use crate::files::jpeg::Rgba;
use crate::time::{Nanos, SECOND, Span, TICK, Time, Wall};

pub const LONGEST_SLIDESHOW: Nanos = 600 * SECOND;
const LETTER: usize = 8;

/// A JPEG, and the lines to write on it.
pub type Labelled = (Vec<u8>, Vec<String>);

/// A picture, with the time that it shows.
type Timed<P> = (Span<Wall>, P);

/// The length of one that begins at `from`, if its last picture ends at `last`. It is made of whole ticks.
pub fn slideshow_length(from: Time<Wall>, last: Time<Wall>) -> Nanos {
    ((last - from + TICK / 2) / TICK).max(1) * TICK
}

/// What a picture's frames say, so that nobody takes them for the camera's video.
pub fn label(taken: Time<Wall>, zone: &TimeZone) -> [String; 2] {
    let time = taken.timestamp().to_zoned_datetime(zone.clone());
    ["Still picture, taken".into(), time.strftime("%F %T%.1f %Z").to_string()]
}

/// In the bottom left corner, where cameras seldom put their own clock.
fn write_on(picture: &mut Rgba, lines: &[String]) {
    let (width, height) = (picture.width as usize, picture.height as usize);
    for (row, line) in lines.iter().enumerate() {
        let Some(top) = height.checked_sub((lines.len() - row) * (LETTER + 1)) else { continue };
        for (x, y) in (0..width.min(line.len() * LETTER)).flat_map(|x| (0..=LETTER).map(move |y| (x, y))) {
            let glyph = BASIC_LEGACY.get(usize::from(line.as_bytes()[x / LETTER]));
            let is_lit = glyph
                .and_then(|glyph| glyph.get(y.checked_sub(1)?))
                .is_some_and(|bits| bits >> (x % LETTER) & 1 == 1);
            picture.pixels[((top + y) * width + x) * 4..][..3].fill(if is_lit { 255 } else { 0 });
        }
    }
}

fn sample(Rgba { pixels, width, height }: Rgba) -> Option<gst::Sample> {
    let info =
        VideoInfo::builder(VideoFormat::Rgba, width, height).fps(((SECOND / TICK) as i32, 1)).build().ok()?;
    Some(gst::Sample::builder().buffer(&gst::Buffer::from_slice(pixels)).caps(&info.to_caps().ok()?).build())
}

/// One frame for each tick from `from` to the last picture's end, and black where there is none.
pub struct Slideshow<'a, P> {
    pub from: Time<Wall>,
    /// In order.
    pub pictures: &'a [Timed<P>],
    pub read: &'a dyn Fn(&Timed<P>) -> Option<Labelled>,
}

impl<P> Slideshow<'_, P> {
    fn decode(&self, index: usize) -> Option<Rgba> {
        let (jpeg, lines) = (self.read)(&self.pictures[index])?;
        let mut picture = Rgba::decode(&jpeg).ok()?;
        write_on(&mut picture, &lines);
        Some(picture)
    }

    /// Says whether any picture could be read.
    fn encode(&self, muxer: &str, to: BorrowedFd) -> Result<bool> {
        let Self { from, pictures, .. } = *self;
        let encoder = h264_encoder(
            "pass=qual quantizer=22 speed-preset=veryfast tune=zerolatency key-int-max=10 threads=1",
            "bitrate=400000 gop-size=10 enable-frame-skip=false",
        )?;
        let Some(first) = (0..pictures.len()).find_map(|index| self.decode(index)) else { return Ok(false) };
        let [width, height] = [first.width, first.height].map(|side| side.next_multiple_of(2).max(16));
        let black = sample(Rgba { pixels: [0, 0, 0, 255].repeat(first.pixels.len() / 4), ..first })
            .context("the picture has no size")?;
        let encoding = Encoding::start(&format!(
            "appsrc name=source format=time ! videoconvert ! videoscale \
             ! video/x-raw,format=I420,width={width},height={height},pixel-aspect-ratio=1/1 ! {encoder} \
             ! h264parse ! {muxer} ! fdsink sync=false fd={}",
            to.as_raw_fd()
        ))?;
        let (last, mut shown) = (pictures[pictures.len() - 1].0.end, (None, None));
        for tick in 0..slideshow_length(from, last) / TICK {
            // A link has `from` to the millisecond, and that must not decide between two pictures.
            let middle = (from + tick * TICK + TICK / 2 + SECOND / 1000).min(last - 1);
            let index = Some(pictures.partition_point(|(span, _)| span.end <= middle))
                .filter(|index| pictures[*index].0.start <= middle);
            if shown.0 != index {
                shown = (index, index.and_then(|index| sample(self.decode(index)?)));
            }
            let mut frame = shown.1.as_ref().unwrap_or(&black).copy();
            let mut buffer = frame.buffer().context("the picture has no data")?.copy();
            let length = gst::ClockTime::from_nseconds(TICK.unsigned_abs());
            buffer.make_mut().set_pts(length * tick.unsigned_abs());
            buffer.make_mut().set_duration(length);
            frame.make_mut().set_buffer(Some(&buffer));
            encoding.push(&frame)?;
        }
        encoding.finish().map(|()| true)
    }

    /// A file that can be sought in. `None` if not one picture can be read.
    pub fn file(&self) -> Result<Option<File>> {
        let mut file = tempfile::tempfile().context("cannot make a temporary file for the clip")?;
        let is_made = self.encode("mp4mux faststart=true", file.as_fd())?;
        file.rewind()?;
        Ok(is_made.then_some(file))
    }

    pub fn bytes(&self) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        Ok(self.file()?.map(|mut file| file.read_to_end(&mut bytes).map(|_| bytes)).transpose()?)
    }

    /// Writes it as it is encoded, so that a long one starts at once.
    pub fn stream(&self, to: BorrowedFd) -> Result<()> {
        self.encode(STREAMED, to).map(drop)
    }
}
