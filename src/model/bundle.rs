//! A bundle: a manifest, graphs and reference outputs. The daemon knows a model only through its manifest.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use crate::files;
use crate::grounding::{GRID, Settings};
use crate::name::Name;
use crate::store::Space;

const FORMAT: u32 = 1;
const MANIFEST: &str = "manifest.json";
/// The one way of preparing a picture that `ingest` implements.
const RESIZE: &str = "squash-bilinear";
/// The graphs that point into the encoder's weights, and so must lie beside them.
const ENCODER_GRAPHS: [&str; 4] = ["vision.onnx", "vision-int8.onnx", "text.onnx", "text-int8.onnx"];

macro_rules! built_in {
    ($($name:literal),+) => { [$(($name, include_bytes!(concat!("../../models/default/", $name)).as_slice())),+] };
}

static BUILT_IN: [(&str, &[u8]); 10] = built_in!(
    "manifest.json",
    "vision.onnx",
    "vision-int8.onnx",
    "text.onnx",
    "text-int8.onnx",
    "head.onnx",
    "judge.onnx",
    "reference.json",
    "reference-pictures.rgb",
    "reference-window.f32"
);

#[derive(Debug, Deserialize)]
pub struct Manifest {
    pub name: Name,
    pub encoder: Encoder,
    pub codec: Codec,
    pub thresholds: Thresholds,
    /// The SHA-256 of every other file.
    files: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
pub struct Encoder {
    pub repository: String,
    pub revision: String,
    pub weights: Download,
    pub tokenizer: Download,
    pub dimensions: usize,
    pub image: ImageInput,
    pub text: TextInput,
}

#[derive(Debug, Deserialize)]
pub struct Download {
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ImageInput {
    pub size: u32,
    resize: String,
    pub mean: f32,
    pub std: f32,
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
    files: BTreeMap<String, Cow<'static, [u8]>>,
}

fn plain_file_name(name: &str) -> Result<()> {
    ensure!(
        Path::new(name).file_name().is_some_and(|file| file == name),
        "{name:?} is not a plain file name"
    );
    Ok(())
}

impl Bundle {
    /// The bundle in `folder`, or the built-in one.
    pub fn load(folder: Option<&Path>) -> Result<Self> {
        match folder {
            Some(folder) => Self::read(|name| Ok(fs::read(folder.join(name))?.into()))
                .with_context(|| format!("cannot use the bundle in {}", folder.display())),
            None => Self::read(|name| {
                let found = BUILT_IN.iter().find(|(known, _)| *known == name);
                found.map(|(_, bytes)| (*bytes).into()).ok_or_else(|| anyhow!("it is not built in"))
            }),
        }
    }

    fn read(file: impl Fn(&str) -> Result<Cow<'static, [u8]>>) -> Result<Self> {
        let json: serde_json::Value =
            serde_json::from_slice(&file(MANIFEST).context(MANIFEST)?).context(MANIFEST)?;
        ensure!(
            json["format"] == FORMAT,
            "it has format {}, and this momentd reads format {FORMAT}",
            json["format"]
        );
        let manifest: Manifest = serde_json::from_value(json).context(MANIFEST)?;
        let encoder = &manifest.encoder;
        ensure!(manifest.codec.grid == GRID, "its grid is {} wide, not {GRID}", manifest.codec.grid);
        ensure!(manifest.codec.max_frames >= 16, "its windows have fewer than 16 frames");
        ensure!(encoder.image.resize == RESIZE, "this momentd cannot resize by {:?}", encoder.image.resize);
        for name in [&encoder.weights.name, &encoder.tokenizer.name, &encoder.weights.sha256] {
            plain_file_name(name)?;
        }
        let mut files = BTreeMap::new();
        for (name, sha256) in &manifest.files {
            plain_file_name(name)?;
            let bytes = file(name).with_context(|| name.clone())?;
            ensure!(files::sha256(&bytes) == *sha256, "{name} does not match its hash in the manifest");
            files.insert(name.clone(), bytes);
        }
        let reference = files.get("reference.json").context("it has no reference.json")?;
        let reference: Reference = serde_json::from_slice(reference).context("reference.json")?;
        ensure!(
            !reference.pictures.is_empty()
                && !reference.texts.is_empty()
                && !reference.window.modes.is_empty()
                && !reference.window.moments.is_empty(),
            "reference.json lacks an output for one of the models"
        );
        Ok(Self { manifest, reference, files })
    }

    pub fn file(&self, name: &str) -> Result<&[u8]> {
        self.files.get(name).map(AsRef::as_ref).with_context(|| format!("the bundle has no {name}"))
    }

    pub fn space(&self) -> Space {
        let Encoder { weights, image, dimensions, .. } = &self.manifest.encoder;
        Space {
            encoder: format!("sha256:{}", weights.sha256),
            preprocessing: format!("{}-{}/{}/{}", image.resize, image.size, image.mean, image.std),
            dimensions: *dimensions,
        }
    }

    pub fn settings(&self) -> Settings {
        let codec = &self.manifest.codec;
        Settings { alpha: codec.alpha, max_frames: codec.max_frames }
    }

    /// Where this bundle's encoder lives under `assets_dir`.
    pub fn encoder_folder(&self, assets_dir: &Path) -> PathBuf {
        assets_dir
            .join("encoders")
            .join(self.manifest.encoder.weights.sha256.chars().take(16).collect::<String>())
    }

    /// The path of a file that `momentd setup` fetched.
    pub(super) fn installed(&self, assets_dir: &Path, download: &Download) -> Result<PathBuf> {
        let path = self.encoder_folder(assets_dir).join(&download.name);
        let size = fs::metadata(&path)
            .with_context(|| {
                format!("the encoder is not installed: run `momentd setup` (looked for {})", path.display())
            })?
            .len();
        ensure!(
            size == download.bytes,
            "{} has {size} bytes, not {}: run `momentd setup`",
            path.display(),
            download.bytes
        );
        Ok(path)
    }

    /// Puts an encoder graph beside the weights, named by its hash, unless it is there already.
    pub(super) fn placed_graph(&self, assets_dir: &Path, name: &str) -> Result<PathBuf> {
        let graph = self.file(name)?;
        let path = self.encoder_folder(assets_dir).join(format!("{}.onnx", &self.manifest.files[name][..16]));
        if !fs::read(&path).is_ok_and(|bytes| bytes == graph) {
            files::write_whole(&path, graph).context("a graph is not installed: run `momentd setup`")?;
        }
        Ok(path)
    }

    pub fn place_graphs(&self, assets_dir: &Path) -> Result<()> {
        ENCODER_GRAPHS.iter().try_for_each(|name| self.placed_graph(assets_dir, name).map(drop))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(file: &str, change: impl Fn(&[u8]) -> Vec<u8>) -> String {
        let folder = tempfile::tempdir().unwrap();
        for (name, bytes) in BUILT_IN {
            fs::write(folder.path().join(name), if name == file { change(bytes) } else { bytes.into() })
                .unwrap();
        }
        format!("{:#}", Bundle::load(Some(folder.path())).err().expect("a refusal"))
    }

    fn replacing(old: &'static str, new: &'static str) -> impl Fn(&[u8]) -> Vec<u8> {
        move |bytes| String::from_utf8_lossy(bytes).replace(old, new).into_bytes()
    }

    #[test]
    fn the_built_in_bundle_is_whole() {
        assert_eq!(Bundle::load(None).unwrap().files.len(), BUILT_IN.len() - 1);
    }

    #[test]
    fn a_bad_bundle_is_refused_with_the_reason() {
        assert!(
            refusal("head.onnx", |bytes| bytes[..1000].into()).contains("head.onnx does not match its hash")
        );
        assert!(refusal(MANIFEST, replacing("\"format\": 1", "\"format\": 2")).contains("format 2"));
        assert!(
            refusal(MANIFEST, replacing("\"head.onnx", "\"../head.onnx")).contains("not a plain file name")
        );
    }
}
