//! The command line. Data goes to stdout, and everything else to stderr.

mod agent;
mod backup;
mod built_in;
mod connect;
mod control_client;
mod login;
mod logs;
mod output;
mod review;
mod schedules;
mod search;
mod secrets;
mod serve;
mod servers;
mod sessions;
mod setup;
mod shelf;
mod shim;
mod status;
mod tokens;
mod tools;
mod ui;
mod wrap;

use crate::config::{Environment, Home};
use crate::platform::keeper;
use crate::supervisor::{Caller, Origin};
use anyhow::{Context, Result, ensure};
use clap::{Args, CommandFactory, Parser};
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

/// One local hub that runs all your MCP servers and serves them to every editor.
#[derive(Parser)]
#[command(
    name = "khabot",
    version,
    after_help = "Settings are in ~/.khabot/settings.json, or under $KHABOT_HOME."
)]
enum Command {
    /// Import your editors' servers, and point the editors at khabot.
    Init(setup::init::Args),
    /// Open the dashboard.
    Ui(ui::Args),
    /// Serve an editor over stdio, starting the daemon if need be.
    Mcp(shim::Args),
    /// Run the daemon in the foreground.
    Serve(serve::Args),
    /// Show the daemon and its servers. Exits with 3 if it is not running.
    Status(Format),
    /// Stop the daemon and every server.
    Stop(Format),
    /// Show the hub's log, or a server's.
    Logs(logs::Args),
    /// Add a server to the settings, and check that it starts.
    Add(servers::Add),
    /// Remove a server from the settings.
    Remove(servers::Remove),
    /// Restart a server, or all of them, and read their tools anew.
    Restart(servers::Restart),
    /// List the tools.
    Tools(tools::List),
    /// Find tools by what they do.
    Search(search::Args),
    /// Call a tool.
    Call(tools::Call),
    /// Make a tool of a script or a program.
    Wrap(wrap::Args),
    /// Run one of khabot's own servers on stdio, with no hub.
    #[command(subcommand)]
    Server(built_in::Command),
    /// Talk to an agent.
    Chat(agent::chat::Args),
    /// Give an agent a job, and print its answer.
    Run(agent::run::Args),
    /// Test agents on cases, with repeats, a baseline and replay.
    Eval(agent::eval::Args),
    /// List the agents.
    Agents(agent::inspect::List),
    /// Print an agent's prompt, with each layer's source and cost.
    Prompt(agent::inspect::Prompt),
    /// List, show, export, archive and prune agents' sessions.
    Sessions(sessions::Args),
    /// List, follow, answer, cancel, archive and prune agents' tasks.
    Tasks(agent::tasks::Args),
    /// Show the schedules, and start, stop or trigger one.
    Schedules(schedules::Args),
    /// Save the home in one file. The hub can go on running.
    Backup(backup::Backup),
    /// Bring back what a backup holds.
    Restore(backup::Restore),
    /// Log in to a remote server.
    Login(login::Args),
    /// Forget the login to a remote server.
    Logout(login::Logout),
    /// Keep secrets for `${secret:NAME}` in the settings.
    #[command(subcommand)]
    Secret(secrets::Command),
    /// Manage the tokens that others use to reach this hub.
    #[command(subcommand)]
    Token(tokens::Command),
    /// Review tools whose definitions have changed, and approve them.
    Approve(review::Approve),
    /// Let this project's .khabot/ take effect, and servers be discovered here.
    Trust(review::Trust),
    /// Bring servers over from editors' files.
    Import(setup::import::Args),
    /// Point an editor at khabot.
    Install(setup::install::Install),
    /// Undo `install`, and keep what has been edited since.
    Uninstall(setup::install::Uninstall),
    /// Check the settings, servers, models, sandbox and editors, and say how to fix them.
    Doctor(setup::doctor::Args),
    /// Install a user service, so that schedules run after a reboot.
    Service(setup::service::Args),
    /// Print the completions for a shell.
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of settings.json.
    Schema,
}

#[derive(Args)]
struct Format {
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
struct Consent {
    /// Answer yes without being asked.
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    fn require(&self, question: &str) -> Result<()> {
        ensure!(
            self.yes || std::io::stdin().is_terminal(),
            "there is no terminal to ask: {question}\nhint: pass --yes"
        );
        ensure!(self.is_given(question)?, "nothing was done");
        Ok(())
    }

    /// For an offer, which with no terminal is declined.
    fn is_given(&self, question: &str) -> Result<bool> {
        if self.yes || !std::io::stdin().is_terminal() {
            return Ok(self.yes);
        }
        output::note(format_args!("{question} [y/N]"));
        let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
        Ok(["y", "yes"].contains(&&*answer.trim().to_lowercase()))
    }
}

#[derive(Args, Default)]
struct Place {
    /// The folder that servers work in [default: the enclosing git repository, or this folder]
    #[arg(long, value_name = "FOLDER")]
    workspace: Option<PathBuf>,
}

impl Place {
    fn origin(&self) -> Result<Origin> {
        let checked = |path: &PathBuf| {
            ensure!(path.is_dir(), "the workspace {} is not a folder", path.display());
            Ok(path.canonicalize()?)
        };
        Ok(Origin {
            workspace: self.workspace.as_ref().map(checked).transpose()?,
            folder: std::env::current_dir().ok().filter(|folder| folder.to_str().is_some()),
            environment: Environment::of_this_process().into(),
        })
    }
}

fn note_scratch(home: &Home, origin: &Origin, who_works: &str) {
    if Caller::owner(origin.clone()).workspace.is_none() {
        let scratch = home.scratch();
        output::note(format_args!(
            "note: this is no project folder, so {who_works} in {}",
            scratch.display()
        ));
    }
}

pub fn main() -> ExitCode {
    let outcome = match std::env::args_os().next().unwrap_or_default().to_str() {
        Some(keeper::NAME) => keeper::main().map(|()| ExitCode::SUCCESS),
        Some(khabot_sandbox::HELPER) => khabot_sandbox::helper_main(),
        Some(khabot_code::NAME) => khabot_code::main().map(|()| ExitCode::SUCCESS),
        Some(khabot_web::CONVERTER) => khabot_web::converter_main().map(|()| ExitCode::SUCCESS),
        _ => run(Command::parse()),
    };
    outcome.unwrap_or_else(|error| {
        // Whoever closed the pipe, such as `head`, has read all that it wanted.
        if error.is::<output::Closed>() {
            return ExitCode::SUCCESS;
        }
        output::note(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode> {
    let home = Home::open()?;
    match command {
        Command::Init(args) => block_on(setup::init::run(&home, args)),
        Command::Ui(args) => block_on(ui::run(&home, args)),
        Command::Import(args) => setup::import::run(&home, args),
        Command::Install(args) => setup::install::install(&home, args),
        Command::Uninstall(args) => setup::install::uninstall(&home, args),
        Command::Doctor(args) => block_on(setup::doctor::run(&home, args)),
        Command::Service(args) => block_on(setup::service::run(&home, args)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "khabot", &mut script);
            output::bytes(&script).map(|()| ExitCode::SUCCESS)
        }
        Command::Schema => {
            output::json(&crate::config::schema::generate()).map(|()| ExitCode::SUCCESS)
        }
        Command::Mcp(args) => shim::run(home, &args),
        Command::Logs(args) => logs::run(&home, &args),
        Command::Serve(args) => block_on(serve::run(home, args)),
        Command::Status(format) => block_on(status::show(&home, &format)),
        Command::Stop(format) => block_on(status::stop(&home, &format)),
        Command::Add(args) => block_on(servers::add(&home, args)),
        Command::Remove(args) => block_on(servers::remove(&home, args)),
        Command::Restart(args) => block_on(servers::restart(&home, args)),
        Command::Tools(args) => block_on(tools::list(&home, args)),
        Command::Wrap(args) => block_on(wrap::run(&home, args)),
        Command::Server(command) => block_on(built_in::run(&home, command)),
        Command::Search(args) => block_on(search::run(&home, args)),
        Command::Chat(args) => block_on(agent::chat::run(&home, args)),
        Command::Run(args) => block_on(agent::run::run(&home, args)),
        Command::Eval(args) => block_on(agent::eval::run(&home, args)),
        Command::Agents(args) => block_on(agent::inspect::list(&home, args)),
        Command::Prompt(args) => block_on(agent::inspect::prompt(&home, args)),
        Command::Sessions(args) => block_on(sessions::run(&home, args)),
        Command::Tasks(args) => block_on(agent::tasks::run(&home, args)),
        Command::Schedules(args) => block_on(schedules::run(&home, args)),
        Command::Backup(args) => block_on(backup::backup(&home, args)),
        Command::Restore(args) => block_on(backup::restore(&home, args)),
        Command::Login(args) => block_on(login::login(&home, args)),
        Command::Logout(args) => block_on(login::logout(&home, args)),
        Command::Secret(command) => block_on(secrets::run(&home, command)),
        Command::Token(command) => block_on(tokens::run(&home, command)),
        Command::Approve(args) => block_on(review::approve(&home, args)),
        Command::Trust(args) => block_on(review::trust(&home, args)),
        Command::Call(args) => block_on(tools::call(&home, args)),
    }
}

/// One thread: a relayed call is a few microseconds of work, and waking a second thread costs more.
fn block_on(work: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    // Hundreds of tasks may wait for the disk at once, and each thread costs memory.
    let runtime =
        tokio::runtime::Builder::new_current_thread().max_blocking_threads(64).enable_all().build();
    let runtime = runtime.context("cannot start the runtime")?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

fn success_if(is_success: bool) -> Result<ExitCode> {
    Ok(if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
