//! OAuth for a remote server, on rmcp's client. There is one login for each URL.

use super::Link;
use super::launch::{OAuthClient, Target};
use crate::config::digest;
use crate::store::Vault;
use crate::wire::remote::Credentials;
use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::StatusCode;
use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, AuthorizationMetadata, CredentialStore,
    InMemoryCredentialStore, OAuthClientConfig, StoredCredentials, WWWAuthenticateParams,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::sync::Arc;
use url::Url;

/// The words by which a failure is known to need `khabot login`.
pub const NEEDS_LOGIN: &str = "needs a login";
const FORMAT: u32 = 1;
/// Starts the vault's names for logins. A user's secret cannot have a colon.
pub const VAULT_PREFIX: &str = "login:";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Grant {
    format: u32,
    client_secret: Option<String>,
    redirect_uri: String,
    /// The server's challenge, which says where its metadata is.
    challenge: Option<String>,
    credentials: StoredCredentials,
}

impl Grant {
    fn token(&self) -> Option<String> {
        json!(self.credentials.token_response)["access_token"].as_str().map(String::from)
    }

    fn is_about_to_expire(&self) -> bool {
        let response = json!(self.credentials.token_response);
        let lifetime =
            response["expires_in"].as_u64().filter(|_| response["refresh_token"].is_string());
        let now = jiff::Timestamp::now().as_second().unsigned_abs();
        let age = self.credentials.token_received_at.map(|at| now.saturating_sub(at));
        lifetime.zip(age).is_some_and(|(lifetime, age)| age + (lifetime / 2).min(30) >= lifetime)
    }
}

pub struct Login {
    url: Url,
    vault: Vault,
    /// Read from the vault on first use. A refresh holds the lock, so there is one at a time.
    grant: Arc<tokio::sync::Mutex<Option<Option<Grant>>>>,
    /// What the server last demanded.
    challenge: Mutex<Option<String>>,
    /// The last few tokens, which the server could quote back.
    sent: Mutex<Vec<String>>,
}

/// A login that waits for the user's browser to come back.
pub struct PendingLogin {
    pub url: String,
    login: Arc<Login>,
    manager: AuthorizationManager,
    store: InMemoryCredentialStore,
    client: OAuthClientConfig,
}

impl Login {
    pub(super) fn new(url: Url, vault: Vault) -> Self {
        Self {
            url,
            vault,
            grant: Arc::default(),
            challenge: Mutex::default(),
            sent: Mutex::default(),
        }
    }

    fn vault_name(&self) -> String {
        format!("{VAULT_PREFIX}{}", digest(self.url.as_str()))
    }

    async fn grant(&self) -> Result<Option<Grant>> {
        let mut grant = self.grant.lock().await;
        if grant.is_none() {
            let stored = self.vault.get(&self.vault_name()).await?;
            let stored = stored.and_then(|text| serde_json::from_str::<Grant>(&text).ok());
            *grant = Some(stored.filter(|grant| grant.format == FORMAT));
        }
        Ok(grant.clone().flatten())
    }

    async fn save(&self, grant: &Grant) -> Result<()> {
        self.vault.set(&self.vault_name(), serde_json::to_string(grant)?).await.map(drop)
    }

    async fn discover(
        &self,
        challenge: Option<&str>,
    ) -> Result<(AuthorizationManager, InMemoryCredentialStore, AuthorizationMetadata), AuthError>
    {
        // A company's single sign-on is often at a private address.
        let mut manager =
            AuthorizationManager::new_allowing_private_addresses(self.url.as_str()).await?;
        let store = InMemoryCredentialStore::new();
        manager.set_credential_store(store.clone());
        let metadata = manager.resolve_metadata_from_challenge(challenge).await?.metadata;
        manager.set_metadata(metadata.clone());
        Ok((manager, store, metadata))
    }

    /// Replaces the token `stale`, unless another call has done so. It runs as a task of its own:
    /// a refresh token may be good for one use, so a cancelled call must not lose the next one.
    async fn refresh(self: &Arc<Self>, stale: Option<String>) -> Result<()> {
        let login = self.clone();
        let refresh = async move {
            let mut slot = login.grant.lock().await;
            let Some(Some(grant)) = &mut *slot else {
                return Err(AuthError::AuthorizationRequired.into());
            };
            if grant.token() != stale {
                return Ok(());
            }
            // rmcp refuses to send the refresh token to any issuer but the one that gave it.
            let (mut manager, store, _) = login.discover(grant.challenge.as_deref()).await?;
            store.save(grant.credentials.clone()).await?;
            let mut client =
                OAuthClientConfig::new(&grant.credentials.client_id, &grant.redirect_uri);
            client.client_secret = grant.client_secret.clone();
            manager.configure_client(client)?;
            match manager.refresh_token().await {
                Ok(_) => {
                    grant.credentials =
                        store.load().await?.context("rmcp saves what it refreshes")?
                }
                Err(error) => {
                    if is_final(&error) {
                        // Calls that are queued behind this one need not try the same.
                        grant.credentials.token_response = None;
                    }
                    return Err(error.into());
                }
            }
            login.save(grant).await
        };
        tokio::spawn(refresh).await?
    }

    pub(super) fn tokens_sent(&self) -> Vec<String> {
        self.sent.lock().clone()
    }

    fn note_sent(&self, token: &String) {
        let mut sent = self.sent.lock();
        if !sent.contains(token) {
            sent.insert(0, token.clone());
            sent.truncate(3);
        }
    }

    pub(super) fn has_been_challenged(&self) -> bool {
        self.challenge.lock().is_some()
    }

    pub(super) async fn begin(
        self: Arc<Self>,
        settings: &OAuthClient,
        redirect_uri: &str,
    ) -> Result<PendingLogin> {
        let challenge = self.challenge.lock().clone();
        let (mut manager, store, metadata) = self.discover(challenge.as_deref()).await?;
        let mut scopes = manager.select_initial_scopes(&[]).await;
        let demand = challenge.map(|challenge| WWWAuthenticateParams::parse(&challenge, &self.url));
        if !settings.scopes.is_empty() {
            scopes = settings.scopes.clone();
        }
        // A step up asks for what was granted before, too, or the earlier tools would stop working.
        if let Some(demand) = demand.filter(WWWAuthenticateParams::is_insufficient_scope) {
            scopes.extend(
                demand.scope.iter().flat_map(|scope| scope.split_whitespace()).map(String::from),
            );
            scopes.extend(
                self.grant().await?.into_iter().flat_map(|grant| grant.credentials.granted_scopes),
            );
        }
        scopes.sort();
        scopes.dedup();
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();

        let takes_documents =
            metadata.additional_fields.get("client_id_metadata_document_supported")
                == Some(&json!(true));
        let document = settings.metadata_url.as_ref().filter(|_| takes_documents);
        let client = match settings.id.as_ref().or(document) {
            Some(id) => {
                let mut client = OAuthClientConfig::new(id, redirect_uri);
                client.client_secret = settings.secret.clone();
                manager.configure_client(client.clone())?;
                client
            }
            None => manager.register_client("khabot", redirect_uri, &scopes).await.map_err(|error| {
                anyhow::anyhow!("{error}\nhint: register a client with the provider, and set `oauth.clientId`")
            })?,
        };
        let url = manager.get_authorization_url(&scopes).await?;
        // The URL is handed to the desktop, which would open any scheme.
        ensure!(
            url.starts_with("https://") || url.starts_with("http://"),
            "its login page is not a web address"
        );
        Ok(PendingLogin { url, login: self, manager, store, client })
    }

    pub(super) async fn forget(&self) -> Result<()> {
        *self.grant.lock().await = Some(None);
        self.vault.remove(&self.vault_name()).await.map(drop)
    }
}

fn is_final(error: &AuthError) -> bool {
    matches!(error, AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_))
}

impl PendingLogin {
    /// `callback` is the URL that the browser was sent back to.
    pub async fn finish(self, callback: &str) -> Result<()> {
        let callback = AuthorizationCallback::from_redirect_url(callback)?;
        let issuer = callback.issuer.as_deref();
        self.manager
            .exchange_code_for_token_with_issuer(&callback.code, &callback.csrf_token, issuer)
            .await?;
        let grant = Grant {
            format: FORMAT,
            client_secret: self.client.client_secret,
            redirect_uri: self.client.redirect_uri,
            credentials: self.store.load().await?.context("rmcp saves what it obtains")?,
            challenge: self.login.challenge.lock().take(),
        };
        let mut slot = self.login.grant.lock().await;
        self.login.save(&grant).await?;
        *slot = Some(Some(grant));
        Ok(())
    }
}

/// A login as one server uses it.
pub struct ServerLogin {
    pub server: String,
    pub login: Arc<Login>,
}

impl ServerLogin {
    fn needed(&self, what: &str) -> String {
        format!("{NEEDS_LOGIN}{what}\nhint: run `khabot login {}`", self.server)
    }

    fn explain(&self, error: &anyhow::Error) -> String {
        match error.downcast_ref().is_some_and(is_final) {
            true => self.needed(", as the last one has expired"),
            false => self.needed(&format!(", as the last one cannot be renewed: {error:#}")),
        }
    }
}

impl Credentials for ServerLogin {
    fn token(&self) -> BoxFuture<'_, Result<Option<String>, String>> {
        let token = async {
            let mut grant = self.login.grant().await?;
            // If this fails, the old token may yet be good, and the server will say if it is not.
            if let Some(old) = grant.as_ref().filter(|grant| grant.is_about_to_expire()) {
                _ = self.login.refresh(old.token()).await;
                grant = self.login.grant().await?;
            }
            Ok(grant.and_then(|grant| grant.token()).inspect(|token| self.login.note_sent(token)))
        };
        token.map(|token| token.map_err(|error| self.explain(&error))).boxed()
    }

    fn renew(
        &self,
        token: Option<String>,
        status: StatusCode,
        challenge: String,
    ) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async move {
            let outcome = match token {
                _ if status == StatusCode::FORBIDDEN => Err(self.needed(" with more permissions")),
                None => Err(self.needed(" (HTTP 401)")),
                token => self.login.refresh(token).await.map_err(|error| self.explain(&error)),
            };
            outcome.inspect_err(|_| *self.login.challenge.lock() = Some(challenge))
        })
    }
}

impl Link {
    async fn login(&self) -> anyhow::Result<(Arc<Login>, OAuthClient)> {
        match self.server.launch(&self.caller).await.map_err(anyhow::Error::msg)?.target {
            Target::Remote(_, Some(login)) => Ok(login),
            Target::Remote(..) => anyhow::bail!(
                "server `{}` has an `Authorization` header in place of a login",
                self.server.name
            ),
            Target::Process(_) | Target::Inside(..) => anyhow::bail!(
                "server `{}` is a command, and only a URL has a login",
                self.server.name
            ),
        }
    }

    pub async fn begin_login(&self, redirect_uri: &str) -> anyhow::Result<PendingLogin> {
        let (login, client) = self.login().await?;
        if !login.has_been_challenged() {
            // Its refusal says where to log in, and for what.
            _ = self.restart().await;
        }
        login.begin(&client, redirect_uri).await
    }

    pub async fn log_out(&self) -> anyhow::Result<()> {
        self.login().await?.0.forget().await?;
        self.server.supersede_instances();
        Ok(())
    }
}
