//! The mock on stdio, where most of the misbehaviour is.

use crate::Behaviour;
use crate::server::Server;
use serde_json::json;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::signal::unix::{SignalKind, signal};

const NOISE: &[u8] =
    b"Server ready!\n{\"level\":\"info\",\"id\":1,\"msg\":\"hello\"}\n\xff\xfe\n\n[1,2]\n";

pub async fn serve(server: Arc<Server>) -> anyhow::Result<()> {
    let behaviour = server.options.behaviour;
    match behaviour {
        Behaviour::CrashLoop if !server.is_mended() => {
            eprintln!("cannot open the database");
            std::process::exit(7);
        }
        Behaviour::SlowStart => {
            while !server.is_mended() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        }
        Behaviour::Stubborn => {
            drop(signal(SignalKind::terminate())?);
            spawn_stubborn_family(&server).await?;
        }
        _ => {}
    }
    let (out, mut frames) = tokio::sync::mpsc::unbounded_channel::<Vec<u8>>();
    server.state().standing = Some(out.clone());
    tokio::spawn(async move {
        let mut stdout = tokio::io::stdout();
        while let Some(frame) = frames.recv().await {
            let noise = if behaviour == Behaviour::Noisy { NOISE } else { b"" };
            stdout.write_all(&[noise, &frame, b"\n"].concat()).await?;
            stdout.flush().await?;
        }
        std::io::Result::Ok(())
    });
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        server.receive(line, out.clone());
    }
    if behaviour == Behaviour::Stubborn {
        // Bounded, so that even a hub that fails the test leaks nothing for long.
        tokio::time::sleep(Duration::from_secs(120)).await;
    }
    std::process::exit(0)
}

/// A grandchild that holds the pipes, and an orphan in its own group with an empty environment.
async fn spawn_stubborn_family(server: &Server) -> anyhow::Result<()> {
    use std::os::unix::process::CommandExt;
    let scripts = [
        "trap '' TERM HUP; sleep 120 >/dev/null & echo $!; wait",
        "trap '' TERM HUP; env -i sleep 120 >/dev/null & echo $!",
    ];
    for (index, script) in scripts.into_iter().enumerate() {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).stdout(Stdio::piped());
        if index == 1 {
            command.process_group(0);
        }
        let mut child = tokio::process::Command::from(command).spawn()?;
        let stdout = child.stdout.take().expect("stdout is piped");
        let pid: u32 =
            BufReader::new(stdout).lines().next_line().await?.unwrap_or_default().parse()?;
        server.record(&json!({"method": "descendant", "pid": pid}));
    }
    Ok(())
}
