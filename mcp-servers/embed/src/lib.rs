//! An MCP server for a local sentence-embedding model.

#![cfg_attr(not(test), deny(clippy::unwrap_used))]

mod bert;
mod weights;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bert::Bert;
use khabot_kit::{Call, CallToolResult, Effect, Toolbox, content};
use rten_text::Tokenizer;
use rten_text::tokenizer::EncodeOptions;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

/// A model's folder holds these, as sentence-transformers publishes them.
pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
const MAX_TEXTS: usize = 1024;
/// More threads than this make a short text no faster, and indexing is background work.
const MAX_THREADS: usize = 4;

type Job = (Embed, mpsc::Sender<Result<Vec<f32>>>);

pub async fn serve() -> Result<()> {
    let threads = std::thread::available_parallelism()?.get().min(MAX_THREADS);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
    let (jobs, waiting) = mpsc::channel::<Job>();
    // The tokenizer cannot move between threads, so one thread has the model.
    std::thread::spawn(move || {
        let mut model = None;
        for (job, reply) in waiting {
            _ = reply.send(job.work(&mut model, &pool));
        }
    });
    Toolbox::new("embed", jobs).blocking("embed", Effect::Reads, Embed::run).serve_stdio().await
}

struct Model {
    folder: PathBuf,
    tokenizer: Tokenizer,
    bert: Bert,
}

impl Model {
    fn load(folder: &Path, pool: &rayon::ThreadPool) -> Result<Self> {
        let tokenizer = Tokenizer::from_file(folder.join(FILES[1])).context(FILES[1])?;
        Ok(Self { folder: folder.into(), tokenizer, bert: pool.install(|| Bert::load(folder))? })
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
    fn run(self, jobs: &mpsc::Sender<Job>, _: &Call) -> Result<CallToolResult> {
        ensure!(self.texts.len() <= MAX_TEXTS, "there are more than {MAX_TEXTS} texts");
        let (reply, vectors) = mpsc::channel();
        jobs.send((self, reply)).ok().context("the model has failed")?;
        let bytes = Vec::from_iter(vectors.recv()??.iter().flat_map(|value| value.to_le_bytes()));
        content::text(BASE64_STANDARD.encode(bytes))
    }

    fn work(&self, loaded: &mut Option<Model>, pool: &rayon::ThreadPool) -> Result<Vec<f32>> {
        let load = || {
            Model::load(&self.model, pool)
                .with_context(|| format!("cannot load the model in {}", self.model.display()))
        };
        let model =
            loaded.take().filter(|model| model.folder == self.model).map_or_else(load, Ok)?;
        let Model { tokenizer, bert, .. } = loaded.insert(model);
        let max_chunk_len = Some(self.max_tokens.max(3).min(bert.max_tokens()));
        let tokenize = |text: &String| {
            // A text with no tokens would have no chunk at all.
            let text = if text.contains(char::is_alphanumeric) { text.as_str() } else { "." };
            Ok(tokenizer
                .encode(text, Some(EncodeOptions { max_chunk_len, overlap: 0 }))?
                .into_token_ids())
        };
        let texts = self.texts.iter().map(tokenize).collect::<Result<_>>()?;
        pool.install(|| bert.embed(texts))
    }
}
