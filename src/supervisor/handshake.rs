//! Finds out which era a backend speaks, and opens the conversation in it.

use super::connection::Connection;
use super::inbox::Inbox;
use crate::wire::era::{self, Era};
use crate::wire::{Call, Object, Outcome, Raw, RpcError, Unanswered, code};
use std::time::Duration;
use tokio::time::timeout;

/// How long a probe may go unanswered before `initialize` follows it. The probe stays open, since
/// silence can also be a slow start.
const PATIENCE: Duration = Duration::from_secs(1);

/// HTTP answers every request one way or another, so silence there is almost always slowness.
const REMOTE_PATIENCE: Duration = Duration::from_secs(20);

pub struct Greeting {
    pub era: Era,
    pub version: String,
    pub capabilities: Raw,
    pub instructions: Option<String>,
}

type Answer = Result<Outcome, Unanswered>;

/// The error completes the sentence "server X …".
pub async fn shake(
    connection: &Connection,
    inbox: &Inbox,
    last_seen: Option<Era>,
) -> Result<Greeting, String> {
    let probe = || {
        let params = Era::Modern.envelope(
            Object::default(),
            Object::default(),
            inbox.capabilities(Era::Modern),
        );
        connection.peer.call("server/discover", params).uncancellable()
    };
    let mut open_probe: Option<Call> = None;
    if last_seen != Some(Era::Legacy) {
        let mut call = probe();
        let patience = if connection.remote.is_some() { REMOTE_PATIENCE } else { PATIENCE };
        match timeout(patience, call.answer()).await {
            // It refuses the version that it names, as one does in mid-upgrade, so try once more.
            Ok(Ok(Err(error)))
                if unsupported_data(&error).is_some_and(|data| {
                    data.get("supported").is_some_and(|list| list.text().contains(era::MODERN))
                }) =>
            {
                if let Some(verdict) = modern(probe().answer().await) {
                    return verdict;
                }
            }
            Ok(answer) => {
                if let Some(verdict) = modern(answer) {
                    return verdict;
                }
            }
            Err(_) => open_probe = Some(call),
        }
    }
    let params = Object::default()
        .with("protocolVersion", Raw::of(era::LEGACY[0]))
        .with("capabilities", inbox.capabilities(Era::Legacy))
        .with("clientInfo", era::IDENTITY);
    let mut initialize = connection.peer.call("initialize", params).uncancellable();
    let late_verdict = async {
        let verdict = modern(open_probe.as_mut()?.answer().await)?;
        // A server of both eras may yet accept `initialize`, and then it has switched to that.
        tokio::time::sleep(PATIENCE).await;
        Some(verdict)
    };
    let refusal = tokio::select! {
        Some(verdict) = late_verdict => return verdict,
        answer = initialize.answer() => match answer {
            Ok(Ok(result)) => return legacy(connection, &result),
            Ok(Err(error)) => format!("refused the handshake: {error}"),
            Err(why) => why.reason().into(),
        },
    };
    // It may have become modern since it was last seen, or have locked to the probe's era.
    match timeout(5 * PATIENCE, probe().answer()).await {
        Ok(Err(why)) if why.reason().contains(super::NEEDS_LOGIN) => Err(why.reason().into()),
        answer => answer.ok().and_then(modern).unwrap_or(Err(refusal)),
    }
}

/// The verdict if the answer to a probe is a modern server's.
fn modern(answer: Answer) -> Option<Result<Greeting, String>> {
    let versions = |list: Option<&Raw>| list?.decode::<Vec<String>>();
    let spoken = match answer.ok()? {
        Ok(result) => {
            let result = result.object()?;
            let spoken = versions(result.get("supportedVersions"))?;
            if spoken.iter().any(|version| version == era::MODERN) {
                return Some(Ok(greeting(Era::Modern, era::MODERN, &result)));
            }
            spoken
        }
        Err(error) => versions(unsupported_data(&error)?.get("supported"))?,
    };
    let has_legacy = spoken.iter().any(|version| era::LEGACY.contains(&version.as_str()));
    (!has_legacy).then(|| Err(no_common_version(&spoken.join(", "))))
}

fn unsupported_data(error: &RpcError) -> Option<Object> {
    error.data().filter(|_| error.code() == Some(code::UNSUPPORTED_VERSION))
}

fn legacy(connection: &Connection, result: &Raw) -> Result<Greeting, String> {
    let result = result.object().unwrap_or_default();
    let version =
        result.string("protocolVersion").ok_or("answered `initialize` with no version")?;
    // Early SDKs name drafts such as 2024-10-07, which differ in nothing that is relayed.
    if *version > *era::MODERN {
        return Err(no_common_version(&version));
    }
    connection.agree_on(&version);
    connection.peer.notify("notifications/initialized", Object::default());
    Ok(greeting(Era::Legacy, &version, &result))
}

fn greeting(era: Era, version: &str, result: &Object) -> Greeting {
    Greeting {
        era,
        version: version.into(),
        capabilities: result.get("capabilities").cloned().unwrap_or(Raw::EMPTY),
        instructions: result
            .string("instructions")
            .filter(|text| !text.trim().is_empty())
            .map(String::from),
    }
}

fn no_common_version(spoken: &str) -> String {
    format!("speaks only protocol version {spoken}\nhint: a newer khabot may know it")
}
