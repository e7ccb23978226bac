//! A base bundle: the encoders, the head and reference outputs. The daemon knows a model only through its manifest.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ndarray::Array2;
use serde::Deserialize;

use super::package::{Package, Slot};
use super::picture::ImageInput;
use super::weights::{Download, Published};
use crate::archive::store::Space;
use crate::digest::Digest;
use crate::grounding::{GRID, Settings};

/// The graphs that point into the encoder's weights, and so must lie beside them.
const ENCODER_GRAPHS: [&str; 4] = ["vision.onnx", "vision-int8.onnx", "text.onnx", "text-int8.onnx"];

#[derive(Debug, Deserialize)]
pub struct Manifest {
    pub encoder: Encoder,
    pub codec: Codec,
    pub thresholds: Thresholds,
}

#[derive(Debug, Deserialize)]
pub struct Encoder {
    #[serde(flatten)]
    pub published: Published,
    pub dimensions: usize,
    pub image: ImageInput,
    pub text: TextInput,
}

#[derive(Clone, Debug, Deserialize)]
pub struct TextInput {
    pub tokens: usize,
    /// Where the float32 token table starts in the weights file.
    pub table_offset: usize,
}

#[derive(Debug, Deserialize)]
pub struct Codec {
    grid: usize,
    alpha: f64,
    max_frames: usize,
}

impl Codec {
    pub(super) fn check(&self) -> Result<()> {
        ensure!(self.grid == GRID, "its grid is {} wide, not {GRID}", self.grid);
        ensure!(self.max_frames >= 16, "its windows have fewer than 16 frames");
        Ok(())
    }

    pub(super) fn settings(&self) -> Settings {
        Settings { alpha: self.alpha, max_frames: self.max_frames }
    }
}

#[derive(Debug, Deserialize)]
pub struct Thresholds {
    pub min_confidence: f64,
    /// How near to the reference a provider's embeddings must be.
    pub reference_cosine: f32,
}

/// What PyTorch gives for the reference inputs.
#[derive(Deserialize)]
pub struct Reference {
    pub pictures: Vec<Vec<f32>>,
    pub texts: Vec<ReferenceText>,
    pub window: ReferenceWindow,
}

#[derive(Deserialize)]
pub struct ReferenceText {
    pub text: String,
    pub tokens: Vec<u32>,
    pub embedding: Vec<f32>,
}

#[derive(Deserialize)]
pub struct ReferenceWindow {
    pub query: Vec<f32>,
    /// Start, end and confidence, best first: by the head alone, and once judged.
    pub modes: Vec<[f64; 3]>,
    pub moments: Vec<[f64; 3]>,
}

pub struct Bundle {
    pub manifest: Manifest,
    pub reference: Reference,
    pub package: Package,
    /// Equal for two bundles whose encoders are the same in every way.
    pub(super) encoder_digest: Digest,
}

impl Bundle {
    pub fn new(package: Package) -> Result<Self> {
        let manifest: Manifest = package.details(Slot::Base)?;
        let encoder = &manifest.encoder;
        manifest.codec.check()?;
        encoder.image.check()?;
        ensure!(encoder.dimensions > 0, "its embeddings have no dimensions");
        let threshold = manifest.thresholds.min_confidence;
        ensure!((0.0..1.0).contains(&threshold), "its min_confidence is not from 0 to under 1");
        encoder.published.check()?;
        let reference: Reference = package.reference()?;
        ensure!(
            !reference.pictures.is_empty()
                && !reference.texts.is_empty()
                && !reference.window.modes.is_empty()
                && !reference.window.moments.is_empty(),
            "reference.json lacks an output for one of the models"
        );
        let width = reference.window.query.len();
        ensure!(width == encoder.dimensions, "reference.json's query has {width} dimensions");
        let graphs = ENCODER_GRAPHS.map(|name| package.hashed(name).ok().map(|(hash, _)| hash));
        let encoder_digest = Digest::of(format!("{encoder:?} {graphs:?}").as_bytes());
        Ok(Self { manifest, reference, package, encoder_digest })
    }

    /// One row a frame.
    pub(super) fn reference_window(&self) -> Result<Array2<f32>> {
        let values =
            self.package.file("reference-window.f32")?.chunks_exact(4).map(bytemuck::pod_read_unaligned);
        let (values, width): (Vec<f32>, _) = (values.collect(), self.manifest.encoder.dimensions);
        ensure!(values.len() / width >= 2, "the reference window is too short");
        Array2::from_shape_vec((values.len() / width, width), values).context("reference-window.f32")
    }

    pub fn space(&self) -> Space {
        let Encoder { published, image, dimensions, .. } = &self.manifest.encoder;
        Space {
            encoder: format!("sha256:{}", published.weights.sha256),
            preprocessing: format!("{}-{}/{}/{}", image.resize, image.size, image.mean, image.std),
            dimensions: *dimensions,
        }
    }

    pub fn settings(&self) -> Settings {
        self.manifest.codec.settings()
    }

    pub fn published(&self) -> &Published {
        &self.manifest.encoder.published
    }

    /// The path of a file that `momentd setup` fetched.
    pub fn installed(&self, assets_dir: &Path, file: &Download) -> Result<PathBuf> {
        self.published().installed(assets_dir, file, "encoder", "momentd setup")
    }

    pub(super) fn placed_graph(&self, assets_dir: &Path, name: &str) -> Result<PathBuf> {
        self.published().placed_graph(assets_dir, &self.package, name)
    }

    pub fn place_graphs(&self, assets_dir: &Path) -> Result<()> {
        ENCODER_GRAPHS.iter().try_for_each(|name| self.placed_graph(assets_dir, name).map(drop))
    }
}
