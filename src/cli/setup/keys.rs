//! The variables that the settings need. A terminal has them, but a desktop editor or a schedule does not.

use crate::api::control::{AccessApiClient, AgentsApiClient};
use crate::cli::control_client::Client;
use crate::cli::{Consent, output};
use crate::config::{
    AlertChannel, Environment, Home, Reference, Settings, Template, USUAL_PROVIDERS,
};
use crate::supervisor::Origin;
use anyhow::Result;
use std::collections::BTreeSet;

/// By the servers, the alerts, the usual model and `models`.
pub fn wanted(settings: &Settings, models: impl IntoIterator<Item = String>) -> Vec<String> {
    let providers = models.into_iter().chain(settings.model.clone()).filter_map(|model| {
        let name = model.split_once('/')?.0.to_lowercase();
        settings.providers.get(&name).or(USUAL_PROVIDERS.get(&name))
    });
    let of_models = providers.flat_map(|provider| provider.templates());
    let of_alerts = settings.alert_channels.values().flatten().flat_map(|channel| match channel {
        AlertChannel::Webhook { url, headers } => Vec::from_iter(headers.values().chain([url])),
        _ => Vec::new(),
    });
    let of_servers = settings
        .servers
        .iter()
        .filter(|server| server.enabled)
        .flat_map(|server| server.definition.references());
    let everywhere = Environment::of_this_process().safe();
    let names = of_models
        .chain(of_alerts)
        .flat_map(Template::references)
        .chain(of_servers)
        .filter_map(|reference| match reference {
            Reference::Variable { name, .. } if !everywhere.contains_key(name) && name != "PWD" => {
                Some(name.clone())
            }
            _ => None,
        });
    BTreeSet::from_iter(names).into_iter().collect()
}

/// Those that only this terminal has.
pub async fn unstored(home: &Home, client: &Client, origin: &Origin) -> Result<Vec<String>> {
    let (agents, stored) = (client.agents(origin.clone()).await?.agents, client.secrets().await?);
    let mut names = wanted(&Settings::of(home), agents.into_iter().filter_map(|agent| agent.model));
    names.retain(|name| {
        origin.environment.get(name).is_some_and(|value| !value.is_empty())
            && stored.iter().all(|secret| secret.name != *name)
    });
    Ok(names)
}

pub async fn offer(home: &Home, client: &Client, origin: &Origin, consent: &Consent) -> Result<()> {
    let names = unstored(home, client, origin).await?;
    let list = names.join(", ");
    if !names.is_empty()
        && consent.is_given(&format!(
            "Desktop editors and schedules lack this terminal's {list}. Store them as secrets?"
        ))?
    {
        for name in names {
            let value = origin.environment.get(&name).unwrap_or_default().into();
            client.set_secret(name, value).await?;
        }
        output::note(format_args!("Stored {list} as secrets."));
    }
    Ok(())
}
