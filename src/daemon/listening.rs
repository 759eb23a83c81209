//! The HTTP address.

use crate::api::control::Control;
use crate::api::http::{self, Gate};
use crate::config::Home;
use anyhow::{Context, Result, ensure};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use tokio::net::TcpListener;

const USUAL_PORT: u16 = 7411;

pub struct Port {
    listener: TcpListener,
    gate: Gate,
    address: SocketAddr,
    no_auth: bool,
}

impl Port {
    pub async fn open(home: &Home, wanted: Option<SocketAddr>, no_auth: bool) -> Result<Self> {
        ensure!(
            !no_auth || wanted.is_none_or(|address| address.ip().is_loopback()),
            "--no-auth would open every tool to the network\nhint: listen on a loopback address such as 127.0.0.1"
        );
        let listener = bind(wanted).await?;
        let address = listener.local_addr()?;
        Ok(Self { listener, gate: Gate::new(home, address.ip(), no_auth)?, address, no_auth })
    }

    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{address}/mcp")
    }

    pub async fn serve(self, control: &Arc<Control>) {
        http::serve(self.listener, control.clone(), self.gate).await;
    }

    /// For a daemon that could not read its settings at start: it moves to the address that they
    /// turn out to name, where its clients look for it.
    pub async fn serve_until_told(self, control: &Arc<Control>) {
        let (hub, address, no_auth) = (&control.hub, self.address, self.no_auth);
        let named = async {
            _ = hub.supervisor.changes().wait_for(|_| hub.settings_fault().is_none()).await;
            match hub.supervisor.settings().daemon.listen.filter(|wanted| *wanted != address) {
                Some(wanted) => wanted,
                None => std::future::pending().await,
            }
        };
        let wanted = tokio::select! {
            () = self.serve(control) => return,
            wanted = named => wanted,
        };
        let mut opened = Self::open(&hub.home, Some(wanted), no_auth).await;
        if let Err(error) = &opened {
            tracing::error!("{error:#}");
            opened = Self::open(&hub.home, None, no_auth).await;
        }
        match opened {
            Ok(port) => {
                tracing::info!("now serving {}", port.url());
                *control.url.lock() = port.url();
                port.serve(control).await;
            }
            Err(error) => tracing::error!("{error:#}"),
        }
    }
}

async fn bind(wanted: Option<SocketAddr>) -> Result<TcpListener> {
    if let Some(address) = wanted {
        return TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"));
    }
    let usual_or_any = [USUAL_PORT, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    TcpListener::bind(&usual_or_any[..]).await.context("cannot listen on 127.0.0.1")
}
