//! The one process that owns the state: wiring, the lock, reload and shutdown.

mod exporting;
mod listening;
mod logging;
mod watch;

use crate::agents::Agents;
use crate::api::control::Control;
use crate::api::keys::Keys;
use crate::api::socket;
use crate::config::{Environment, Home};
use crate::hub::Hub;
use crate::platform::{files, process};
use crate::schedules::Schedules;
use anyhow::{Context, Result, anyhow, bail};
use listening::Port;
use std::fs::{File, TryLockError};
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub struct Options {
    pub listen: Option<SocketAddr>,
    pub no_auth: bool,
    /// Started by a client and not by the user, so it leaves when it is no longer needed.
    pub on_demand: bool,
}

/// Holding this is being the daemon of a home. The system lets go of it however the process ends.
pub struct Lock(File);

impl Lock {
    /// None if another daemon has it.
    pub fn take(home: &Home) -> Result<Option<Self>> {
        let path = home.lock();
        let file = files::open_for_appending(&path).map_err(|error| {
            let hint = "make the home writable, or set KHABOT_HOME to a copy of it";
            anyhow!("cannot open {}: {error}\nhint: {hint}", path.display())
        })?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| format!("cannot lock {}", path.display()))
            }
        }
    }

    /// With its home deleted, no client can ever reach this daemon again, not even to stop it.
    fn is_deleted(&self) -> bool {
        self.0.metadata().is_ok_and(|file| file.nlink() == 0)
    }
}

/// Serves until it is stopped. `on_ready` is given the URL once clients can connect.
pub async fn run(
    home: Home,
    lock: Lock,
    options: Options,
    on_ready: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    home.furnish()?;
    logging::start(&home, options.on_demand)?;
    process::raise_descriptor_limit();
    let hub = Hub::new(home.clone());
    // On demand nobody would see this error, so clients get it in place of their listings.
    if let Some(fault) = hub.settings_fault().filter(|_| !options.on_demand) {
        bail!(fault);
    }
    let wanted = options.listen.or(hub.supervisor.settings().daemon.listen);
    let is_address_unknown = wanted.is_none() && hub.settings_fault().is_some();
    let port = Port::open(&home, wanted, options.no_auth).await?;
    let url = port.url();
    let socket_path = home.socket()?;
    // The lock shows that any socket here is a dead daemon's.
    _ = std::fs::remove_file(&socket_path);
    let unix = UnixListener::bind(&socket_path)
        .with_context(|| format!("cannot listen on {}", socket_path.display()))?;

    let (agents, environment) =
        (Agents::new(hub.clone()), Arc::new(Environment::of_this_process()));
    let control = Arc::new(Control {
        hub: hub.clone(),
        schedules: Schedules::new(hub.clone(), agents.clone(), environment.clone()),
        agents,
        url: url.clone().into(),
        environment,
        is_on_demand: options.on_demand,
        started: Instant::now(),
        stop: CancellationToken::new(),
        is_outdated: false.into(),
        is_ephemeral: false.into(),
        connections: Default::default(),
        keys: Keys::load(&home),
        logins: Default::default(),
        visits: Default::default(),
    });
    let mut exporter = exporting::Exporter::new(&control);
    control.agents.recover(|principal| control.caller(principal));
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    tracing::info!("khabot {} is serving {url} as process {}", crate::VERSION, std::process::id());
    on_ready(&url)?;
    let http = async {
        match is_address_unknown {
            true => port.serve_until_told(&control).await,
            false => port.serve(&control).await,
        }
    };

    let why = tokio::select! {
        () = socket::serve(unix, control.clone()) => "its socket closed",
        () = http => "its port closed",
        () = watch::reload_on_save(&hub) => "it cannot watch its settings",
        () = control.agents.apply_retention() => "it cannot apply its retention",
        () = control.schedules.keep_time() => "it cannot keep its schedules",
        () = exporter.run() => "it cannot send its traces",
        () = control.stop.cancelled() => "it was asked to",
        why = until_unneeded(&control, &lock) => why,
        _ = interrupt.recv() => "of SIGINT",
        _ = terminate.recv() => "of SIGTERM",
        _ = hang_up.recv() => "of SIGHUP",
    };
    tracing::info!("stopping, because {why}");
    if !lock.is_deleted() {
        _ = std::fs::remove_file(&socket_path);
    }
    control.agents.shut_down().await;
    tokio::join!(hub.shut_down(), exporter.flush());
    // Lets the last replies out, `stop`'s own among them.
    tokio::time::sleep(Duration::from_millis(5)).await;
    Ok(())
}

async fn until_unneeded(control: &Control, lock: &Lock) -> &'static str {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let activity = control.hub.activity();
        let is_idle = activity.sessions == 0
            && !control.agents.are_working()
            && !control.schedules.are_active()
            && !control.hub.audit.file.is_behind()
            && activity.last_departure.elapsed() >= control.hub.supervisor.settings().daemon.idle;
        if lock.is_deleted() {
            return "its home was deleted";
        } else if (control.is_on_demand && is_idle) || control.has_served_its_turn(0) {
            return "it has no clients";
        } else if control.is_outdated.load(Relaxed) && !control.has_work() {
            return "a newer khabot is installed";
        }
    }
}
