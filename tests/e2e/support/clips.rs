//! Small videos made from the bundle's two reference pictures: a field, with and without a red ball.

use std::path::Path;

use gstreamer::{self as gst, prelude::*};

pub const BALL: &str = "a red ball";
/// When the ball is in a clip. Its frames run from 4 s to 7.9 s, and each sample covers a quarter second either side.
pub const BALL_TIME: [f64; 2] = [3.75, 7.75];
pub const LENGTH: f64 = 12.0;
pub const H264: &str = "x264enc key-int-max=10 bframes=2 ! h264parse";

pub fn launch(description: &str) {
    gst::init().unwrap();
    let pipeline = gst::parse::launch(description).unwrap();
    pipeline.set_state(gst::State::Playing).unwrap();
    let end = pipeline
        .bus()
        .unwrap()
        .timed_pop_filtered(None, &[gst::MessageType::Eos, gst::MessageType::Error])
        .unwrap();
    pipeline.set_state(gst::State::Null).unwrap();
    assert_eq!(end.type_(), gst::MessageType::Eos, "{description}: {end:?}");
}

/// Writes the 10 FPS clip to `path` through `encoding`, a pipeline fragment that ends in a muxer.
pub fn write(path: &Path, encoding: &str) {
    let pictures = include_bytes!("../../../models/default/reference-pictures.rgb");
    let (field, ball) = pictures.split_at(pictures.len() / 2);
    let raw = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&raw, [field.repeat(40), ball.repeat(40), field.repeat(40)].concat()).unwrap();
    launch(&format!(
        "filesrc location={} ! rawvideoparse format=rgb width=224 height=224 framerate=10/1 ! videoconvert \
         ! video/x-raw,format=I420 ! {encoding} ! filesink location=\"{}\"",
        raw.path().display(),
        path.display()
    ));
}

pub fn write_mp4(path: &Path) {
    write(path, &format!("{H264} ! mp4mux faststart=true"));
}
