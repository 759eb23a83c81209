//! jsonrpsee's client, on the daemon's socket.

use super::connect::{self, Connection};
use crate::api::control::NEEDS_CONFIRMATION;
use crate::config::Home;
use anyhow::Result;
use jsonrpsee::core::client::{
    self, BatchResponse, ClientBuilder, ClientT, Error, ReceivedMessage, Subscription,
    SubscriptionClientT, TransportReceiverT, TransportSenderT,
};
use jsonrpsee::core::params::BatchRequestBuilder;
use jsonrpsee::core::traits::ToRpcParams;
use serde::de::DeserializeOwned;
use std::io;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

/// Its errors are in the daemon's own words, without jsonrpsee's around them.
pub struct Client(client::Client);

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
    Ok(Client(builder.build_with_tokio(Sender(output), Receiver(BufReader::new(input).lines()))))
}

fn explain(error: Error) -> Error {
    Error::Transport(match error {
        Error::Call(error) if error.code() != NEEDS_CONFIRMATION => error.message().into(),
        Error::RestartNeeded(_) => {
            "the daemon stopped before it answered, so the outcome is unknown".into()
        }
        other => return other,
    })
}

impl Client {
    pub async fn on_disconnect(&self) {
        self.0.on_disconnect().await;
    }
}

type Answer<T> = Result<T, Error>;

impl ClientT for Client {
    async fn request<R: DeserializeOwned, P: ToRpcParams + Send>(
        &self,
        method: &str,
        params: P,
    ) -> Answer<R> {
        self.0.request(method, params).await.map_err(explain)
    }

    async fn notification<P: ToRpcParams + Send>(&self, method: &str, params: P) -> Answer<()> {
        self.0.notification(method, params).await.map_err(explain)
    }

    async fn batch_request<'a, R: DeserializeOwned + std::fmt::Debug + 'a>(
        &self,
        batch: BatchRequestBuilder<'a>,
    ) -> Answer<BatchResponse<'a, R>> {
        self.0.batch_request(batch).await.map_err(explain)
    }
}

impl SubscriptionClientT for Client {
    async fn subscribe<'a, N: DeserializeOwned, P: ToRpcParams + Send>(
        &self,
        begin: &'a str,
        params: P,
        end: &'a str,
    ) -> Answer<Subscription<N>> {
        self.0.subscribe(begin, params, end).await.map_err(explain)
    }

    async fn subscribe_to_method<N: DeserializeOwned>(
        &self,
        method: &str,
    ) -> Answer<Subscription<N>> {
        self.0.subscribe_to_method(method).await.map_err(explain)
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
