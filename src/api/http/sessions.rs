//! The hub's sessions for HTTP clients. Many clients never say goodbye, so sessions expire.

use super::response::Refusal;
use crate::api::control::Control;
use crate::config::random_id;
use crate::hub::{Attachment, Session};
use crate::supervisor::{Caller, Origin};
use foldhash::HashMap;
use http::StatusCode;
use parking_lot::Mutex;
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
    /// Modern clients have no session, so those that use one URL share one.
    shared: HashMap<String, Arc<Seat>>,
}

/// Whatever is working for a session holds its seat, which keeps it from expiring.
pub struct Seat {
    pub session: Arc<Session>,
    last_used: Mutex<Instant>,
    /// Ends the session's GET stream, when a newer one takes its place.
    pub stream: Mutex<CancellationToken>,
}

impl Seat {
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

    pub fn open(&self, query: &str) -> Result<(String, Arc<Seat>), Refusal> {
        let (id, seat) = (random_id(), self.seat(query, Attachment::Session)?);
        self.table.lock().named.insert(id.clone(), seat.clone());
        Ok((id, seat))
    }

    pub fn find(&self, id: &str) -> Result<Arc<Seat>, Refusal> {
        let seat = self.table.lock().named.get(id).map(Seat::touch);
        seat.ok_or_else(|| {
            Refusal::new(StatusCode::NOT_FOUND, "this session has ended; send `initialize` again")
        })
    }

    pub fn end(&self, id: &str) {
        if let Some(seat) = self.table.lock().named.remove(id) {
            seat.session.close();
        }
    }

    pub fn sessionless(&self, query: &str) -> Result<Arc<Seat>, Refusal> {
        if let Some(seat) = self.table.lock().shared.get(query) {
            return Ok(seat.touch());
        }
        let seat = self.seat(query, Attachment::None)?;
        self.table.lock().shared.insert(query.into(), seat.clone());
        Ok(seat)
    }

    fn seat(&self, query: &str, attachment: Attachment) -> Result<Arc<Seat>, Refusal> {
        let mut pairs = url::form_urlencoded::parse(query.as_bytes());
        let workspace =
            pairs.find(|(key, _)| key == "workspace").map(|(_, path)| PathBuf::from(&*path));
        if workspace.as_ref().is_some_and(|path| !path.is_absolute() || !path.is_dir()) {
            return Err(Refusal::new(
                StatusCode::BAD_REQUEST,
                "`workspace` must be the full path of a folder",
            ));
        }
        self.make_room()?;
        let origin =
            Origin { workspace, folder: None, environment: self.control.environment.clone() };
        let session = Session::new(
            self.control.hub.clone(),
            Caller::new(Caller::OWNER.into(), origin),
            attachment,
        );
        Ok(Arc::new(Seat {
            session,
            last_used: Mutex::new(Instant::now()),
            stream: Mutex::default(),
        }))
    }

    /// At the limit, the session that has been idle longest goes.
    fn make_room(&self) -> Result<(), Refusal> {
        let limit = self.control.hub.supervisor.settings().daemon.max_sessions;
        let mut table = self.table.lock();
        if table.named.len() + table.shared.len() < limit {
            return Ok(());
        }
        let oldest =
            table.named.values().chain(table.shared.values()).filter_map(Seat::idle_since).min();
        let oldest = oldest.ok_or_else(|| {
            let message = format!("all {limit} sessions are in use; see `daemon.maxSessions`");
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message)
        })?;
        table.end_idle(|since| since <= oldest);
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
            seats.retain(|_, seat| !seat.idle_since().is_some_and(&is_over));
        }
    }
}
