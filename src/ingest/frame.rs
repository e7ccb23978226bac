//! A sampled frame, scaled for the encoder and for storage.

use anyhow::{Context, Result, ensure};
use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};
use gstreamer as gst;
use gstreamer_video::{VideoFrameRef, VideoInfo, prelude::*};

const PICTURE_SIDE: f64 = 640.0;
const JPEG_QUALITY: u8 = 75;
const LONGEST_SIDE: u32 = 8192;

/// RGBA throughout.
pub struct Frame {
    /// The encoder's input.
    pub square: Vec<u8>,
    picture: Option<Image<'static>>,
}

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

pub struct Scaler {
    resizer: Resizer,
    side: u32,
    pictures: bool,
}

impl Scaler {
    pub fn new(side: u32, pictures: bool) -> Self {
        Self { resizer: Resizer::new(), side, pictures }
    }

    pub fn scale(&mut self, sample: &gst::Sample) -> Result<Frame> {
        let info = VideoInfo::from_caps(sample.caps().context("a frame has no format")?)?;
        let (width, height) = (info.width(), info.height());
        ensure!(
            width.max(height) <= LONGEST_SIDE,
            "frames are {width} x {height}; the limit is {LONGEST_SIDE} a side"
        );
        let frame =
            VideoFrameRef::from_buffer_ref_readable(sample.buffer().context("a frame has no data")?, &info)?;
        // Rows may be padded: view them whole, and crop the padding away.
        let source =
            ImageRef::new(frame.plane_stride()[0] as u32 / 4, height, frame.plane_data(0)?, PixelType::U8x4)?;
        // A bilinear convolution is what the encoder's own preprocessing does.
        let options = ResizeOptions::new()
            .resize_alg(ResizeAlg::Convolution(FilterType::Bilinear))
            .use_alpha(false)
            .crop(0.0, 0.0, width.into(), height.into());
        let mut resize = |width: u32, height: u32| -> Result<Image<'static>> {
            let mut image = Image::new(width.max(1), height.max(1), PixelType::U8x4);
            self.resizer.resize(&source, &mut image, &options)?;
            Ok(image)
        };
        let square = resize(self.side, self.side)?.into_vec();
        let shown_width =
            f64::from(width) * f64::from(info.par().numer().max(1)) / f64::from(info.par().denom().max(1));
        let shrink = (PICTURE_SIDE / shown_width.max(height.into())).min(1.0);
        let picture =
            self.pictures.then(|| resize((shown_width * shrink) as u32, (f64::from(height) * shrink) as u32));
        Ok(Frame { square, picture: picture.transpose()? })
    }
}
