//! The local captioner: a small vision-language model, decoded greedily. It runs on the CPU, which leaves a GPU to ingest.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use momentd_tokenizer::Tokenizer;
use ndarray::Array4;
use ort::session::{RunOptions, Session};
use ort::value::{Tensor, TensorRef};
use serde::Deserialize;

use crate::config::Config;
use crate::inference::picture::ImageInput;
use crate::inference::text::load_tokenizer;
use crate::inference::{Package, Published, highest, load_runtime, runtime};

const GRAPHS: [&str; 2] = ["vision.onnx", "decoder.onnx"];
const MOST_PICTURES: usize = 8;
const MOST_TOKENS: usize = 256;
/// The side of the reference picture's grid of colours.
const SQUARES: usize = 4;
const LOGIT_TOLERANCE: f32 = 0.05;

/// The `captioner` part of a manifest.
#[derive(Clone, Deserialize)]
pub struct Spec {
    #[serde(flatten)]
    pub published: Published,
    image: ImageInput,
    /// The shape of what the decoder keeps of each token.
    cache: [usize; 3],
    /// The whole prompt for one picture, for two, and so on.
    prompts: Vec<Vec<i64>>,
    /// The words that the prompts make a caption start with.
    lead: String,
    stops: Vec<i64>,
    /// They end only a caption that has one of the `verbs`.
    late_stops: Vec<i64>,
    verbs: Vec<i64>,
    most_tokens: usize,
}

/// What transformers gives for a picture of coloured squares.
#[derive(Deserialize)]
struct Reference {
    pictures: [Squares; 1],
    tokens: Vec<i64>,
    logit: f32,
}

#[derive(Deserialize)]
struct Squares {
    colours: [[u8; 3]; SQUARES * SQUARES],
}

impl Spec {
    pub fn check(&self, package: &Package) -> Result<()> {
        ensure!(self.published.repository.is_some(), "it names no repository for its weights");
        self.published.check(package)?;
        self.image.check()?;
        ensure!(
            (1..=MOST_PICTURES).contains(&self.prompts.len()),
            "it does not have 1 to {MOST_PICTURES} prompts"
        );
        ensure!(
            (1..=MOST_TOKENS).contains(&self.most_tokens),
            "its most_tokens is not from 1 to {MOST_TOKENS}"
        );
        ensure!(self.cache.iter().all(|side| (1..=1024).contains(side)), "its cache has no sound shape");
        GRAPHS.iter().try_for_each(|name| package.file(name).map(drop))?;
        package.reference::<Reference>().map(drop)
    }

    /// Whether the last of these tokens ends a caption.
    fn ends(&self, tokens: &[i64]) -> bool {
        tokens.split_last().is_some_and(|(last, before)| {
            self.stops.contains(last)
                || self.late_stops.contains(last) && before.iter().any(|token| self.verbs.contains(token))
        })
    }

    /// How many pictures of an event it reads.
    pub fn pictures(&self) -> usize {
        self.prompts.len()
    }

    /// Fails unless `momentd setup --captioner` has fetched its files.
    pub fn check_installed(&self, assets_dir: &Path) -> Result<()> {
        let installed =
            |file| self.published.installed(assets_dir, file, "captioner", "momentd setup --captioner");
        self.published.files().into_iter().try_for_each(|file| installed(file).map(drop))
    }
}

/// Stops a caption that is being written, from another thread.
pub struct Cancel(RunOptions);

impl Cancel {
    pub fn new(config: &Config) -> Result<Self> {
        load_runtime(config)?;
        Ok(Self(RunOptions::new()?))
    }

    pub fn request(&self) {
        // It would only run to its end.
        let _ = self.0.terminate();
    }
}

pub struct Model {
    spec: Spec,
    vision: Session,
    decoder: Session,
    tokenizer: Tokenizer,
}

impl Model {
    pub fn load(config: &Config, package: &Package, spec: &Spec) -> Result<Self> {
        let assets = &config.assets_dir;
        let published = &spec.published;
        spec.check_installed(assets)?;
        let open = |name: &str| {
            // Packing would copy the weights. As it is, they stay in the page cache, and the kernel can take them back.
            let unpacked = runtime::builder(config, runtime::threads(config))?.with_prepacking(false);
            let graph = published.placed_graph(assets, package, name)?;
            unpacked.map_err(ort::Error::<()>::from)?.commit_from_file(graph).with_context(|| name.to_owned())
        };
        Ok(Self {
            spec: spec.clone(),
            vision: open(GRAPHS[0])?,
            decoder: open(GRAPHS[1])?,
            tokenizer: load_tokenizer(&published.folder(assets).join(&published.tokenizer.name))?,
        })
    }

    /// It costs nearly as much as a caption.
    pub fn check(&mut self, package: &Package, cancel: &Cancel) -> Result<()> {
        let Reference { pictures: [Squares { colours }], tokens, logit } = package.reference()?;
        let size = self.spec.image.size as usize;
        let colour =
            |pixel: usize| colours[pixel / size * SQUARES / size * SQUARES + pixel % size * SQUARES / size];
        let picture = self.spec.image.of_square(&Vec::from_iter((0..size * size).flat_map(colour)), 3)?;
        let (got, first) = self.write(vec![picture], tokens.len().max(1), cancel)?;
        let same = got.starts_with(&tokens) && (first - logit).abs() <= LOGIT_TOLERANCE;
        ensure!(same, "the captioner does not reproduce the bundle's reference");
        Ok(())
    }

    pub fn caption(&mut self, jpegs: &[Vec<u8>], cancel: &Cancel) -> Result<String> {
        let pictures = jpegs.iter().map(|jpeg| self.spec.image.of_jpeg(jpeg)).collect::<Result<_>>()?;
        let (mut tokens, _) = self.write(pictures, self.spec.most_tokens, cancel)?;
        if self.spec.ends(&tokens) {
            tokens.pop();
        }
        let text = self.tokenizer.decode(&Vec::from_iter(tokens.iter().map(|token| *token as u32)), true);
        Ok(format!("{}{}", self.spec.lead, text.map_err(|error| anyhow!(error))?))
    }

    /// The tokens, up to and with the one that stops them, and the logit of the first.
    fn write(
        &mut self,
        pictures: Vec<Array4<f32>>,
        most: usize,
        Cancel(options): &Cancel,
    ) -> Result<(Vec<i64>, f32)> {
        let prompt = self.spec.prompts.get(pictures.len().wrapping_sub(1));
        let prompt = prompt.context("it has no prompt for so many pictures")?;
        let mut features = Vec::<f32>::new();
        let mut width = 0;
        for pixels in pictures {
            let outputs = self
                .vision
                .run_with_options(ort::inputs!["pixels" => Tensor::from_array(pixels)?], options)?;
            let (shape, values) =
                outputs.get("features").context("it gave no features")?.try_extract_tensor::<f32>()?;
            width = shape.last().copied().unwrap_or_default() as usize;
            features.extend(values);
        }
        ensure!(width > 0, "its features are empty");
        let mut next = prompt.clone();
        let mut past = Vec::<f32>::new();
        let mut tokens = Vec::new();
        let mut first = None;
        let [layers, heads, depth] = self.spec.cache;
        while tokens.len() < most && !self.spec.ends(&tokens) {
            let inputs = ort::inputs![
                "tokens" => TensorRef::from_array_view(([next.len()], &next[..]))?,
                "features" => TensorRef::from_array_view(([features.len() / width, width], &features[..]))?,
                "past" => TensorRef::from_array_view(([past.len() / (layers * heads * depth), layers, heads, depth], &past[..]))?,
            ];
            let outputs = self.decoder.run_with_options(inputs, options)?;
            let values = |name: &str| {
                let output = outputs.get(name).with_context(|| format!("it gave no {name}"))?;
                anyhow::Ok(output.try_extract_tensor::<f32>()?.1)
            };
            let (token, logit) = highest(values("logits")?).context("the captioner gave NaN or infinity")?;
            past.extend(values("fresh")?);
            first.get_or_insert(logit);
            tokens.push(token as i64);
            (next, features) = (vec![token as i64], vec![0.0; width]);
        }
        Ok((tokens, first.unwrap_or_default()))
    }
}
