//! JPEG to and from RGBA.

use anyhow::{Context, Result};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

/// That of stored pictures.
pub const QUALITY: u8 = 75;
/// A small file can claim any size, and some come from clients.
const LONGEST_SIDE: usize = 2048;

pub struct Rgba {
    pub pixels: Vec<u8>,
    pub width: u32,
    pub height: u32,
}

impl Rgba {
    pub fn decode(jpeg: &[u8]) -> Result<Self> {
        let options = DecoderOptions::default().set_max_width(LONGEST_SIDE).set_max_height(LONGEST_SIDE);
        let mut decoder = JpegDecoder::new_with_options(
            ZCursor::new(jpeg),
            options.jpeg_set_out_colorspace(ColorSpace::RGBA),
        );
        let pixels = decoder.decode().context("the JPEG cannot be decoded")?;
        let (width, height) = decoder.dimensions().context("the JPEG has no size")?;
        Ok(Self { pixels, width: width as u32, height: height as u32 })
    }
}

pub fn encode(rgba: &[u8], [width, height]: [u32; 2], quality: u8) -> Result<Vec<u8>> {
    let mut jpeg = Vec::new();
    let encoder = jpeg_encoder::Encoder::new(&mut jpeg, quality);
    encoder.encode(rgba, width as u16, height as u16, jpeg_encoder::ColorType::Rgba)?;
    Ok(jpeg)
}
