//! Finds the tools that fit a query: by their words, and by their meaning if there is a model.

pub mod download;
mod index;
mod meaning;
mod model;
mod query;
mod rank;
mod vectors;
mod words;

pub use index::Document;
pub use rank::Ranking;

pub use words::phrase;

use crate::config::{Home, ModelChoice, digest};
use crate::supervisor::Supervisor;
use index::Index;
use meaning::Meaning;
use model::{Model, Progress};
use parking_lot::Mutex;
use query::Query;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tokio_util::task::AbortOnDropHandle;

/// How long a search gives the `embed` server, which may have stopped for idleness, to answer.
const PATIENCE: Duration = Duration::from_millis(500);
/// How long a model that failed is left alone.
const RETRY: Duration = Duration::from_secs(60);

/// The model that there is at present.
#[derive(Default)]
pub struct Search {
    model: Mutex<Option<Arc<Model>>>,
    /// Why the one that the settings name cannot be used.
    fault: Mutex<Option<String>>,
}

/// One catalog, ready to be searched.
pub struct Searchable {
    index: Arc<Index>,
    learning: Mutex<Option<Learning>>,
}

/// Dropping it stops the indexing. The vectors made so far stay in the cache.
struct Learning {
    model: Arc<Model>,
    began: Instant,
    progress: Arc<Progress>,
    outcome: Arc<OnceLock<Result<Meaning, String>>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SearchStatus {
    /// `hybrid` if searches use the model now, and else `lexical`.
    pub mode: String,
    /// No more indexing is under way.
    pub ready: bool,
    pub model: Option<PathBuf>,
    /// Of the indexing, from 0 to 1.
    pub progress: f32,
    pub error: Option<String>,
}

impl Search {
    /// Notices a model that has been fetched, named, replaced or removed.
    pub fn refresh(&self, home: &Home, supervisor: &Supervisor) {
        let server = supervisor.servers().into_iter().find(|server| server.settings().is_internal);
        let (server, settings) =
            (server.filter(|server| server.settings().enabled), supervisor.settings());
        let choice = if server.is_some() { &settings.search_model } else { &ModelChoice::None };
        let folder = match choice {
            ModelChoice::Usual => Some(download::usual_folder(home)),
            ModelChoice::Folder(folder) => Some(home.path().join(folder)),
            ModelChoice::None => None,
        };
        let stamp = |folder: &PathBuf, name| {
            let file = folder.join(name).metadata().ok();
            file.map(|file| (file.len(), file.modified().ok()))
                .ok_or_else(|| format!("{} has no {name}", folder.display()))
        };
        let stamps = folder.as_ref().map(|folder| {
            khabot_embed::FILES
                .iter()
                .map(|name| stamp(folder, name))
                .collect::<Result<Vec<_>, _>>()
        });
        *self.fault.lock() =
            stamps.clone().and_then(Result::err).filter(|_| *choice != ModelChoice::Usual);
        let cache_path = stamps
            .and_then(Result::ok)
            .map(|stamps| home.index().join(format!("vectors-{}", digest(&stamps))));
        let mut model = self.model.lock();
        if model
            .as_ref()
            .filter(|model| !model.link.server.is_retired())
            .map(|model| &model.cache_path)
            != cache_path.as_ref()
        {
            // It may have the former model in memory.
            model.take().inspect(|former| former.link.server.reset());
            *model = folder
                .zip(cache_path)
                .zip(server)
                .map(|((folder, path), server)| Model::new(folder, path, server).into());
        }
    }

    pub async fn closeness(&self, one: &str, other: &str) -> anyhow::Result<f32> {
        let model = self.model.lock().clone().ok_or_else(|| {
            anyhow::anyhow!("there is no search model\nhint: run `khabot search --fetch-model`")
        })?;
        model.closeness(one, other).await
    }

    pub fn has_model(&self) -> bool {
        self.model.lock().is_some()
    }

    /// For the catalogs that are in use. None stands for one that is still being analysed.
    pub fn status(&self, catalogs: &[Option<Arc<Searchable>>]) -> SearchStatus {
        let model = self.model.lock().as_ref().map(|model| model.folder.clone());
        let (mut progress, mut error) = (1.0f32, self.fault.lock().clone());
        for catalog in catalogs.iter().filter(|_| model.is_some()) {
            let learning = catalog.as_ref().map(|catalog| catalog.learning.lock());
            match learning
                .as_deref()
                .and_then(Option::as_ref)
                .map(|learning| (learning.outcome.get(), &learning.progress))
            {
                Some((Some(outcome), _)) => error = error.or(outcome.as_ref().err().cloned()),
                Some((None, count)) => {
                    progress = progress.min(
                        count.done.load(Relaxed) as f32 / count.all.load(Relaxed).max(1) as f32,
                    )
                }
                None => progress = 0.0,
            }
        }
        let ready = progress == 1.0;
        let mode = if model.is_some() && ready && error.is_none() { "hybrid" } else { "lexical" };
        SearchStatus { mode: mode.into(), ready, model, progress, error }
    }
}

impl Searchable {
    /// Slow for a large catalog, so it belongs on a thread of its own.
    pub fn new(documents: impl Iterator<Item = Document>) -> Self {
        Self { index: Index::new(documents).into(), learning: Mutex::default() }
    }

    /// Has the model index the catalog in the background, unless it has.
    pub fn learn(&self, search: &Search) {
        let (model, mut learning) = (search.model.lock().clone(), self.learning.lock());
        let is_current = |learning: &Learning| {
            let is_due = learning.outcome.get().is_some_and(Result::is_err)
                && learning.began.elapsed() > RETRY;
            model.as_ref().is_some_and(|model| Arc::ptr_eq(model, &learning.model)) && !is_due
        };
        if !learning.as_ref().is_some_and(is_current) {
            *learning = model.map(|model| Learning::begin(model, self.index.clone()));
        }
    }

    /// Tools are numbered in the order of the documents.
    pub async fn find(&self, text: &str, server: Option<&str>, limit: usize) -> Ranking {
        let query = Query::new(text, &self.index);
        let learnt = self
            .learning
            .lock()
            .as_ref()
            .map(|learning| (learning.model.clone(), learning.outcome.clone()));
        let sense = match learnt.as_ref().map(|(model, outcome)| (model, outcome.get())) {
            Some((model, Some(Ok(meaning)))) => {
                let sense = tokio::time::timeout(PATIENCE, model.sense(meaning, &query)).await.ok();
                sense.and_then(|sense| sense.inspect_err(|error| tracing::warn!("{error:#}")).ok())
            }
            _ => None,
        };
        rank::rank(&self.index, &query, sense.as_ref(), server, limit)
    }
}

impl Learning {
    fn begin(model: Arc<Model>, index: Arc<Index>) -> Self {
        let (progress, outcome) = (Arc::<Progress>::default(), Arc::new(OnceLock::new()));
        let shared = (model.clone(), progress.clone(), outcome.clone());
        let task = tokio::spawn(async move {
            let (model, progress, outcome) = shared;
            let learnt = model.learn(&index, &progress).await.map_err(|error| format!("{error:#}"));
            _ = outcome.set(learnt.inspect_err(|why| tracing::warn!("search is lexical: {why}")));
        });
        Self {
            model,
            began: Instant::now(),
            progress,
            outcome,
            _task: AbortOnDropHandle::new(task),
        }
    }
}
