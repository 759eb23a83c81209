//! An MCP server for a local sentence-embedding model.

#![cfg_attr(not(test), deny(clippy::unwrap_used))]

mod bert;
mod weights;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bert::Bert;
use khabot_kit::{Call, CallToolResult, Effect, Toolbox, content};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::{Path, PathBuf};
use tokenizers::{EncodeOptions, Encoding, Override, Tokenizer, TruncationParams};

/// A model's folder holds these, as sentence-transformers publishes them.
pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
const MAX_TEXTS: usize = 1024;
/// More threads than this make a short text no faster, and indexing is background work.
const MAX_THREADS: usize = 4;

pub async fn serve() -> Result<()> {
    let threads = std::thread::available_parallelism()?.get().min(MAX_THREADS);
    rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    Toolbox::new("embed", Mutex::default())
        .blocking("embed", Effect::Reads, Embed::run)
        .serve_stdio()
        .await
}

struct Model {
    folder: PathBuf,
    tokenizer: Tokenizer,
    bert: Bert,
}

impl Model {
    fn load(folder: &Path) -> Result<Self> {
        let (tokenizer, bert) =
            rayon::join(|| tokenizers::from_file(folder.join(FILES[1])), || Bert::load(folder));
        let tokenizer = tokenizer.map_err(anyhow::Error::from_boxed).context(FILES[1])?;
        Ok(Self { folder: folder.into(), tokenizer, bert: bert? })
    }

    fn embed(&self, texts: &[String], max_tokens: usize) -> Result<Vec<f32>> {
        let (mut truncation, mut options) = (TruncationParams::default(), EncodeOptions::default());
        truncation.max_length = max_tokens.max(3).min(self.bert.max_tokens());
        (options.truncation, options.padding) = (Override::With(truncation), Override::Off);
        let encode = |text: &String| {
            Ok(self
                .tokenizer
                .encode(text.as_str(), &options)
                .wait()?
                .iter()
                .flat_map(Encoding::ids)
                .copied()
                .collect())
        };
        let tokens: tokenizers::Result<_> = texts.iter().map(encode).collect();
        self.bert.embed(tokens.map_err(anyhow::Error::from_boxed)?)
    }
}

/// Give a unit vector for each text: little-endian 32-bit floats, end to end, in base64.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Embed {
    /// The folder of a BERT model.
    model: PathBuf,
    texts: Vec<String>,
    /// Where a text is cut.
    max_tokens: usize,
}

impl Embed {
    fn run(self, loaded: &Mutex<Option<Model>>, _: &Call) -> Result<CallToolResult> {
        ensure!(self.texts.len() <= MAX_TEXTS, "there are more than {MAX_TEXTS} texts");
        let mut loaded = loaded.lock();
        let load = || {
            Model::load(&self.model)
                .with_context(|| format!("cannot load the model in {}", self.model.display()))
        };
        let model =
            loaded.take().filter(|model| model.folder == self.model).map_or_else(load, Ok)?;
        let vectors = loaded.insert(model).embed(&self.texts, self.max_tokens)?;
        content::text(
            BASE64_STANDARD
                .encode(Vec::from_iter(vectors.iter().flat_map(|value| value.to_le_bytes()))),
        )
    }
}
