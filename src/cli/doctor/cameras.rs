//! GStreamer's elements, and a frame from each camera.

use std::path::Path;
use std::thread;

use gstreamer as gst;

use super::Check;
use crate::archive::{CameraState, CameraStatus, paused_cameras};
use crate::cli::print;
use crate::config::{Camera, Config, Source};
use crate::daemon::DeviceStatus;
use crate::ingest;
use crate::name::Name;

/// With the package that has them, after `gstreamer1.0-`.
const NEEDED: [(&str, &[&str]); 4] = [
    ("plugins-base", &["decodebin", "videoconvert", "appsink"]),
    ("plugins-good", &["rtspsrc", "souphttpsrc", "videoflip", "qtdemux", "jpegdec"]),
    ("plugins-bad", &["h264parse", "h265parse", "x265enc"]),
    ("libav", &["avdec_h264", "avdec_h265"]),
];

pub fn check_decoders() -> Vec<Check> {
    if let Err(error) = gst::init() {
        return vec![Check::fail("decoders", error, "install GStreamer")];
    }
    let lacks = |name: &&str| gst::ElementFactory::find(name).is_none();
    let missing = Vec::from_iter(NEEDED.iter().flat_map(|(_, names)| names.iter().copied()).filter(lacks));
    let packages = NEEDED.iter().filter(|(_, names)| names.iter().any(lacks));
    let install = packages
        .fold("apt install".into(), |command: String, (name, _)| format!("{command} gstreamer1.0-{name}"));
    let has_nvidia = !["nvv4l2decoder", "nvvidconv"].iter().any(lacks);
    let decoders = if !missing.is_empty() {
        Check::fail("decoders", format!("GStreamer lacks {}", missing.join(", ")), &install)
    } else if !has_nvidia && Path::new("/etc/nv_tegra_release").exists() {
        let fix = "apt install nvidia-l4t-gstreamer; if it is there, check the devices below, and delete GStreamer's registry cache";
        Check::fail("decoders", "NVIDIA's elements are missing, so this Jetson decodes on its CPU", fix)
    } else if has_nvidia {
        Check::ok("decoders", "NVIDIA's, and software ones")
    } else {
        Check::ok("decoders", "H.264, H.265 and MJPEG, in software")
    };
    let clips = match ["x264enc", "openh264enc"].into_iter().find(|name| !lacks(name)) {
        Some(encoder) => Check::ok("clips", format!("are made with {encoder}")),
        None => {
            Check::warn("clips", "GStreamer has no H.264 encoder", "apt install gstreamer1.0-plugins-ugly")
        }
    };
    vec![decoders, clips]
}

fn examine(config: &Config, name: &Name, camera: &Camera, status: Option<&DeviceStatus>) -> Check {
    let title = format!("camera {name}");
    let fail = |error: &str| {
        let (cause, step) = ingest::cause_and_step(&camera.source, error);
        Check::fail(&title, cause, step)
    };
    let no_video = |error: &str| {
        let (cause, step) =
            error.split_once(". Next: ").unwrap_or((error, "make room on the disk, or release a hold"));
        Check::fail(&title, format!("keeps no video: {cause}"), step)
    };
    let try_second = |source: &Source| {
        let mut second = camera.clone();
        second.source = source.clone();
        ingest::try_camera(&second).err()
    };
    if camera.source == Source::Imports {
        return Check::ok(&title, "has no source, so it records nothing and has only imports");
    }
    if paused_cameras(&config.data_dir).is_ok_and(|paused| paused.contains(name)) {
        return Check::warn(&title, "is paused, so it was not tried", &format!("momentd resume {name}"));
    }
    match status.and_then(|status| status.cameras.get(name)) {
        Some(CameraStatus { error: Some(error), .. }) => fail(error),
        Some(CameraStatus { video_error: Some(error), .. }) => no_video(error),
        Some(CameraStatus { state: CameraState::Connecting, .. }) => {
            Check::warn(&title, "has given the daemon no frame yet", "run this again in a minute")
        }
        Some(CameraStatus { state: CameraState::Streaming, fps: fps @ ..1.8, .. }) => Check::warn(
            &title,
            format!("is examined at {fps} FPS, not 2"),
            "use fewer cameras or zones: see `momentd bench`",
        ),
        Some(known) => Check::ok(&title, format!("is {}", print::word(&known.state))),
        None => match ingest::try_camera(camera) {
            Ok(decoder) => match camera.video_source.as_ref().and_then(try_second) {
                Some(error) => no_video(&format!("its video_source fails: {error:#}")),
                None => Check::ok(&title, format!("gives frames, with the {decoder} decoder")),
            },
            Err(error) => fail(&format!("{error:#}")),
        },
    }
}

pub fn check(config: &Config, status: Option<&DeviceStatus>) -> Vec<Check> {
    let left_out = config.origins.left_out.iter().map(|(name, why)| {
        Check::fail(
            &format!("camera {name}"),
            why,
            "change that on the console's Cameras page, or in the settings",
        )
    });
    if config.cameras.is_empty() {
        let none = Check::warn(
            "cameras",
            "there are none",
            "add one in the console, or a [cameras.NAME] table with a source",
        );
        return left_out.chain([none]).collect();
    }
    thread::scope(|scope| {
        let start = |(name, camera)| scope.spawn(move || examine(config, name, camera, status));
        let each = Vec::from_iter(config.cameras.iter().map(start));
        each.into_iter().map(|check| check.join().expect("a check does not panic")).chain(left_out).collect()
    })
}
