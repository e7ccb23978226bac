//! Puts frames in the form that MP4 has, with the decoder's settings before each key frame. No picture changes.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use gstreamer::{self as gst, prelude::*};

use super::tap::Compressed;
use crate::archive::{Codec, Kind, VideoFormat};
use crate::sync::lock;

pub struct Parsed {
    pub kind: Kind,
    pub format: Arc<VideoFormat>,
    pub data: Arc<[u8]>,
}

/// GStreamer's parser between two pads of our own, so that a frame comes out in the call that puts it in.
struct Element {
    codec: Codec,
    element: gst::Element,
    input: gst::Pad,
    output: gst::Pad,
    made: Arc<Mutex<Vec<gst::Buffer>>>,
}

impl Element {
    fn new(codec: Codec, caps: &gst::Caps) -> Result<Self> {
        let element =
            gst::ElementFactory::make(&format!("{codec}parse")).property("config-interval", -1).build()?;
        let packing = if codec == Codec::H264 { "avc" } else { "hvc1" };
        let wanted = gst::Caps::builder(format!("video/x-{codec}"))
            .field("stream-format", packing)
            .field("alignment", "au");
        let template = gst::PadTemplate::new(
            "sink",
            gst::PadDirection::Sink,
            gst::PadPresence::Always,
            &wanted.build(),
        )?;
        let made = Arc::<Mutex<Vec<_>>>::default();
        let kept = made.clone();
        let output = gst::Pad::builder_from_template(&template)
            .event_function(|_, _, _| true)
            .chain_function(move |_, _, buffer| {
                lock(&kept).push(buffer);
                Ok(gst::FlowSuccess::Ok)
            })
            .build();
        let input = gst::Pad::new(gst::PadDirection::Src);
        input.link(&element.static_pad("sink").context("the parser has no input")?)?;
        element.static_pad("src").context("the parser has no output")?.link(&output)?;
        output.set_active(true).and(input.set_active(true))?;
        element.set_state(gst::State::Playing)?;
        input.push_event(gst::event::StreamStart::new("video"));
        input.push_event(gst::event::Caps::new(caps));
        input.push_event(gst::event::Segment::new(&gst::FormattedSegment::<gst::ClockTime>::new()));
        Ok(Self { codec, element, input, output, made })
    }

    fn format(&self, rotation: u16) -> Option<VideoFormat> {
        let caps = self.output.current_caps()?;
        let caps = caps.structure(0)?;
        let side = |name| u16::try_from(caps.get::<i32>(name).ok()?).ok();
        let aspect = caps.get::<gst::Fraction>("pixel-aspect-ratio").ok().filter(|ratio| ratio.numer() > 0);
        Some(VideoFormat {
            codec: self.codec,
            config: caps.get::<gst::Buffer>("codec_data").ok()?.map_readable().ok()?.to_vec(),
            width: side("width")?,
            height: side("height")?,
            pixel_aspect: aspect
                .map_or([1, 1], |ratio| [ratio.numer(), ratio.denom()].map(i32::unsigned_abs)),
            rotation,
        })
    }
}

impl Drop for Element {
    fn drop(&mut self) {
        let _ = self.element.set_state(gst::State::Null);
    }
}

#[derive(Default)]
pub struct Parser {
    element: Option<Element>,
    /// That of the latest key frame.
    format: Option<Arc<VideoFormat>>,
}

impl Parser {
    /// `None` for a frame that cannot be used, such as one before the first key frame.
    pub fn parse(&mut self, frame: &Compressed) -> Result<Option<Parsed>> {
        let element = match self.element.take().filter(|element| element.codec == frame.codec) {
            Some(element) => element,
            None => Element::new(frame.codec, &frame.caps).context("cannot start GStreamer's parser")?,
        };
        let element = self.element.insert(element);
        if element.input.current_caps().as_ref() != Some(&frame.caps) {
            element.input.push_event(gst::event::Caps::new(&frame.caps));
        }
        // The stream's own times may be missing or wild, and the parser would drop frames for that.
        let mut buffer = frame.buffer.copy();
        let time = gst::ClockTime::from_mseconds(frame.serial);
        buffer.make_mut().set_pts(time);
        buffer.make_mut().set_dts(time);
        if element.input.push(buffer).is_err() {
            *self = Self::default();
            return Ok(None);
        }
        let (mut data, mut kind) = (Vec::new(), Kind::Delta);
        for part in std::mem::take(&mut *lock(&element.made)) {
            data.extend_from_slice(&part.map_readable()?);
            if !part.flags().contains(gst::BufferFlags::DELTA_UNIT) {
                kind = Kind::Key;
            }
        }
        if kind == Kind::Key {
            self.format = element.format(frame.rotation).map(Arc::new);
        }
        Ok(self.format.clone().filter(|_| !data.is_empty()).map(|format| Parsed {
            kind,
            format,
            data: data.into(),
        }))
    }
}
