//! Serves a handler on a pair of pipes.
//!
//! rmcp's own transport drops a request that it cannot parse, such as one with a lone surrogate,
//! and the caller would wait for ever. This one answers it.

use crate::Group;
use anyhow::Result;
use futures_util::StreamExt;
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Mutex;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

/// Above the hub's own limit on a message.
const MAX_LINE: usize = 80 << 20;

pub type Reader = Box<dyn AsyncRead + Send + Unpin>;
pub type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// Serves until stdin closes or a signal comes, and then ends every [`Group`].
pub async fn serve_stdio(handler: impl ServerHandler) -> Result<()> {
    // A pipe can be polled. Anything else costs a trip to another thread for each message.
    let reader: Reader =
        match pipe::Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?) {
            Ok(pipe) => Box::new(pipe),
            Err(_) => Box::new(tokio::io::stdin()),
        };
    let writer: Writer =
        match pipe::Sender::from_owned_fd(io::stdout().as_fd().try_clone_to_owned()?) {
            Ok(pipe) => Box::new(pipe),
            Err(_) => Box::new(tokio::io::stdout()),
        };
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let outcome = tokio::select! {
        outcome = serve(handler, reader, writer) => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    Group::end_all().await;
    outcome
}

pub async fn serve(handler: impl ServerHandler, reader: Reader, writer: Writer) -> Result<()> {
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE);
    let lines = Lines { reader: FramedRead::new(reader, codec), writer: Arc::new(writer.into()) };
    match rmcp::serve_server(handler, lines).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        running => Ok(running?.waiting().await.map(drop)?),
    }
}

struct Lines {
    reader: FramedRead<Reader, AnyDelimiterCodec>,
    writer: Arc<Mutex<Writer>>,
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let writer = self.writer.clone();
        async move {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            let mut writer = writer.lock().await;
            writer.write_all(&line).await?;
            writer.flush().await
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        #[derive(serde::Deserialize)]
        struct Request {
            id: RequestId,
        }
        loop {
            let line = self.reader.next().await?.ok()?;
            match serde_json::from_slice(&line) {
                Ok(message) => return Some(message),
                Err(error) => {
                    if let Ok(Request { id }) = serde_json::from_slice(&line) {
                        let why = format!("the request cannot be read: {error}");
                        let error = ErrorData::invalid_params(why, None);
                        tokio::spawn(self.send(ServerJsonRpcMessage::error(error, Some(id))));
                    }
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.writer.lock().await.flush().await
    }
}
