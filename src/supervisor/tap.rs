//! Where a recorded agent's run touches the world: its calls to backends, its hooks and its user.

use super::Catalog;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::sync::Arc;

pub trait Tap: Send + Sync {
    /// The agent has called this tool, whatever comes of that.
    fn note_call(&self, tool: &str);

    /// In a replay, a server that is not known here has the catalog that was recorded, and need not start.
    fn catalog(&self, server: &str, known: Option<Arc<Catalog>>) -> Option<Arc<Catalog>>;

    /// None unless this is a replay. The error says that the recording lacks it.
    fn play(&self, request: &Value) -> Option<Result<Value, String>>;

    fn keep(&self, request: Value, outcome: &Value);
}

impl dyn Tap {
    /// Runs `live` only if this is no replay. Either way, the outcome has been through the same JSON.
    pub async fn around<T: Serialize + DeserializeOwned>(
        &self,
        request: Value,
        live: impl Future<Output = T>,
    ) -> Result<T, String> {
        let outcome = match self.play(&request) {
            Some(recorded) => recorded?,
            None => serde_json::to_value(live.await)
                .inspect(|outcome| self.keep(request, outcome))
                .map_err(|error| format!("it cannot be recorded: {error}"))?,
        };
        serde_json::from_str(&outcome.to_string())
            .map_err(|error| format!("the recording is damaged: {error}"))
    }
}
