//! A command and all that it starts, ended together.

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;
use std::time::Duration;
use std::{fmt, io};
use tokio::process::Child;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);

static ALL: LazyLock<(CancellationToken, TaskTracker)> = LazyLock::new(Default::default);

/// Dropping it ends the process group. So does the command's own exit.
pub struct Group {
    stop: CancellationToken,
    exit: watch::Receiver<Option<ExitStatus>>,
}

#[derive(Clone, Copy)]
pub struct Exit(Option<ExitStatus>);

impl Group {
    pub fn start(mut command: Command) -> io::Result<Self> {
        command.process_group(0);
        let child = tokio::process::Command::from(command).spawn()?;
        let (stop, (report, exit)) = (ALL.0.child_token(), watch::channel(None));
        ALL.1.spawn(attend(child, stop.clone(), report));
        Ok(Self { stop, exit })
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    pub fn has_exited(&self) -> bool {
        self.exit.borrow().is_some()
    }

    pub async fn exited(&self) -> Exit {
        Exit(self.exit.clone().wait_for(Option::is_some).await.ok().and_then(|status| *status))
    }

    pub(crate) async fn end_all() {
        ALL.0.cancel();
        ALL.1.close();
        ALL.1.wait().await;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn attend(
    mut child: Child,
    stop: CancellationToken,
    report: watch::Sender<Option<ExitStatus>>,
) {
    let Some(group) = child.id().and_then(|id| Pid::from_raw(id as i32)) else { return };
    let mut reap = async || report.send_replace(child.wait().await.ok());
    stop.run_until_cancelled(reap()).await;
    _ = kill_process_group(group, Signal::TERM);
    let all_gone = async {
        reap().await;
        while test_kill_process_group(group).is_ok() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    if timeout(GRACE, all_gone).await.is_err() {
        _ = kill_process_group(group, Signal::KILL);
        reap().await;
    }
}

impl Exit {
    pub fn is_success(self) -> bool {
        self.0.is_some_and(|status| status.success())
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.0.map(|status| (status.code(), status.signal())) {
            Some((Some(code), _)) => write!(formatter, "exit status {code}"),
            Some((_, Some(signal))) => write!(formatter, "signal {signal}"),
            _ => formatter.write_str("an unknown status"),
        }
    }
}
