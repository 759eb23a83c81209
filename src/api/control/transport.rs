//! Lets the same peer and transports as MCP's carry jsonrpsee's methods.

use crate::wire::{Handler, Message, Outbox, Outcome, Peer, Raw, Request, RpcError};
use std::sync::Arc;

/// How many events of a subscription may wait for their turn.
const BUFFER: usize = 64;

pub struct Methods {
    pub methods: jsonrpsee::Methods,
    /// The connection that subscriptions last for. On HTTP they last for their request.
    pub peer: Option<Arc<Peer>>,
}

fn pass_on(event: Box<serde_json::value::RawValue>, outbox: &Outbox) {
    Message::parse(String::from(Box::<str>::from(event)).into())
        .into_iter()
        .for_each(|message| outbox.send(message));
}

impl Handler for Methods {
    async fn request(self: Arc<Self>, request: Request, stream: Outbox) -> Outcome {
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
                    pass_on(event, &peer.outbox);
                }
            });
        } else {
            while let Some(event) = events.recv().await {
                pass_on(event, &stream);
            }
        }
        let response = Raw::from(&*response).object().unwrap_or_default();
        match response.get("error") {
            Some(error) => Err(RpcError(error.clone())),
            None => Ok(response.get("result").cloned().unwrap_or(Raw::NULL)),
        }
    }
}
