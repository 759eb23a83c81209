//! jsonrpsee's client, on the daemon's socket.

use super::connect::{self, Connection};
use crate::config::Home;
use anyhow::{Result, anyhow};
use jsonrpsee::core::client::{
    self, Client, ClientBuilder, ReceivedMessage, TransportReceiverT, TransportSenderT,
};
use std::io;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

pub fn or_start(home: &Home) -> Result<Client> {
    on(connect::or_start(home, None)?)
}

pub fn if_running(home: &Home) -> Result<Option<Client>> {
    connect::if_running(home)?.map(on).transpose()
}

fn on(Connection { socket, .. }: Connection) -> Result<Client> {
    socket.set_nonblocking(true)?;
    let (input, output) = tokio::net::UnixStream::from_std(socket)?.into_split();
    // The daemon applies each server's own time limits.
    let builder = ClientBuilder::new().request_timeout(Duration::from_secs(30 * 24 * 3600));
    // A turn's events pile up while its user is asked something, and none may be dropped.
    let builder = builder.max_buffer_capacity_per_subscription(1 << 24);
    Ok(builder.build_with_tokio(Sender(output), Receiver(BufReader::new(input).lines())))
}

/// The daemon's own words, without jsonrpsee's around them.
pub fn explain(error: client::Error) -> anyhow::Error {
    match error {
        client::Error::Call(error) => anyhow!("{}", error.message()),
        client::Error::RestartNeeded(_) => {
            anyhow!("the daemon stopped before it answered, so the outcome is unknown")
        }
        error => error.into(),
    }
}

struct Sender(OwnedWriteHalf);

impl TransportSenderT for Sender {
    type Error = io::Error;

    async fn send(&mut self, message: String) -> io::Result<()> {
        self.0.write_all((message + "\n").as_bytes()).await
    }
}

struct Receiver(Lines<BufReader<OwnedReadHalf>>);

impl TransportReceiverT for Receiver {
    type Error = io::Error;

    async fn receive(&mut self) -> io::Result<ReceivedMessage> {
        self.0
            .next_line()
            .await?
            .map(ReceivedMessage::Text)
            .ok_or(io::ErrorKind::UnexpectedEof.into())
    }
}
