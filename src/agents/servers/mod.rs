//! The `agents` and `tasks` servers, which run inside the daemon.

mod attending;
mod desk;
mod roster;
mod steering;
mod telling;

use super::Agents;
use crate::config::Inside;
use crate::hub::desk::{TICKET_KEY, Ticket};
use anyhow::{Context, Result};
use futures_util::FutureExt;
use khabot_kit::Call;
use std::sync::Arc;

impl Agents {
    pub(super) fn join_hub(self: &Arc<Self>) {
        _ = self.hub.desk.set(self.clone());
        let agents = self.clone();
        self.hub.supervisor.set_host(Arc::new(move |server, reader, writer| {
            match server.clone() {
                Inside::Agents(workspace) => khabot_kit::serve(
                    roster::Server { agents: agents.clone(), workspace },
                    reader,
                    writer,
                )
                .boxed(),
                Inside::Tasks => {
                    khabot_kit::serve(steering::server(agents.clone()), reader, writer).boxed()
                }
            }
        }));
    }

    fn ticket(&self, call: &Call) -> Result<Arc<Ticket>> {
        call.meta(TICKET_KEY)
            .and_then(|number| self.hub.ticket(number.as_u64()?))
            .context("the call has ended")
    }
}
