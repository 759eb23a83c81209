//! From `provider/model` to a model that can be called, with the caller's key.

use super::remote::{Habits, Remote};
use super::service::Service;
use crate::config::{Api, Provider, Reference, Settings, USUAL_PROVIDERS, did_you_mean};
use crate::supervisor::{Caller, Resolver, Supervisor, Unset};
use crate::wire::remote::{ProxyChoice, client_for};
use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::Arc;
use url::Url;

const OLLAMA_PORT: u16 = 11434;
const MAX_CLIENTS: usize = 64;

type SharedHabits = Arc<Mutex<Habits>>;

/// Keeps connections, and what has been learnt of models, between turns.
#[derive(Default)]
pub struct Models {
    clients: Mutex<HashMap<(url::Origin, Option<ProxyChoice>), reqwest::Client>>,
    habits: Mutex<HashMap<(Url, String), SharedHabits>>,
}

impl Models {
    /// The first of `settings` wins. Also gives the credentials that the caller has.
    pub async fn open(
        &self,
        name: Option<&str>,
        settings: [&Settings; 2],
        supervisor: &Supervisor,
        caller: &Caller,
    ) -> Result<(Box<dyn super::Model>, Vec<String>)> {
        let name = name
            .or(settings.iter().find_map(|settings| settings.model.as_deref()))
            .filter(|name| !name.is_empty());
        let name = name.context(
            "no model is set\nhint: put `\"model\": \"PROVIDER/MODEL\"` in settings.json, or pass --model. \
             `anthropic` needs ANTHROPIC_API_KEY, `openai` OPENAI_API_KEY, `gemini` GEMINI_API_KEY, and `ollama` no key; \
             any other goes under `providers`",
        )?;
        let (provider_name, model) = name.split_once('/').filter(|(_, model)| !model.is_empty()).with_context(|| {
            format!("the model `{name}` must be written as PROVIDER/MODEL, such as `anthropic/{name}` or `ollama/{name}`")
        })?;
        let known =
            || settings.iter().map(|settings| &settings.providers).chain([&*USUAL_PROVIDERS]);
        let provider_name = provider_name.to_lowercase();
        let provider =
            known().find_map(|providers| providers.get(&provider_name)).with_context(|| {
                let hint = did_you_mean(
                    &provider_name,
                    known().flat_map(|providers| providers.keys().map(String::as_str)),
                );
                let usual =
                    "\nhint: add it to `providers` in settings.json, with its `api` and `baseUrl`";
                format!(
                    "there is no provider called `{provider_name}`{}",
                    if hint.is_empty() { usual } else { &hint }
                )
            })?;

        let mut resolver = supervisor
            .resolver(
                provider.templates().flat_map(|template| template.references()).collect(),
                caller,
            )
            .await?;
        let service = self
            .connect(model, provider, &mut resolver)
            .with_context(|| format!("cannot use provider `{provider_name}`"))?;
        let habits =
            self.habits.lock().entry((service.url.clone(), model.into())).or_default().clone();
        let secrets = resolver.callers_secrets();
        let remote =
            Remote::new(format!("{provider_name}/{model}"), service, secrets.clone(), habits);
        remote.learn_window().await;
        Ok((Box::new(remote), secrets))
    }

    fn connect(
        &self,
        model: &str,
        provider: &Provider,
        resolver: &mut Resolver,
    ) -> Result<Service> {
        let url = base_url(provider.api, resolver.text(&provider.base_url)?.trim())?;
        let key = provider.api_key.as_ref().map(|template| {
            match (resolver.text(template)?.trim(), template.references().next()) {
                ("", Some(Reference::Variable { name, default: None })) => {
                    Err(Unset { name: name.clone(), is_secret: false }.into())
                }
                (key, _) => anyhow::Ok(key.to_owned()),
            }
        });
        let (key, mut headers) = (key.transpose()?, Vec::new());
        for (name, template) in &provider.headers {
            headers.push((name.trim().to_owned(), resolver.text(template)?.trim().to_owned()));
        }
        let sent = headers
            .iter()
            .map(|(name, value)| (&**name, value))
            .chain(key.iter().map(|key| ("apiKey", key)));
        for (name, value) in sent {
            ensure!(
                http::HeaderValue::from_str(value).is_ok(),
                "its `{name}` has a character that HTTP does not allow"
            );
            resolver.note(name, value);
        }
        resolver.note("", url.as_str());
        let (mut clients, place) =
            (self.clients.lock(), (url.origin(), resolver.callers_proxy(&url)));
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        let http = match clients.get(&place) {
            Some(client) => client.clone(),
            None => client_for(&url, place.1.as_ref().and_then(ProxyChoice::build))?,
        };
        clients.insert(place, http.clone());
        Service::new(model, provider.clone(), url, key, headers, http)
    }
}

/// People copy the address with its version or without, and sometimes with the route.
fn base_url(api: Api, text: &str) -> Result<Url> {
    let has_scheme = text.contains("://");
    let url = Url::parse(&if has_scheme { text.into() } else { format!("http://{text}") }).ok();
    let mut url = url
        .filter(|url| ["http", "https"].contains(&url.scheme()))
        .context("its `baseUrl` is not an http:// or https:// address")?;
    if api == Api::Ollama && !has_scheme && url.port().is_none() {
        _ = url.set_port(Some(OLLAMA_PORT));
    }
    let routes = ["/chat/completions", "/responses", "/messages", "/api/chat"];
    let path = routes.iter().fold(url.path().trim_end_matches('/'), |path, route| {
        path.strip_suffix(route).unwrap_or(path)
    });
    let has_version = path.rsplit('/').next().is_some_and(|last| last.starts_with("v1"));
    let path = match api {
        Api::Ollama => format!("{}/", path.trim_end_matches("/api").trim_end_matches("/v1")),
        Api::Gemini if !has_version => format!("{path}/v1beta/"),
        Api::Anthropic if !has_version => format!("{path}/v1/"),
        _ if path.is_empty() => "/v1/".into(),
        _ => format!("{path}/"),
    };
    url.set_path(&path);
    Ok(url)
}
