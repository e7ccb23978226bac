//! The text encoder, with its tokenizer and token table.

use std::fs::File;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, bail, ensure};
use lru::LruCache;
use memmap2::Mmap;
use momentd_tokenizer::Tokenizer;
use ndarray::Array3;

use super::manifest::{BaseBundle, TextInput};
use super::runtime::{self, Input, Placed, Placement, Runner};
use super::{check_embedding, check_unit};
use crate::api::{Code, Problem};
use crate::config::Config;
use crate::digest::Digest;
use crate::sync::{both, lock};

const CACHED: NonZeroUsize = NonZeroUsize::new(64).unwrap();

struct TokenTable {
    /// The whole weights file. Only the rows of tokens that are used are ever paged in.
    weights: Mmap,
    input: TextInput,
    width: usize,
}

impl TokenTable {
    fn encode(&self, runner: &Runner, tokens: &[u32]) -> Result<Vec<f32>> {
        let row_bytes = self.width * size_of::<f32>();
        let mut rows = Vec::with_capacity(tokens.len() * self.width);
        for &token in tokens {
            let start = self.input.table_offset + token as usize * row_bytes;
            let row =
                self.weights.get(start..start + row_bytes).context("a token lies outside the weights")?;
            rows.extend(row.chunks_exact(4).map(bytemuck::pod_read_unaligned::<f32>));
        }
        let rows = Array3::from_shape_vec((1, tokens.len(), self.width), rows)?;
        let [embedding] = runner.run(vec![("tokens", rows.into_dyn())], ["embedding"])?;
        Ok(embedding)
    }

    fn check(&self, runner: &Runner, bundle: &BaseBundle) -> Result<()> {
        bundle.reference.texts.iter().try_for_each(|reference| {
            let embedding = self.encode(runner, &reference.tokens)?;
            check_embedding(&embedding, &reference.embedding, bundle.manifest.thresholds.reference_cosine)
        })
    }
}

pub fn load_tokenizer(path: &Path) -> Result<Tokenizer> {
    let mut tokenizer =
        (std::fs::read_to_string(path).map_err(Into::into).and_then(|json| momentd_tokenizer::parse(&json)))
            .map_err(|error| anyhow!("cannot read {} ({error}): run `momentd setup`", path.display()))?;
    // "<eos>" in a query is text, not a control token.
    tokenizer.set_encode_special_tokens(true);
    Ok(tokenizer)
}

pub struct Text {
    tokenizer: Tokenizer,
    table: Arc<TokenTable>,
    placed: Arc<Placed<Runner>>,
    made_of: Digest,
    /// The embeddings of the latest texts, by their tokens.
    cache: Mutex<LruCache<Vec<u32>, Vec<f32>>>,
}

impl Text {
    /// Keeps `running` if it is this very encoder.
    pub fn load(config: &Config, bundle: &BaseBundle, running: Option<Arc<Self>>) -> Result<Arc<Self>> {
        if let Some(text) = running.filter(|running| running.made_of == bundle.encoder_digest) {
            text.table
                .check(&text.placed.model.get(), bundle)
                .context("the text encoder fails the bundle's reference")?;
            return Ok(text);
        }
        let encoder = &bundle.manifest.encoder;
        let tokenizer_path = bundle.installed(&config.assets_dir, &encoder.published.tokenizer)?;
        let file = File::open(bundle.installed(&config.assets_dir, &encoder.published.weights)?)?;
        // SAFETY: `momentd setup` replaces the file by renaming, and never writes to it in place.
        let weights = unsafe { Mmap::map(&file)? };
        let width = encoder.text.width.unwrap_or(encoder.dimensions);
        let table = Arc::new(TokenTable { weights, input: encoder.text.clone(), width });
        let input = Input { name: "tokens", shape: vec![encoder.text.tokens, width], batch: 1 };
        let checked = table.clone();
        let check = Box::new(move |runner: &Runner, bundle: &BaseBundle| checked.check(runner, bundle));
        let (tokenizer, placed) =
            both(|| load_tokenizer(&tokenizer_path), || runtime::place(config, bundle, "text", input, check));
        let text = Self {
            placed: placed?,
            tokenizer: tokenizer?,
            table,
            made_of: bundle.encoder_digest.clone(),
            cache: Mutex::new(LruCache::new(CACHED)),
        };
        for reference in &bundle.reference.texts {
            let same = text.tokens(&reference.text)? == reference.tokens;
            ensure!(same, "the tokenizer does not give the bundle's tokens for {:?}", reference.text);
        }
        Ok(Arc::new(text))
    }

    pub fn placement(&self) -> Placement {
        self.placed.placement()
    }

    /// Cutting a query short would answer another question, so one that does not fit is refused.
    pub fn tokens(&self, text: &str) -> Result<Vec<u32>> {
        let mut text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if self.table.input.lowercase {
            text = text.to_lowercase();
        }
        let ids = self.tokenizer.encode_fast(text, true).map_err(|error| anyhow!(error))?.get_ids().to_vec();
        let (tokens, limit) = (ids.len(), self.table.input.tokens);
        if tokens > limit {
            let message =
                format!("the query is too long: it has {tokens} tokens, and the model reads at most {limit}");
            bail!(Problem::new(Code::QueryTooLong, message));
        }
        Ok(ids)
    }

    /// The unit embedding of `text`.
    pub fn encode(&self, text: &str) -> Result<Vec<f32>> {
        let tokens = self.tokens(text)?;
        if let Some(embedding) = lock(&self.cache).get(&tokens) {
            return Ok(embedding.clone());
        }
        let embedding = self.table.encode(&self.placed.model.get(), &tokens)?;
        check_unit(&embedding)?;
        lock(&self.cache).put(tokens, embedding.clone());
        Ok(embedding)
    }
}
