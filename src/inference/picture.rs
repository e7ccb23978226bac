//! From a picture to a model's input.

use anyhow::{Result, ensure};
use momentd_resize::Resizer;
use ndarray::Array4;
use serde::Deserialize;

use crate::files::jpeg::Rgba;

/// The one way of preparing a picture that momentd implements.
const RESIZE: &str = "squash-bilinear";

#[derive(Clone, Debug, Deserialize)]
pub struct ImageInput {
    pub size: u32,
    pub resize: String,
    pub mean: f32,
    pub std: f32,
}

impl ImageInput {
    pub fn check(&self) -> Result<()> {
        ensure!(self.resize == RESIZE, "this momentd cannot resize by {:?}", self.resize);
        ensure!((1..=2048).contains(&self.size), "its pictures are not from 1 to 2048 pixels a side");
        Ok(())
    }

    /// `pixels` is a square of the right size, with `step` bytes a pixel of which the first three are RGB.
    pub fn of_square(&self, pixels: &[u8], step: usize) -> Result<Array4<f32>> {
        let size = self.size as usize;
        ensure!(pixels.len() == size * size * step, "the picture is not {size} x {size}");
        Ok(Array4::from_shape_fn((1, 3, size, size), |(_, channel, y, x)| {
            (f32::from(pixels[(y * size + x) * step + channel]) / 255.0 - self.mean) / self.std
        }))
    }

    pub fn of_rgba(&self, rgba: &[u8], width: u32, height: u32) -> Result<Array4<f32>> {
        if [width, height] == [self.size; 2] {
            return self.of_square(rgba, 4);
        }
        self.of_square(&Resizer::default().whole(rgba, [width, height], [self.size; 2])?, 4)
    }

    pub fn of_jpeg(&self, jpeg: &[u8]) -> Result<Array4<f32>> {
        let Rgba { pixels, width, height } = Rgba::decode(jpeg)?;
        self.of_rgba(&pixels, width, height)
    }
}
