//! One model, reached through the `embed` server, with the vectors that it has made.

use super::index::{Index, Tool};
use super::meaning::{Meaning, Sense};
use super::query::Query;
use super::vectors::{Cache, Vector};
use super::words::is_unspaced;
use crate::supervisor::{Caller, Link, Server};
use crate::wire::{Object, Raw};
use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::json;
use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

/// Where a tool's text and a query are cut.
const MAX_TOKENS: (usize, usize) = (128, 64);
/// How many new words of a query get a vector. Each costs as much as three words of a sentence.
const MAX_NEW_WORDS: usize = 8;
/// How much of a query's vector is its first clause's.
const LEAD_SHARE: f32 = 0.3;
/// In bytes of text. A search that comes in between waits for one batch.
const BATCH: usize = 3000;
const BATCH_LIMIT: Duration = Duration::from_secs(120);

pub struct Model {
    pub folder: PathBuf,
    /// Changes with the model's files.
    pub cache_path: PathBuf,
    pub link: Link,
    cache: OnceCell<Arc<Mutex<Cache>>>,
    /// Catalogs share most of their texts, so they are indexed in turn.
    turn: tokio::sync::Mutex<()>,
}

/// Of the texts that a catalog needs vectors for.
#[derive(Default)]
pub struct Progress {
    pub done: AtomicUsize,
    pub all: AtomicUsize,
}

impl Model {
    pub fn new(folder: PathBuf, cache_path: PathBuf, server: Arc<Server>) -> Self {
        let link = Link::new(server, Caller::owner(Default::default()).into(), false);
        Self { folder, cache_path, link, cache: OnceCell::new(), turn: Default::default() }
    }

    async fn cache(&self) -> Result<&Arc<Mutex<Cache>>> {
        let path = self.cache_path.clone();
        Ok(self
            .cache
            .get_or_try_init(|| spawn_blocking(|| Arc::new(Cache::open(path).into())))
            .await?)
    }

    async fn embed(&self, texts: &[&str], max_tokens: usize) -> Result<Vec<Vector>> {
        let lease = self.link.lease(false).await.map_err(anyhow::Error::msg)?;
        let arguments = json!({"model": self.folder.to_string_lossy(), "texts": texts, "max_tokens": max_tokens});
        let params = Object::default().with("name", Raw::of("embed")).with("arguments", arguments);
        let answer =
            tokio::time::timeout(BATCH_LIMIT, lease.backend.ask("tools/call", params).answer())
                .await?;
        let result = answer
            .map_err(|why| anyhow!("the `embed` server {}", why.reason()))?
            .map_err(|error| anyhow!("{error}"))?;
        lease.answered();
        let text =
            result.member("content").and_then(|content| content.items()?.first()?.member("text"));
        let text =
            text.as_ref().and_then(Raw::string).context("the `embed` server gave no text")?;
        ensure!(!result.has_flag("isError"), "{text}");
        let bytes = BASE64_STANDARD.decode(&*text)?;
        let values: Vec<_> =
            bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect();
        ensure!(values.len() >= texts.len(), "the `embed` server gave too few vectors");
        Ok(values.chunks(values.len() / texts.len()).map(Vector::new).collect())
    }

    /// The cosine of two texts, as far as the model reads them.
    pub async fn closeness(&self, one: &str, other: &str) -> Result<f32> {
        let vectors = self.embed(&[one, other], 256).await?;
        Ok(vectors[0].dot(&vectors[1]))
    }

    /// An English model reads each Chinese letter as the same unknown one, which blurs the rest of
    /// a text.
    async fn readable_texts<'a>(&self, index: &'a Index) -> Result<Vec<Cow<'a, str>>> {
        let has_unspaced = |tool: &Tool| tool.text.contains(is_unspaced);
        let is_blind =
            index.tools.iter().any(has_unspaced) && self.closeness("查", "询").await? > 0.99;
        let is_unknown = |letter| {
            is_unspaced(letter)
                || matches!(letter, '\u{3000}'..='\u{303f}' | '\u{ff00}'..='\u{ffef}')
        };
        let readable = |tool: &'a Tool| match is_blind && has_unspaced(tool) {
            true => tool.text.replace(is_unknown, " ").into(),
            false => Cow::from(&tool.text),
        };
        Ok(index.tools.iter().map(readable).collect())
    }

    /// Makes whatever vectors the catalog lacks.
    pub async fn learn(&self, index: &Arc<Index>, progress: &Progress) -> Result<Meaning> {
        let (_turn, cache) = (self.turn.lock().await, self.cache().await?);
        let mut is_matched = vec![false; index.vocabulary.len()];
        index
            .tools
            .iter()
            .flat_map(|tool| &tool.words)
            .for_each(|word| is_matched[*word as usize] = true);
        let words = index.vocabulary.iter().zip(is_matched);
        let words: Vec<_> = words
            .map(|(word, is_matched)| {
                Some(&*word.text).filter(|word| is_matched && has_meaning(word))
            })
            .collect();
        let readable = self.readable_texts(index).await?;
        let texts: Vec<_> =
            readable.iter().map(|text| &**text).chain(words.iter().copied().flatten()).collect();
        progress.all.store(texts.len(), Relaxed);

        let (mut vectors, mut missing, mut size) = (Vec::new(), Vec::new(), 0);
        for (at, text) in texts.iter().enumerate() {
            vectors.push(cache.lock().get(text));
            if vectors[at].is_none() {
                missing.push(at);
                size += text.len() + 10;
            }
            if !missing.is_empty() && (size >= BATCH || at + 1 == texts.len()) {
                let batch: Vec<_> = missing.iter().map(|at| texts[*at]).collect();
                let made = self.embed(&batch, MAX_TOKENS.0).await?;
                if let Err(error) = cache.lock().store(&batch, &made) {
                    tracing::warn!("cannot keep the search vectors: {error:#}");
                }
                missing.drain(..).zip(made).for_each(|(at, vector)| vectors[at] = Some(vector));
                size = 0;
            }
            progress.done.store(at, Relaxed);
            tokio::task::consume_budget().await;
        }
        let mut vectors = vectors.into_iter().flatten();
        let tools = vectors.by_ref().take(index.tools.len()).collect();
        let words = words.iter().map(|word| word.and_then(|_| vectors.next())).collect();
        Ok(spawn_blocking(|| Meaning::new(tools, words)).await?)
    }

    pub async fn sense<'a>(&self, meaning: &'a Meaning, query: &Query<'_>) -> Result<Sense<'a>> {
        let (cache, sentence) = (self.cache().await?, query.sentence());
        let mut words: Vec<_> =
            query.words.iter().map(|word| cache.lock().get(&word.text)).collect();
        let is_new = |at: &usize| words[*at].is_none() && has_meaning(&query.words[*at].text);
        let new: Vec<_> = (0..words.len()).filter(is_new).take(MAX_NEW_WORDS).collect();
        let texts: Vec<_> = new
            .iter()
            .map(|at| &*query.words[*at].text)
            .chain(query.lead())
            .chain([&*sentence])
            .collect();
        let mut vectors = self.embed(&texts, MAX_TOKENS.1).await?;
        let mut sentence = vectors.pop().context("the sentence has a vector")?;
        if let Some(lead) = vectors.get(new.len()) {
            let blend = sentence
                .values()
                .zip(lead.values())
                .map(|(whole, lead)| whole + LEAD_SHARE * (lead - whole));
            sentence = Vector::new(&Vec::from_iter(blend));
        }
        new.into_iter().zip(vectors).for_each(|(at, vector)| words[at] = Some(vector));
        Ok(meaning.sense(sentence, words))
    }
}

/// Numbers and pairs of letters are like nothing but themselves.
fn has_meaning(word: &str) -> bool {
    word.starts_with(|letter: char| letter.is_alphabetic() && !is_unspaced(letter))
}
