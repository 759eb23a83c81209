//! What is done to the hub in a round, and when.

use super::Soak;
use super::family::{self, Member};
use super::hub::{SERVERS, STEADY};
use crate::Result;
use fastrand::Rng;
use rustix::process::Signal;
use serde::Serialize;
use std::time::Duration;
use tokio::time::sleep;

/// Longer than the limit on a call, so that answers come after their calls have failed.
const STALL: Duration = Duration::from_millis(1200);
/// Long enough for the daemon to read the file.
const BROKEN: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    KillServer,
    HangServer,
    StallServer,
    Flood,
    Redefine,
    BreakSettings,
    KillDaemon,
}

/// Each fault with the server that it is aimed at.
pub fn deck(random: &mut Rng, kills_daemon: bool) -> Vec<(Fault, usize)> {
    use Fault::*;
    let mut faults = [KillServer, Flood, Redefine].repeat(3);
    faults.extend([HangServer, StallServer, BreakSettings]);
    faults.extend([KillDaemon; 3].iter().filter(|_| kills_daemon));
    random.shuffle(&mut faults);
    faults.into_iter().map(|fault| (fault, random.usize(STEADY + 1..SERVERS.len()))).collect()
}

/// Spreads the faults evenly among so many verified calls.
pub async fn deal(soak: &Soak, deck: &[(Fault, usize)], calls: u64) -> Result<()> {
    let (start, gaps) = (soak.tally.verified(), deck.len() as u64 + 1);
    for gap in 1..=gaps {
        await_verified(soak, (start + calls * gap / gaps).max(soak.tally.verified() + 1)).await?;
        if let Some((fault, server)) = deck.get(gap as usize - 1) {
            inflict(soak, *fault, *server).await?;
        }
    }
    soak.tally.counts().are_faults_over = true;
    Ok(())
}

async fn await_verified(soak: &Soak, goal: u64) -> Result<()> {
    while let before = soak.tally.verified()
        && before < goal
    {
        let has_risen = || (soak.tally.verified() > before).then_some(());
        soak.eventually(|| Ok(has_risen().ok_or("no call succeeds any more")?)).await?;
    }
    Ok(())
}

async fn inflict(soak: &Soak, fault: Fault, server: usize) -> Result<()> {
    let journal = soak.hub.journal(server).display().to_string();
    let backend = || {
        find(soak, SERVERS[server].0, |one| one.runs("backend") && one.arguments.contains(&journal))
    };
    match fault {
        Fault::KillServer => backend().await?.signal(Signal::KILL),
        Fault::HangServer => backend().await?.signal(Signal::STOP),
        Fault::StallServer => {
            let stalled = backend().await?;
            stalled.signal(Signal::STOP);
            sleep(STALL).await;
            let same = family::living().into_iter().find(|one| one.pid == stalled.pid);
            same.inspect(|one| one.signal(Signal::CONT));
        }
        Fault::Flood => {
            soak.tally.counts().flood = Some(server);
            let is_taken = || soak.tally.counts().flood.is_none().then_some(());
            soak.eventually(|| Ok(is_taken().ok_or("no client calls any more")?)).await?;
        }
        Fault::Redefine => soak.hub.redefine(server)?,
        Fault::BreakSettings => {
            let settings = soak.hub.settings()?;
            soak.hub.save(&settings[..settings.len() / 2])?;
            sleep(BROKEN).await;
            soak.hub.save(&settings)?;
        }
        Fault::KillDaemon => {
            let daemon = loop {
                match soak.hub.command("status").await?["pid"].as_u64() {
                    Some(pid) => break pid,
                    None => await_verified(soak, soak.tally.verified() + 1).await?,
                }
            };
            find(soak, "the daemon", |one| u64::from(one.pid) == daemon)
                .await?
                .signal(Signal::KILL);
            soak.tally.counts().daemons_killed += 1;
        }
    }
    Ok(())
}

async fn find(soak: &Soak, name: &str, is_it: impl Fn(&Member) -> bool) -> Result<Member> {
    let look = || family::living().into_iter().find(&is_it);
    soak.eventually(|| Ok(look().ok_or(format!("{name} does not run"))?)).await
}
