//! The image encoder.

use anyhow::{Result, ensure};
use ndarray::Array4;

use super::bundle::{Bundle, ImageInput};
use super::provider::{self, Placement};
use super::runner::Runner;
use super::{check_embedding, check_unit};
use crate::config::Config;
use crate::sync::both;

const NICENESS: i32 = 5;

pub struct Vision {
    runner: Runner,
    input: ImageInput,
    pub placement: Placement,
}

/// `pixels` is a square of the encoder's size, with `step` bytes a pixel of which the first three are RGB.
fn encode(runner: &Runner, input: &ImageInput, pixels: &[u8], step: usize) -> Result<Vec<f32>> {
    let size = input.size as usize;
    ensure!(pixels.len() == size * size * step, "the picture is not {size} x {size}");
    let planes = Array4::from_shape_fn((1, 3, size, size), |(_, channel, y, x)| {
        (f32::from(pixels[(y * size + x) * step + channel]) / 255.0 - input.mean) / input.std
    });
    let [embedding] = runner.run(vec![("pixels", planes.into_dyn())], ["embedding"])?;
    Ok(embedding)
}

impl Vision {
    /// Its threads yield to all others, so that frames take neither a question's nor a decoder's time.
    pub fn load(config: &Config, bundle: &Bundle) -> Result<Self> {
        // On Linux a priority belongs to one thread, and to those that it starts.
        let load = || {
            if let Err(error) = rustix::process::nice(NICENESS) {
                tracing::debug!("the image encoder keeps its priority: {error}");
            }
            Self::place(config, bundle)
        };
        both(load, || ()).0
    }

    fn place(config: &Config, bundle: &Bundle) -> Result<Self> {
        let input = bundle.manifest.encoder.image.clone();
        let (pictures, expected) = (bundle.file("reference-pictures.rgb")?, &bundle.reference.pictures);
        ensure!(pictures.len() >= expected.len(), "the bundle's reference pictures are missing");
        let (runner, placement) = provider::place(config, bundle, "vision", |runner| {
            pictures.chunks(pictures.len() / expected.len()).zip(expected).try_for_each(
                |(picture, expected)| {
                    check_embedding(
                        &encode(runner, &input, picture, 3)?,
                        expected,
                        bundle.manifest.thresholds.reference_cosine,
                    )
                },
            )
        })?;
        Ok(Self { runner, input, placement })
    }

    /// The side of the square that [`Self::encode`] takes.
    pub fn size(&self) -> u32 {
        self.input.size
    }

    /// The unit embedding of an RGBA square.
    pub fn encode(&self, rgba: &[u8]) -> Result<Vec<f32>> {
        let embedding = encode(&self.runner, &self.input, rgba, 4)?;
        check_unit(&embedding)?;
        Ok(embedding)
    }
}
