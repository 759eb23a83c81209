//! The hub's sessions for HTTP clients. Many clients never say goodbye, so sessions expire.

use super::refusal::Refusal;
use crate::api::control::Control;
use crate::api::keys::Grant;
use crate::config::{Exposure, Profile, random_id};
use crate::hub::{Attachment, Session};
use crate::supervisor::{Caller, Origin};
use foldhash::HashMap;
use http::{StatusCode, Uri};
use parking_lot::Mutex;
use std::borrow::Cow;
use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const SWEEP: Duration = Duration::from_secs(1);

pub struct Sessions {
    control: Arc<Control>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// Legacy sessions, by id.
    named: HashMap<String, Arc<Seat>>,
    /// Modern clients have no session, so those with one token and URL share one.
    shared: HashMap<String, Arc<Seat>>,
}

/// Whatever is working for a session holds its seat, which keeps it from expiring.
pub struct Seat {
    pub session: Arc<Session>,
    /// None for the owner.
    pub grant: Option<Arc<Grant>>,
    last_used: Mutex<Instant>,
    /// Ends the session's GET stream, when a newer one takes its place.
    pub stream: Mutex<CancellationToken>,
}

impl Seat {
    fn belongs_to(&self, grant: Option<&Arc<Grant>>) -> bool {
        self.grant.as_ref().map(Arc::as_ptr) == grant.map(Arc::as_ptr)
    }

    fn touch(self: &Arc<Self>) -> Arc<Self> {
        *self.last_used.lock() = Instant::now();
        self.clone()
    }

    fn idle_since(self: &Arc<Self>) -> Option<Instant> {
        if Arc::strong_count(self) > 1 {
            self.touch();
            return None;
        }
        Some(*self.last_used.lock())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.session.close();
    }
}

impl Sessions {
    pub fn new(control: Arc<Control>) -> Self {
        Self { control, table: Mutex::default() }
    }

    pub fn open(
        &self,
        grant: Option<&Arc<Grant>>,
        uri: &Uri,
    ) -> Result<(String, Arc<Seat>), Refusal> {
        let (id, seat) = (random_id(), self.seat(grant, uri, Attachment::Session)?);
        self.table.lock().named.insert(id.clone(), seat.clone());
        Ok((id, seat))
    }

    /// To another token's holder, a session does not exist.
    pub fn find(&self, grant: Option<&Arc<Grant>>, id: &str) -> Result<Arc<Seat>, Refusal> {
        let seat =
            self.table.lock().named.get(id).filter(|seat| seat.belongs_to(grant)).map(Seat::touch);
        seat.ok_or_else(|| {
            Refusal::new(StatusCode::NOT_FOUND, "this session has ended; send `initialize` again")
        })
    }

    pub fn end(&self, id: &str) {
        if let Some(seat) = self.table.lock().named.remove(id) {
            seat.session.close();
        }
    }

    pub fn sessionless(&self, grant: Option<&Arc<Grant>>, uri: &Uri) -> Result<Arc<Seat>, Refusal> {
        let target = uri.path_and_query().map_or("", |target| target.as_str());
        // A token fixes its workspace, so its holder cannot multiply seats by varying the query.
        let key = grant.map_or(Cow::from(target), |grant| {
            format!("{} {}", grant.token.name, uri.path()).into()
        });
        if let Some(seat) =
            self.table.lock().shared.get(&*key).filter(|seat| seat.belongs_to(grant))
        {
            return Ok(seat.touch());
        }
        let seat = self.seat(grant, uri, Attachment::None)?;
        self.table.lock().shared.insert(key.into(), seat.clone());
        Ok(seat)
    }

    fn seat(
        &self,
        grant: Option<&Arc<Grant>>,
        uri: &Uri,
        attachment: Attachment,
    ) -> Result<Arc<Seat>, Refusal> {
        let caller = self.caller(grant, uri)?;
        self.make_room()?;
        let session = Session::new(self.control.hub.clone(), caller, attachment);
        Ok(Arc::new(Seat {
            session,
            grant: grant.cloned(),
            last_used: Mutex::new(Instant::now()),
            stream: Mutex::default(),
        }))
    }

    fn caller(&self, grant: Option<&Arc<Grant>>, uri: &Uri) -> Result<Caller, Refusal> {
        let named = uri.path().trim_end_matches('/').strip_prefix("/mcp/");
        let named =
            named.map(|name| percent_encoding::percent_decode_str(name).decode_utf8_lossy());
        let origin = |workspace| Origin {
            workspace,
            folder: None,
            environment: self.control.environment.clone(),
        };
        let parameter = |name: &str| {
            let mut pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
            pairs.find(|(key, _)| key == name).map(|(_, value)| value)
        };
        if let Some(grant @ Grant { token, .. }) = grant.map(|grant| &**grant) {
            if named.is_some_and(|name| name != token.profile) {
                return Err(Refusal::new(
                    StatusCode::FORBIDDEN,
                    format!("this token is for the profile `{}`", token.profile),
                ));
            }
            return Ok(grant.caller(self.control.environment.clone()));
        }
        let profile = named.as_deref().unwrap_or(Profile::DEFAULT);
        self.control
            .hub
            .supervisor
            .settings()
            .profile(profile)
            .map_err(|reason| Refusal::new(StatusCode::NOT_FOUND, reason))?;
        let workspace = parameter("workspace").map(|path| PathBuf::from(&*path));
        let exposure = parameter("exposure")
            .map(|name| <Exposure as clap::ValueEnum>::from_str(&name, true))
            .transpose();
        let exposure = exposure.map_err(|_| {
            Refusal::new(StatusCode::BAD_REQUEST, "`exposure` must be direct, search or auto")
        })?;
        if workspace.as_ref().is_some_and(|path| !path.is_absolute() || !path.is_dir()) {
            return Err(Refusal::new(
                StatusCode::BAD_REQUEST,
                "`workspace` must be the full path of a folder",
            ));
        }
        Ok(Caller { profile: Some(profile.into()), exposure, ..Caller::owner(origin(workspace)) })
    }

    /// At the limit, the token with the most sessions loses the one that has been idle longest.
    fn make_room(&self) -> Result<(), Refusal> {
        let limit = self.control.hub.supervisor.settings().daemon.max_sessions;
        let mut table = self.table.lock();
        if table.named.len() + table.shared.len() < limit {
            return Ok(());
        }
        let seats = || table.named.values().chain(table.shared.values());
        let holder = |seat: &Seat| seat.grant.as_ref().map(Arc::as_ptr);
        let mut counts = HashMap::<_, usize>::default();
        seats().for_each(|seat| *counts.entry(holder(seat)).or_default() += 1);
        let idle =
            seats().filter_map(|seat| Some((Reverse(counts[&holder(seat)]), seat.idle_since()?)));
        let oldest = idle.min().map(|(_, since)| since);
        let oldest = oldest.ok_or_else(|| {
            let message = format!("all {limit} sessions are in use; see `daemon.maxSessions`");
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message)
        })?;
        table.end_idle(|since| since == oldest);
        Ok(())
    }

    pub async fn expire(&self) {
        loop {
            tokio::time::sleep(SWEEP).await;
            let limit = self.control.hub.supervisor.settings().daemon.session_idle;
            self.table.lock().end_idle(|since| since.elapsed() > limit);
        }
    }
}

impl Table {
    fn end_idle(&mut self, is_over: impl Fn(Instant) -> bool) {
        for seats in [&mut self.named, &mut self.shared] {
            seats.retain(|_, seat| {
                if let Some(grant) = seat.grant.as_ref().filter(|grant| !grant.is_valid()) {
                    grant.revoked.cancel();
                    seat.session.close();
                    return false;
                }
                !seat.idle_since().is_some_and(&is_over)
            });
        }
    }
}
