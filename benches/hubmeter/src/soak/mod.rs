//! Rounds of verified calls through khabot, under faults. docs/faults.md has the method.

mod caller;
mod family;
mod faults;
mod hub;
mod tally;
mod usage;

use crate::{Result, round1};
use caller::Caller;
use fastrand::Rng;
use hub::Hub;
use serde_json::json;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tally::Tally;
use tokio::task::JoinSet;
use usage::Usage;

#[derive(clap::Args)]
pub struct Args {
    /// The khabot program.
    #[arg(long)]
    khabot: PathBuf,
    /// Chooses the faults, their order and victims, and each client's calls.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The least number of calls that must get the right answer.
    #[arg(long, default_value_t = 1_000_000)]
    calls: u64,
    /// They take turns at being on stdio or HTTP, and legacy or modern.
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(4..))]
    clients: u16,
    /// Each has every kind of fault, and ends with a measurement at rest.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(3..))]
    rounds: u16,
    /// Seconds after which an answer counts as lost, or a process as left.
    #[arg(long, default_value_t = 60)]
    timeout: u64,
}

/// What the clients and the faults share.
struct Soak {
    hub: Hub,
    tally: Tally,
    patience: Duration,
}

impl Soak {
    /// Polls for what cannot announce itself. The last error is the outcome if it never comes.
    async fn eventually<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let began = Instant::now();
        loop {
            match attempt() {
                Err(_) if began.elapsed() < self.patience => {
                    tokio::time::sleep(Duration::from_millis(10)).await
                }
                outcome => return outcome,
            }
        }
    }
}

pub async fn run(args: Args) -> Result<()> {
    let (hub, patience) = (Hub::new(&args.khabot)?, Duration::from_secs(args.timeout));
    let soak = Arc::new(Soak { hub, tally: Tally::default(), patience });
    let outcome = endure(&soak, &args).await;
    family::end_all();
    outcome.map_err(|error| format!("{error}\n{}", soak.hub.end_of_log()).into())
}

async fn endure(soak: &Arc<Soak>, args: &Args) -> Result<()> {
    let (began, mut random) = (Instant::now(), Rng::with_seed(args.seed));
    let mut callers =
        Vec::from_iter((0..args.clients).map(|number| Caller::new(number, random.fork())));
    let (mut dealt, mut usages) = (BTreeMap::<_, u64>::new(), Vec::new());
    soak.hub.command("tools").await?;
    for round in 0..args.rounds {
        // One daemon lives through the later rounds, as a new one would hide what the last leaked.
        let deck = faults::deck(&mut random, round < args.rounds / 3);
        let calls = args.calls.div_ceil(args.rounds.into());
        soak.tally.begin_round();
        let mut working = JoinSet::from_iter(callers.drain(..).map(|one| one.work(soak.clone())));
        let gather = async {
            while let Some(caller) = working.join_next().await {
                callers.push(caller??);
            }
            Ok(())
        };
        tokio::try_join!(gather, faults::deal(soak, &deck, calls))?;
        deck.iter().for_each(|(fault, _)| *dealt.entry(*fault).or_default() += 1);
        soak.tally.check_replies()?;
        let shims = Vec::from_iter(callers.iter().filter_map(Caller::shim));
        usages.push(Usage::at_rest(soak, &shims).await?);
        eprintln!("{} calls: {}", soak.tally.verified(), json!(usages.last()));
    }
    let (middle, end) = (&usages[usages.len() / 2], &usages[usages.len() - 1]);
    end.check_against(middle)?;
    let _shims = Vec::from_iter(callers.into_iter().filter_map(Caller::leave));
    soak.hub.command("stop").await?;
    soak.eventually(|| family::check_count(&family::living(), 0)).await?;
    soak.tally.check_journals(&soak.hub)?;
    let report = json!({
        "seed": args.seed,
        "seconds": round1(began.elapsed().as_secs_f64()),
        "calls": soak.tally.summary(),
        "faults": dealt,
        "middle": middle,
        "end": end,
    });
    println!("{report:#}");
    Ok(())
}
