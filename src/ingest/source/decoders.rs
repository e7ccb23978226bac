//! Which decoder a pipeline gets, and what a Jetson's needs.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gstreamer::{self as gst, glib, prelude::*};

use super::pipeline::{Diagnostics, SharedDiagnostics};
use crate::config::{Decoder, Source};
use crate::sync::lock;

const HARDWARE: &str = "nvv4l2decoder";
/// A pipeline on the hardware decoder that takes longer than this to shut down is left behind.
const SHUTDOWN: Duration = Duration::from_secs(3);
/// Each of those keeps its threads and memory, so with this many no more are started.
const MOST_HUNG: usize = 16;
static HUNG: AtomicUsize = AtomicUsize::new(0);

/// The decoders to try, in order. Never `Auto`.
pub fn to_try(source: &Source, wanted: Decoder) -> Result<Vec<Decoder>> {
    gst::init().context("cannot start GStreamer")?;
    let jetson = [HARDWARE, "nvvidconv"].iter().all(|name| gst::ElementFactory::find(name).is_some());
    let works = HUNG.load(Ordering::Relaxed) < MOST_HUNG;
    let decoders = choose(source, wanted, jetson && works);
    ensure!(works || decoders == [Decoder::Software], "the hardware decoder hangs again and again");
    Ok(decoders)
}

/// A decoder that hangs in its driver never lets go, and would take the camera's thread with it.
pub fn shut_down_aside(shut_down: impl FnOnce() + Send + 'static) {
    let (done, waiting) = mpsc::sync_channel(0);
    thread::spawn(move || {
        shut_down();
        if done.send(()).is_err() {
            HUNG.fetch_sub(1, Ordering::Relaxed);
        }
    });
    if waiting.recv_timeout(SHUTDOWN).is_err() {
        HUNG.fetch_add(1, Ordering::Relaxed);
        tracing::warn!("the hardware decoder does not shut down, and is left behind");
    }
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

/// The one that really gave the frames.
pub fn used(seen: &Diagnostics) -> Decoder {
    seen.decoder.unwrap_or(Decoder::Software)
}

/// Depayloaders, parsers and demuxers are not.
pub fn is_decoder(factory: &gst::ElementFactory) -> bool {
    let class = factory.klass();
    class.contains("Decoder") && (class.contains("Video") || class.contains("Image"))
}

fn suits(factory: &gst::ElementFactory, caps: &gst::Caps, wanted: Decoder) -> bool {
    // NVIDIA's elements do not class themselves as hardware, so `force-sw-decoders` lets them through.
    let on_cpu = !factory.klass().contains("Hardware") && !factory.name().starts_with("nv");
    // nvjpegdec is made for still pictures, and nvv4l2decoder takes MJPEG only on some boards.
    let jpeg = caps.iter().any(|format| format.name() == "image/jpeg");
    if wanted == Decoder::Nvidia && !jpeg { factory.name() == HARDWARE } else { on_cpu }
}

/// Calls `note` for each buffer that passes one of the element's pads.
pub fn on_data(
    element: &gst::Element,
    pad: &str,
    diagnostics: &SharedDiagnostics,
    note: fn(&mut Diagnostics),
) -> Result<()> {
    let diagnostics = diagnostics.clone();
    let pad = element.static_pad(pad).with_context(|| format!("{} has no {pad} pad", element.name()))?;
    pad.add_probe(gst::PadProbeType::BUFFER | gst::PadProbeType::BUFFER_LIST, move |_, _| {
        note(&mut lock(&diagnostics));
        gst::PadProbeReturn::Ok
    });
    Ok(())
}

/// Keeps `decodebin` to one kind of decoder, and notes how that gets on.
pub fn steer(decodebin: &gst::Element, wanted: Decoder, diagnostics: &SharedDiagnostics) -> Result<()> {
    let results = glib::Type::from_name("GstAutoplugSelectResult").and_then(glib::EnumClass::with_type);
    let results = results.context("decodebin cannot be told which decoder to take")?;
    decodebin.connect("autoplug-select", false, move |values| {
        let offer = values[2].get::<gst::Caps>().ok().zip(values[3].get::<gst::ElementFactory>().ok());
        let skip =
            offer.is_some_and(|(caps, factory)| is_decoder(&factory) && !suits(&factory, &caps, wanted));
        results.to_value_by_nick(if skip { "skip" } else { "try" })
    });
    // Raw video needs no decoder, but the rest of the pipeline is still of this kind.
    lock(diagnostics).decoder = Some(wanted);
    on_data(decodebin, "sink", diagnostics, |seen| seen.flowed = true)?;
    let diagnostics = diagnostics.clone();
    decodebin.downcast_ref::<gst::Bin>().context("decodebin is no bin")?.connect_element_added(
        move |_, element| {
            let Some(factory) = element.factory().filter(is_decoder) else { return };
            lock(&diagnostics).decoder =
                Some(if factory.name() == HARDWARE { Decoder::Nvidia } else { Decoder::Software });
            let watched = on_data(element, "sink", &diagnostics, |seen| seen.decoding = true)
                .and_then(|()| on_data(element, "src", &diagnostics, |seen| seen.decoding = false));
            if let Err(error) = watched {
                tracing::debug!("{error}");
            }
        },
    );
    Ok(())
}

/// Has a Jetson's converter give the size that `sizer` picks for the stream's.
///
/// The converter may keep its first buffers when that changes, and spoil the picture. So the stream ends there.
pub fn scale_on_hardware(
    pipeline: &gst::Pipeline,
    sizer: impl Fn(u32, u32) -> [u32; 2] + Send + Sync + 'static,
    diagnostics: &SharedDiagnostics,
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
    let (first, diagnostics) = (OnceLock::new(), diagnostics.clone());
    input.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM | gst::PadProbeType::BUFFER, move |input, info| {
        if let Some(gst::EventView::Caps(event)) = info.event().map(|event| event.view())
            && let Ok(video) = gstreamer_video::VideoInfo::from_caps(event.caps())
        {
            let size = (video.width(), video.height());
            if first.get().is_some_and(|first| *first != size) {
                lock(&diagnostics).resized = true;
                gst::element_error!(filter, gst::StreamError::Format, ("the picture changed its size"));
            } else {
                let [width, height] = sizer(size.0, size.1).map(|side| side as i32);
                let caps = gst::Caps::builder("video/x-raw")
                    .field("format", "RGBA")
                    .field("width", width)
                    .field("height", height);
                filter.set_property("caps", caps.build());
            }
        } else if info.buffer().is_some()
            && first.get().is_none()
            && let Some(Ok(video)) =
                input.current_caps().map(|caps| gstreamer_video::VideoInfo::from_caps(&caps))
        {
            // Not from the first caps: a decoder may announce one size, and correct it before its first frame.
            first.get_or_init(|| (video.width(), video.height()));
        }
        // `Drop` on an input makes GStreamer 1.22 log a false alarm.
        if lock(&diagnostics).resized { gst::PadProbeReturn::Handled } else { gst::PadProbeReturn::Ok }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jetson_tries_its_hardware_first() {
        let file = Source::File { path: "a".into(), realtime: false };
        assert_eq!(choose(&file, Decoder::Auto, true), [Decoder::Nvidia, Decoder::Software]);
        assert_eq!(choose(&file, Decoder::Auto, false), [Decoder::Software]);
        assert_eq!(choose(&file, Decoder::Software, true), [Decoder::Software]);
        assert_eq!(choose(&Source::Csi { sensor: 0 }, Decoder::Auto, false), [Decoder::Nvidia]);
    }
}
