//! Builds GStreamer pipelines from the templates in `pipelines/`.
//!
//! Paths, URLs and passwords are set as properties, and never pasted into a description.

use anyhow::{Context, Result, anyhow, ensure};
use gstreamer::{self as gst, glib, prelude::*};

use crate::config::{Decoder, Source};
use crate::files;

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../pipelines/", $name, ".gst"))
    };
}

/// The decoders to try, in order. Never `Auto`.
pub fn decoders(source: &Source, wanted: Decoder) -> Result<Vec<Decoder>> {
    gst::init().context("cannot start GStreamer")?;
    let jetson = ["nvv4l2decoder", "nvvidconv"].iter().all(|name| gst::ElementFactory::find(name).is_some());
    Ok(choose(source, wanted, jetson))
}

fn choose(source: &Source, wanted: Decoder, jetson: bool) -> Vec<Decoder> {
    match (source, wanted) {
        // Only nvvidconv can read the memory that a CSI camera fills.
        (Source::Csi { .. }, _) => vec![Decoder::Nvidia],
        // The hardware does not take every profile and pixel format.
        (_, Decoder::Auto) if jetson => vec![Decoder::Nvidia, Decoder::Software],
        (_, Decoder::Auto) => vec![Decoder::Software],
        (_, wanted) => vec![wanted],
    }
}

fn description(source: &Source, decoder: Decoder) -> String {
    let head = match source {
        Source::File { .. } => template!("file"),
        Source::Rtsp { .. } => template!("rtsp"),
        Source::V4l2 { .. } => template!("v4l2"),
        Source::Csi { .. } => template!("csi"),
        Source::Pipeline(text) => &text.0,
    };
    let tail =
        if decoder == Decoder::Nvidia { template!("decode-nvidia") } else { template!("decode-software") };
    let lines = head.lines().chain(["!"]).chain(tail.lines());
    lines.filter(|line| !line.trim_start().starts_with('#')).collect::<Vec<_>>().join(" ")
}

/// Removes from a library's error text whatever a source's settings should keep secret.
#[derive(Clone, Default)]
pub struct Redactor(Vec<String>);

impl Redactor {
    pub fn clean(&self, text: &str) -> String {
        let words: Vec<_> =
            text.split(' ').map(|word| if word.contains("://") { "<url>" } else { word }).collect();
        self.0
            .iter()
            .filter(|secret| !secret.is_empty())
            .fold(words.join(" "), |text, secret| text.replace(secret, "***"))
    }
}

/// The values in a custom pipeline that look like credentials.
fn secrets_in(pipeline: &str) -> Vec<String> {
    let sensitive = |key: &str| {
        ["pw", "pass", "key", "token", "secret"].iter().any(|word| key.to_lowercase().contains(word))
    };
    let pairs = pipeline.split_whitespace().filter_map(|word| word.split_once('='));
    pairs
        .filter(|(key, _)| sensitive(key))
        .map(|(_, value)| value.trim_matches(['"', '\'']).to_owned())
        .collect()
}

pub fn build(source: &Source, decoder: Decoder) -> Result<(gst::Pipeline, Redactor)> {
    let mut redactor =
        Redactor(if let Source::Pipeline(text) = source { secrets_in(&text.0) } else { Vec::new() });
    let pipeline =
        gst::parse::launch_full(&description(source, decoder), None, gst::ParseFlags::FATAL_ERRORS)
            .map_err(|error| {
                anyhow!("cannot build the GStreamer pipeline: {}", redactor.clean(error.message()))
            })?
            .downcast::<gst::Pipeline>()
            .map_err(|_| anyhow!("the description is not a pipeline"))?;
    let set = |property: &str, value: &str| -> Result<()> {
        ensure!(!value.contains('\0'), "the camera's {property} holds a NUL character");
        pipeline.by_name("source").context("the template has no source")?.set_property(property, value);
        Ok(())
    };
    match source {
        Source::File { path, .. } => set("location", path.to_str().context("the path is not valid UTF-8")?)?,
        Source::V4l2 { device } => set("device", device)?,
        Source::Csi { sensor } => {
            let element = pipeline.by_name("source").context("the template has no source")?;
            element.set_property_from_str("sensor-id", &sensor.to_string());
        }
        Source::Rtsp { url, login } => {
            set("location", &url.0)?;
            redactor.0.extend(url.0.split_once('?').map(|(_, query)| query.to_owned()));
            let from_file = login.password_file.as_deref().map(files::read_secret).transpose()?;
            let password = from_file.or(login.password.clone().map(|password| password.0));
            if let Some(username) = &login.username {
                set("user-id", username)?;
                set("user-pw", password.as_deref().unwrap_or_default())?;
            }
            redactor.0.extend(password);
        }
        Source::Pipeline(_) => {}
    }
    Ok((pipeline, redactor))
}

/// Has a Jetson's converter give the size that `sizer` picks for the stream's, which may change at any time.
pub fn scale_on_hardware(
    pipeline: &gst::Pipeline,
    sizer: impl Fn(u32, u32) -> [u32; 2] + Send + Sync + 'static,
) {
    let (Some(converter), Some(filter)) = (pipeline.by_name("nvconverter"), pipeline.by_name("nvsize"))
    else {
        return;
    };
    let Some(input) = converter.static_pad("sink") else { return };
    // The default takes the nearest pixel. Properties differ between boards, and a wrong one panics.
    let method = converter
        .find_property("interpolation-method")
        .and_then(|method| glib::EnumClass::with_type(method.value_type()));
    if let Some(smart) = method.and_then(|methods| methods.to_value_by_nick("Smart")) {
        converter.set_property_from_value("interpolation-method", &smart);
    }
    input.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |_, info| {
        if let Some(gst::EventView::Caps(event)) = info.event().map(|event| event.view())
            && let Ok(video) = gstreamer_video::VideoInfo::from_caps(event.caps())
        {
            let [width, height] = sizer(video.width(), video.height()).map(|side| side as i32);
            let caps = gst::Caps::builder("video/x-raw")
                .field("format", "RGBA")
                .field("width", width)
                .field("height", height);
            filter.set_property("caps", caps.build());
        }
        gst::PadProbeReturn::Ok
    });
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::config::{Login, Secret};
    use crate::ingest::capture::{Capture, Event};
    use crate::ingest::first_frame;
    use crate::ingest::frame::{Scaler, View};

    fn file(path: &str) -> Source {
        Source::File { path: path.into(), realtime: false }
    }

    #[test]
    fn a_jetson_tries_its_hardware_first() {
        assert_eq!(choose(&file("a"), Decoder::Auto, true), [Decoder::Nvidia, Decoder::Software]);
        assert_eq!(choose(&file("a"), Decoder::Auto, false), [Decoder::Software]);
        assert_eq!(choose(&file("a"), Decoder::Software, true), [Decoder::Software]);
        assert_eq!(choose(&Source::Csi { sensor: 0 }, Decoder::Auto, false), [Decoder::Nvidia]);
    }

    #[test]
    fn a_path_stays_a_path() {
        gst::init().unwrap();
        let path = "a \"b\" ! filesink location=c.mp4";
        let (pipeline, _) = build(&file(path), Decoder::Software).unwrap();
        assert_eq!(pipeline.by_name("source").unwrap().property::<String>("location"), path);
    }

    #[test]
    fn the_v4l2_template_takes_its_device() {
        gst::init().unwrap();
        let (pipeline, _) = build(&Source::V4l2 { device: "/dev/video7".into() }, Decoder::Software).unwrap();
        assert_eq!(pipeline.by_name("source").unwrap().property::<String>("device"), "/dev/video7");
    }

    /// The sizes that leave a Jetson's pipeline for frames of `size`. Stand-ins take the place of NVIDIA's elements.
    fn copied_out(source: &Source, (width, height): (u32, u32), crop: &str) -> [i32; 2] {
        gst::init().unwrap();
        let caps =
            |memory| format!("video/x-raw{memory},format=NV12,width={width},height={height},framerate=30/1");
        let [system, device] = ["", "(memory:NVMM)"].map(caps);
        let frames = format!("videotestsrc num-buffers=2 ! {system}");
        let camera = format!("fakesrc num-buffers=2 format=time ! {device} ! identity");
        // No free element reads device memory, so a CSI camera's frames end there, and others of their size go on.
        let copy = match source {
            Source::Csi { .. } => format!("capsfilter caps=\"{device}\" ! fakesink async=false {frames} !"),
            _ => String::new(),
        };
        let text = description(source, Decoder::Nvidia)
            .replace("nvarguscamerasrc name=source", &camera)
            .replace("filesrc name=source", &format!("{frames} ! jpegenc"))
            .replace(
                "nvvidconv name=nvconverter",
                &format!("{copy} videoscale name=nvconverter ! videoconvert"),
            );
        let pipeline = gst::parse::launch_full(&text, None, gst::ParseFlags::FATAL_ERRORS)
            .unwrap()
            .downcast::<gst::Pipeline>()
            .unwrap();
        let scaler = Scaler::new(
            || 224,
            [View { crop: crop.parse().unwrap(), gate: false, pictures: true, subjects: false }],
        );
        let capture = Capture::run((pipeline.clone(), Redactor::default()), source, scaler).unwrap();
        let mut events = std::iter::repeat_with(|| capture.next(Duration::from_secs(60)));
        let end = events.find(|event| !matches!(event, Event::Frame(..)));
        assert!(matches!(end, Some(Event::Ended(ending)) if ending.error.is_none()));
        let caps = pipeline.by_name("sink").unwrap().static_pad("sink").unwrap().current_caps().unwrap();
        ["width", "height"].map(|side| caps.structure(0).unwrap().get(side).unwrap())
    }

    #[test]
    fn a_jetson_scales_frames_as_far_as_their_zones_allow_before_it_copies_them_out() {
        for source in [Source::Csi { sensor: 0 }, file("a")] {
            assert_eq!(copied_out(&source, (1920, 1080), "0,0,1,1"), [796, 448]);
            assert_eq!(copied_out(&source, (1920, 1080), "0,0,0.2,0.2"), [1920, 1080]);
            assert_eq!(copied_out(&source, (320, 240), "0,0,1,1"), [320, 240]);
        }
    }

    #[test]
    fn a_thousand_failed_connections_leave_no_thread_or_descriptor() {
        // It is bound and does not listen, so it refuses.
        let closed = tokio::net::TcpSocket::new_v4().unwrap();
        closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let source = Source::Rtsp {
            url: Secret(format!("rtsp://{}/1", closed.local_addr().unwrap())),
            login: Login::default(),
        };
        let held_after = |tries| {
            for _ in 0..tries {
                assert!(first_frame(&source, Decoder::Software, Duration::from_secs(60)).is_err());
            }
            ["fd", "task"].map(|kind| files::entries(format!("/proc/self/{kind}").as_ref()).count())
        };
        let (before, after) = (held_after(10), held_after(1000));
        assert!((0..2).all(|kind| after[kind] < before[kind] + 20), "{before:?} became {after:?}");
    }

    #[test]
    fn errors_lose_urls_passwords_and_query_strings() {
        gst::init().unwrap();
        let login =
            Login { username: Some("me".into()), password: Some(Secret("p@ss".into())), password_file: None };
        let source = Source::Rtsp { url: Secret("rtsp://127.0.0.1/1?token=abc".into()), login };
        let (_, redactor) = build(&source, Decoder::Software).unwrap();
        assert_eq!(
            redactor.clean("rtsp://127.0.0.1/1 refused p@ss and token=abc"),
            "<url> refused *** and ***"
        );
        let custom = Source::Pipeline(Secret("videotestsrc is-live=hunter2 user-pw=hunter2".into()));
        assert!(!build(&custom, Decoder::Software).err().unwrap().to_string().contains("hunter2"));
    }
}
