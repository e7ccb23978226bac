//! How many 1080p cameras this machine can carry.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use gstreamer::{self as gst, prelude::*};

use crate::config::{Decoder, MOST_CAMERAS, Provider, Source};
use crate::inference::Vision;
use crate::{ingest, tracking};

const CLIP_SECONDS: usize = 4;
const CALLERS: usize = 8;
/// The rest is left for questions, watches and clips.
const LOAD: f64 = 0.8;

fn film(path: &Path) -> Result<()> {
    gst::init()?;
    let description = format!(
        "videotestsrc num-buffers={} horizontal-speed=4 ! video/x-raw,format=I420,width=1920,height=1080,framerate=25/1 \
         ! x264enc speed-preset=superfast bitrate=4000 key-int-max=50 ! h264parse ! mp4mux ! filesink name=file",
        25 * CLIP_SECONDS
    );
    let pipeline = gst::parse::launch(&description)
        .context("cannot make a test stream: install gstreamer1.0-plugins-ugly")?;
    let file =
        pipeline.downcast_ref::<gst::Bin>().and_then(|bin| bin.by_name("file")).context("it has no sink")?;
    file.set_property("location", path);
    pipeline.set_state(gst::State::Playing)?;
    let end = pipeline
        .bus()
        .and_then(|bus| bus.timed_pop_filtered(None, &[gst::MessageType::Eos, gst::MessageType::Error]));
    pipeline.set_state(gst::State::Null)?;
    match end.as_ref().map(|end| end.view()) {
        Some(gst::MessageView::Error(error)) => bail!("cannot make a test stream: {}", error.error()),
        _ => Ok(()),
    }
}

/// How many times a second `work` gets done, with several threads at it.
fn rate(repeats: usize, work: impl Fn() -> Result<()> + Sync) -> Result<f64> {
    let began = Instant::now();
    thread::scope(|scope| {
        let callers = [(); CALLERS].map(|()| scope.spawn(|| (0..repeats).try_for_each(|_| work())));
        callers.into_iter().try_for_each(|caller| caller.join().expect("it does not panic"))
    })?;
    Ok((CALLERS * repeats) as f64 / began.elapsed().as_secs_f64())
}

/// `changing` is the share of frames that pass the gate. With `shared`, decoding and encoding take the same cores.
fn cameras(streams: f64, frames_a_second: f64, changing: f64, shared: bool) -> f64 {
    let (decoding, encoding) = (1.0 / streams, 2.0 * changing / frames_a_second);
    (LOAD / if shared { decoding + encoding } else { decoding.max(encoding) })
        .floor()
        .min(MOST_CAMERAS as f64)
}

pub fn measure(vision: &Vision, scratch: &Path) -> Result<[(&'static str, f64); 5]> {
    let (path, square) = (scratch.join("camera.mp4"), vec![128; 4 * (vision.size() as usize).pow(2)]);
    film(&path)?;
    let source = Source::File { path: path.clone(), realtime: false };
    let decoder = ingest::first_frame(&source, Decoder::Auto, Duration::from_secs(60))?;
    let streams = CLIP_SECONDS as f64 * rate(2, || ingest::decode_all(&path, decoder))?;
    let frames = rate(4, || vision.encode(&square).map(drop))?;
    let shared = decoder == Decoder::Software && vision.placement().chosen.provider == Provider::Cpu;
    let [busy, ordinary, quiet] = [1.0, 0.4, 0.1]
        .map(|changing| cameras(streams, frames / (1.0 + f64::from(tracking::EARNED)), changing, shared));
    Ok([
        ("decoded_streams", streams),
        ("encoded_fps", frames),
        ("cameras_never_still", busy),
        ("cameras_busy", ordinary),
        ("cameras_quiet", quiet),
    ])
}

#[cfg(test)]
mod tests {
    #[test]
    fn work_on_the_same_cores_adds_up_and_otherwise_the_slower_part_decides() {
        assert_eq!([true, false].map(|shared| super::cameras(16.0, 16.0, 1.0, shared)), [4.0, 6.0]);
        assert_eq!(super::cameras(16.0, 16.0, 0.1, false), 12.0);
    }
}
