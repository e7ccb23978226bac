//! Turns a decoded picture into a frame for each view of it, scaled for the encoder and for storage.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{PixelType, Resizer};
use gstreamer as gst;
use gstreamer_video::{VideoConverter, VideoFormat, VideoFrameRef, VideoInfo, prelude::*};

use super::cells::Cells;
use super::gate::Gate;
use crate::config::{Crop, MOST_ZONES};
use crate::model::resizing;

const PICTURE_SIDE: f64 = 640.0;
const JPEG_QUALITY: u8 = 75;
const LONGEST_SIDE: u32 = 8192;

/// RGBA throughout.
pub struct Frame {
    /// The encoder's input.
    pub square: Vec<u8>,
    picture: Option<Image<'static>>,
}

/// For each view, the latest frame that passed its gate. So an unchanged view gives the very same frame again.
pub type Frames = heapless::Vec<Arc<Frame>, { MOST_ZONES + 1 }>;

impl Frame {
    /// The picture as a JPEG; empty if pictures are not kept.
    pub fn jpeg(&self) -> Result<Vec<u8>> {
        let mut jpeg = Vec::new();
        if let Some(picture) = &self.picture {
            let (width, height) = (picture.width() as u16, picture.height() as u16);
            let encoder = jpeg_encoder::Encoder::new(&mut jpeg, JPEG_QUALITY);
            encoder.encode(picture.buffer(), width, height, jpeg_encoder::ColorType::Rgba)?;
        }
        Ok(jpeg)
    }
}

/// How the whole picture, or one zone of it, is looked at.
#[derive(Clone, Copy, Debug)]
pub struct View {
    pub crop: Crop,
    /// Whether unchanged frames skip the encoder.
    pub gate: bool,
    pub pictures: bool,
}

pub struct Scaler {
    resizer: Resizer,
    side: Box<dyn Fn() -> u32 + Send>,
    views: Vec<(View, Gate, Option<Arc<Frame>>)>,
}

fn sorted([a, b]: [f64; 2]) -> [f64; 2] {
    [a.min(b), a.max(b)]
}

fn to_rgba(frame: &VideoFrameRef<&gst::BufferRef>) -> Result<(gst::Buffer, VideoInfo)> {
    let from = frame.info();
    let builder = VideoInfo::builder(VideoFormat::Rgba, from.width(), from.height());
    let info = builder.fps(from.fps()).par(from.par()).interlace_mode(from.interlace_mode()).build()?;
    let mut buffer = gst::Buffer::with_size(info.size())?;
    VideoConverter::new(from, &info, None)?
        .frame_ref(frame, &mut VideoFrameRef::from_buffer_ref_writable(buffer.make_mut(), &info)?);
    Ok((buffer, info))
}

fn scale(
    resizer: &mut Resizer,
    rgba: &VideoFrameRef<&gst::BufferRef>,
    side: u32,
    view: View,
) -> Result<Frame> {
    let [(left, width), (top, height)] = view.crop.pixels(rgba.width(), rgba.height());
    // Rows may be padded: view them whole, and crop the padding away.
    let padded = rgba.plane_stride()[0] as u32 / 4;
    let source = ImageRef::new(padded, rgba.height(), rgba.plane_data(0)?, PixelType::U8x4)?;
    let options = resizing().crop(left.into(), top.into(), width.into(), height.into());
    let mut resize = |width: u32, height: u32| -> Result<Image<'static>> {
        let mut image = Image::new(width.max(1), height.max(1), PixelType::U8x4);
        resizer.resize(&source, &mut image, &options)?;
        Ok(image)
    };
    let square = resize(side, side)?.into_vec();
    let aspect = rgba.info().par();
    let shown_width = f64::from(width) * f64::from(aspect.numer().max(1)) / f64::from(aspect.denom().max(1));
    let shrink = (PICTURE_SIDE / shown_width.max(height.into())).min(1.0);
    let picture =
        view.pictures.then(|| resize((shown_width * shrink) as u32, (f64::from(height) * shrink) as u32));
    Ok(Frame { square, picture: picture.transpose()? })
}

impl Scaler {
    /// `side` gives that of the encoder's square, which a new model may change.
    pub fn new(side: impl Fn() -> u32 + Send + 'static, views: impl IntoIterator<Item = View>) -> Self {
        let views = views.into_iter().map(|view| (view, Gate::default(), None)).collect();
        Self { resizer: Resizer::new(), side: Box::new(side), views }
    }

    /// Gives the smallest size of a frame that still has enough pixels for every view, whichever way up it is shown.
    pub fn sizer(&self) -> impl Fn(u32, u32) -> [u32; 2] + use<> {
        // Twice the encoder's, so that the last step, with the encoder's own filter, smooths the hardware's aliasing.
        let (side, views) =
            (2.0 * f64::from((self.side)()), Vec::from_iter(self.views.iter().map(|view| view.0)));
        move |width, height| {
            let needed = |view: &View, (across, down)| {
                let [short, long] =
                    sorted(view.crop.pixels(across, down).map(|(_, length)| f64::from(length)));
                (side / short).max(if view.pictures { PICTURE_SIDE / long } else { 0.0 })
            };
            let each =
                views.iter().flat_map(|view| [needed(view, (width, height)), needed(view, (height, width))]);
            let share = each.fold(0.0, f64::max);
            [width, height].map(|length| {
                ((f64::from(length) * share / 2.0).round().min(f64::from(length)) as u32 * 2).min(length)
            })
        }
    }

    /// Converts and scales the picture only for the views in which it has changed.
    pub fn frames(&mut self, sample: &gst::Sample) -> Result<Frames> {
        let info = VideoInfo::from_caps(sample.caps().context("a frame has no format")?)?;
        let (width, height) = (info.width(), info.height());
        ensure!(
            width.max(height) <= LONGEST_SIDE,
            "frames are {width} x {height}; the limit is {LONGEST_SIDE} a side"
        );
        let decoded =
            VideoFrameRef::from_buffer_ref_readable(sample.buffer().context("a frame has no data")?, &info)?;
        for (view, gate, latest) in &mut self.views {
            if !view.gate || gate.passes(Cells::of(&decoded, view.crop)?) {
                *latest = None;
            }
        }
        let needed = info.format() != VideoFormat::Rgba && self.views.iter().any(|view| view.2.is_none());
        let converted = needed.then(|| to_rgba(&decoded)).transpose()?;
        let rgba = match &converted {
            Some((buffer, info)) => VideoFrameRef::from_buffer_ref_readable(buffer.as_ref(), info)?,
            None => decoded,
        };
        let frame = |(view, _, latest): &mut (View, Gate, Option<Arc<Frame>>)| match latest {
            Some(frame) => Ok(frame.clone()),
            None => {
                Ok(latest.insert(Arc::new(scale(&mut self.resizer, &rgba, (self.side)(), *view)?)).clone())
            }
        };
        self.views.iter_mut().map(frame).collect()
    }
}

#[cfg(test)]
mod tests {
    use gstreamer::prelude::*;
    use gstreamer_app::AppSink;

    use super::*;

    /// For the whole picture and for its right half, the frames that are new.
    fn new_frames(source: &str, format: &str) -> [Vec<usize>; 2] {
        gst::init().unwrap();
        let description =
            format!("{source} ! videoconvert ! video/x-raw,format={format} ! appsink name=a sync=0");
        let pipeline = gst::parse::launch(&description).unwrap().downcast::<gst::Pipeline>().unwrap();
        let sink = pipeline.by_name("a").unwrap().downcast::<AppSink>().unwrap();
        pipeline.set_state(gst::State::Playing).unwrap();
        let crops = [Crop::WHOLE, "0.5,0,1,1".parse().unwrap()];
        let mut scaler = Scaler::new(|| 8, crops.map(|crop| View { crop, gate: true, pictures: false }));
        let frames: Vec<Frames> =
            std::iter::from_fn(|| sink.pull_sample().ok()).map(|s| scaler.frames(&s).unwrap()).collect();
        pipeline.set_state(gst::State::Null).unwrap();
        let new = |view: usize, i: usize| i == 0 || !Arc::ptr_eq(&frames[i][view], &frames[i - 1][view]);
        [0, 1].map(|view| (0..frames.len()).filter(|i| new(view, *i)).collect())
    }

    #[test]
    fn a_real_clock_over_real_noise_is_not_a_change() {
        let layer = |pattern| {
            format!(
                "videotestsrc num-buffers=140 pattern={pattern} ! video/x-raw,width=640,height=360,framerate=2/1"
            )
        };
        let mixer = "compositor name=mix sink_1::alpha=0.06 ! timeoverlay";
        let [whole, _] =
            new_frames(&format!("{} ! mix. {} ! mix. {mixer}", layer("smpte75"), layer("snow")), "I420");
        assert!(whole.len() > 1 && whole.iter().all(|frame| *frame <= 12), "{whole:?}");
    }

    #[test]
    fn a_zone_sees_only_its_own_change_in_every_format() {
        let source =
            "videotestsrc num-buffers=3 pattern=blink ! video/x-raw,width=30,height=41 ! videobox right=-45";
        for format in ["I420", "NV12", "RGBA"] {
            assert_eq!(new_frames(source, format), [vec![0, 1, 2], vec![0]], "{format}");
        }
    }
}
