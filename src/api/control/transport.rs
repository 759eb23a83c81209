//! Lets the same peer and transports as MCP's carry jsonrpsee's methods.

use crate::wire::{Handler, Message, Outbox, Outcome, Peer, Raw, Request, RpcError};
use std::sync::Arc;

/// How many events of a subscription may wait for their turn.
const BUFFER: usize = 64;

pub struct Methods {
    pub methods: jsonrpsee::Methods,
    /// The connection that subscriptions last for. HTTP has none.
    pub peer: Option<Arc<Peer>>,
}

impl Handler for Methods {
    async fn request(self: Arc<Self>, request: Request, _: Outbox) -> Outcome {
        let request = Message::Request(request).encode();
        let (response, mut events) = self
            .methods
            .raw_json_request(&request, BUFFER)
            .await
            .map_err(RpcError::invalid_params)?;
        if let Some(peer) = self.peer.clone().filter(|_| !events.is_closed()) {
            // The daemon has one thread, so this starts after the response has been queued.
            tokio::spawn(async move {
                while let Some(event) =
                    tokio::select! { event = events.recv() => event, _ = peer.closed() => None }
                {
                    let frame = String::from(Box::<str>::from(event));
                    Message::parse(frame.into())
                        .into_iter()
                        .for_each(|message| peer.outbox.send(message));
                }
            });
        }
        let response = Raw::from(&*response).object().unwrap_or_default();
        match response.get("error") {
            Some(error) => Err(RpcError(error.clone())),
            None => Ok(response.get("result").cloned().unwrap_or(Raw::NULL)),
        }
    }
}
