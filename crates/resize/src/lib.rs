//! Scales RGBA pictures by a bilinear convolution, as the encoder's own preprocessing does.
//!
//! The library is generic, and so is compiled where it is called. In a crate of its own, it is optimised even when
//! momentd is not.

use anyhow::Result;
use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions};

/// Keeps its working memory from one picture to the next.
#[derive(Default)]
pub struct Resizer(fast_image_resize::Resizer);

impl Resizer {
    /// Sizes are a width and a height.
    pub fn whole(&mut self, rgba: &[u8], size: [u32; 2], to: [u32; 2]) -> Result<Vec<u8>> {
        self.part(rgba, size, [(0, size[0]), (0, size[1])], to)
    }

    /// `part` is the first pixel and the number of pixels, across and down.
    pub fn part(
        &mut self,
        rgba: &[u8],
        size: [u32; 2],
        part: [(u32, u32); 2],
        to: [u32; 2],
    ) -> Result<Vec<u8>> {
        let [(left, width), (top, height)] = part;
        let options = ResizeOptions::new()
            .resize_alg(ResizeAlg::Convolution(FilterType::Bilinear))
            .use_alpha(false)
            .crop(left.into(), top.into(), width.into(), height.into());
        let source = ImageRef::new(size[0], size[1], rgba, PixelType::U8x4)?;
        let mut scaled = Image::new(to[0], to[1], PixelType::U8x4);
        self.0.resize(&source, &mut scaled, &options)?;
        Ok(scaled.into_vec())
    }
}
