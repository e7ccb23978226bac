//! Makes an MP4 that browsers play out of stored JPEGs.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::AsRawFd;

use anyhow::{Context, Result, anyhow, bail};
use gstreamer::{self as gst, prelude::*};
use gstreamer_app::AppSrc;
use gstreamer_video::{VideoFormat, VideoInfo};

use crate::files::jpeg::Rgba;
use crate::time::{Nanos, SECOND, Span, TICK, Time, Wall};

pub const LONGEST_CLIP: Nanos = 600 * SECOND;
/// In software, as an Orin Nano has no encoder in hardware.
const ENCODERS: [(&str, &str); 2] = [
    ("x264enc", "pass=qual quantizer=22 speed-preset=veryfast tune=zerolatency key-int-max=10 threads=1"),
    ("openh264enc", "bitrate=400000 gop-size=10 enable-frame-skip=false"),
];
const PATIENCE: gst::ClockTime = gst::ClockTime::from_seconds(60);

struct Decoded {
    caps: gst::Caps,
    size: [u32; 2],
    pixels: gst::Buffer,
}

impl Decoded {
    fn new(size: [u32; 2], rgba: Vec<u8>) -> Option<Self> {
        let info = VideoInfo::builder(VideoFormat::Rgba, size[0], size[1])
            .fps(((SECOND / TICK) as i32, 1))
            .build()
            .ok()?;
        Some(Self { caps: info.to_caps().ok()?, size, pixels: gst::Buffer::from_slice(rgba) })
    }

    fn of(jpeg: &[u8]) -> Option<Self> {
        let Rgba { pixels, width, height } = Rgba::decode(jpeg).ok()?;
        Self::new([width, height], pixels)
    }
}

/// Stops the pipeline, however it is left.
struct Running(gst::Pipeline);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.set_state(gst::State::Null);
    }
}

fn start([width, height]: [u32; 2], file: &File) -> Result<(Running, AppSrc)> {
    let (encoder, settings) =
        (ENCODERS.into_iter().find(|(name, _)| gst::ElementFactory::find(name).is_some()))
            .context("GStreamer has no H.264 encoder: install gstreamer1.0-plugins-ugly")?;
    let [width, height] = [width, height].map(|side| side.next_multiple_of(2).max(16));
    let description = format!(
        "appsrc name=source format=time ! videoconvert ! videoscale \
         ! video/x-raw,format=I420,width={width},height={height},pixel-aspect-ratio=1/1 ! {encoder} {settings} \
         ! h264parse ! mp4mux faststart=true ! fdsink sync=false fd={}",
        file.as_raw_fd()
    );
    let pipeline =
        Running(gst::parse::launch(&description)?.downcast().map_err(|_| anyhow!("it is no pipeline"))?);
    let source =
        pipeline.0.by_name("source").and_then(|source| source.downcast().ok()).context("it has no source")?;
    pipeline.0.set_state(gst::State::Playing)?;
    Ok((pipeline, source))
}

/// The length of a clip that begins at `from`, if its last picture ends at `last`. It is made of whole ticks.
pub fn clip_length(from: Time<Wall>, last: Time<Wall>) -> Nanos {
    ((last - from + TICK / 2) / TICK).max(1) * TICK
}

/// One frame for each tick from `from` to the last picture's end, and black where there is none. `pictures` are in
/// order. Gives `None` if not one can be read.
pub fn clip<P>(
    from: Time<Wall>,
    pictures: &[(Span<Wall>, P)],
    read: impl Fn(&P) -> Option<Vec<u8>>,
) -> Result<Option<Vec<u8>>> {
    gst::init().context("cannot start GStreamer")?;
    let decode = |index: usize| Decoded::of(&read(&pictures[index].1)?);
    let Some(Decoded { size, .. }) = (0..pictures.len()).find_map(decode) else { return Ok(None) };
    let black = Decoded::new(size, [0, 0, 0, 255].repeat((size[0] * size[1]) as usize))
        .context("the picture has no size")?;
    let mut file = tempfile::tempfile().context("cannot make a temporary file for the clip")?;
    let (pipeline, source) = start(size, &file)?;
    let bus = pipeline.0.bus().context("it has no bus")?;
    let wait = |time| match bus
        .timed_pop_filtered(time, &[gst::MessageType::Eos, gst::MessageType::Error])
        .as_ref()
        .map(|message| message.view())
    {
        Some(gst::MessageView::Error(error)) => bail!("cannot encode the clip: {}", error.error()),
        ended => Ok(ended.is_some()),
    };

    let (last, mut shown) = (pictures[pictures.len() - 1].0.end, (None, None));
    for tick in 0..clip_length(from, last) / TICK {
        // A link has `from` to the millisecond, and that must not decide between two pictures.
        let middle = (from + tick * TICK + TICK / 2 + SECOND / 1000).min(last - 1);
        let index = Some(pictures.partition_point(|(span, _)| span.end <= middle))
            .filter(|index| pictures[*index].0.start <= middle);
        if shown.0 != index {
            shown = (index, index.and_then(decode));
        }
        let frame = shown.1.as_ref().unwrap_or(&black);
        let (mut buffer, length) = (frame.pixels.copy(), gst::ClockTime::from_nseconds(TICK.unsigned_abs()));
        buffer.make_mut().set_pts(length * tick.unsigned_abs());
        buffer.make_mut().set_duration(length);
        source.push_sample(&gst::Sample::builder().buffer(&buffer).caps(&frame.caps).build())?;
        // A blocking source would wait for ever behind an element that has failed.
        while source.current_level_bytes() > 4 * frame.pixels.size() as u64 {
            wait(gst::ClockTime::from_mseconds(5))?;
        }
    }
    source.end_of_stream()?;
    anyhow::ensure!(wait(PATIENCE)?, "the clip's encoder did not finish");
    drop(pipeline);
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
    Ok(Some(bytes))
}
