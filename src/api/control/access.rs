//! The control API's methods for credentials and trust.

use super::service::{Service, refusal, started};
use super::{AccessApiServer, Secret, Started};
use crate::config::random_id;
use crate::store::{Files, Token};
use crate::supervisor::{Change, Origin, Review, VAULT_PREFIX};
use jsonrpsee::core::{RpcResult, async_trait};

fn check_secret_name(name: &str) -> RpcResult<()> {
    let is_plain = !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if is_plain { Ok(()) } else { Err(refusal("a secret's name is letters, digits and `-_.`")) }
}

#[async_trait]
impl AccessApiServer for Service {
    async fn secrets(&self) -> RpcResult<Vec<Secret>> {
        let names = self.0.hub.supervisor.vault().names().map_err(refusal)?.into_iter();
        let of_the_user = names.filter(|(name, _)| !name.starts_with(VAULT_PREFIX));
        Ok(of_the_user.map(|(name, is_in_keyring)| Secret { name, is_in_keyring }).collect())
    }

    async fn set_secret(&self, name: String, value: String) -> RpcResult<Secret> {
        check_secret_name(&name)?;
        let supervisor = &self.0.hub.supervisor;
        let is_in_keyring = supervisor.vault().set(&name, value).await.map_err(refusal)?;
        supervisor.secret_changed(&name);
        Ok(Secret { name, is_in_keyring })
    }

    async fn remove_secret(&self, name: String) -> RpcResult<()> {
        check_secret_name(&name)?;
        let supervisor = &self.0.hub.supervisor;
        if !supervisor.vault().remove(&name).await.map_err(refusal)? {
            return Err(refusal(format!("there is no secret called `{name}`")));
        }
        supervisor.secret_changed(&name);
        Ok(())
    }

    async fn tokens(&self) -> RpcResult<Vec<Token>> {
        Ok(self.0.keys.list())
    }

    async fn create_token(&self, token: Token) -> RpcResult<String> {
        self.0.hub.supervisor.settings().profile(&token.profile).map_err(refusal)?;
        self.0.keys.create(token).map_err(refusal)
    }

    async fn revoke_token(&self, name: String) -> RpcResult<()> {
        self.0.keys.revoke(&name).map_err(refusal)?;
        self.0
            .agents
            .unfinished(|task| task.order.header.principal == name)
            .iter()
            .for_each(|task| task.interrupt("its token was revoked"));
        self.0.hub.supervisor.dismiss(&name);
        Ok(())
    }

    async fn callback_port(&self, origin: Origin, server: String) -> RpcResult<Option<u16>> {
        Ok(self
            .link(&self.session(origin), &server)?
            .server
            .settings()
            .definition
            .remote()
            .and_then(|remote| remote.oauth.callback_port))
    }

    async fn begin_login(
        &self,
        origin: Origin,
        server: String,
        redirect_uri: String,
    ) -> RpcResult<(String, String)> {
        let link = self.link(&self.session(origin), &server)?;
        let pending = link
            .begin_login(&redirect_uri)
            .await
            .map_err(|error| refusal(error.context(format!("cannot log in to `{server}`"))))?;
        let (id, url) = (random_id(), pending.url.clone());
        let mut logins = self.0.logins.lock();
        logins.retain(|_, (other, _)| other.server.name != server);
        logins.insert(id.clone(), (link, pending));
        Ok((id, url))
    }

    async fn finish_login(&self, id: String, callback: String) -> RpcResult<Started> {
        let waiting = self.0.logins.lock().remove(&id);
        let (link, pending) =
            waiting.ok_or_else(|| refusal("a newer login has replaced this one"))?;
        pending
            .finish(&callback)
            .await
            .map_err(|error| refusal(error.context("the login failed")))?;
        Ok(started(&link, link.restart().await))
    }

    async fn logout(&self, origin: Origin, server: String) -> RpcResult<()> {
        self.link(&self.session(origin), &server)?.log_out().await.map_err(refusal)
    }

    async fn changes(&self, origin: Origin, server: Option<String>) -> RpcResult<Vec<Change>> {
        Ok(self
            .links(&self.session(origin), server.as_deref())?
            .iter()
            .flat_map(|link| link.server.changes(link.catalog()))
            .collect())
    }

    async fn approve(
        &self,
        origin: Origin,
        server: String,
        fingerprints: Vec<String>,
    ) -> RpcResult<()> {
        let link = self.link(&self.session(origin), &server)?;
        link.server.approve(link.catalog(), &fingerprints).map_err(refusal)
    }

    async fn review(&self, origin: Origin) -> RpcResult<Review> {
        let workspace = self.session(origin).reach().workspace.clone();
        let workspace = workspace
            .ok_or_else(|| refusal("this is no project folder, so there is nothing to trust"))?;
        workspace.settings().map_err(refusal)?;
        workspace.review().map_err(refusal)
    }

    async fn trust(
        &self,
        workspace: std::path::PathBuf,
        settings: Option<String>,
        scripts: Option<Files>,
    ) -> RpcResult<()> {
        let change = |trust: &mut crate::store::Trust| match settings {
            Some(settings) => {
                trust.scripts.insert(workspace.clone(), scripts.unwrap_or_default());
                trust.workspaces.insert(workspace, settings);
            }
            None => {
                trust.workspaces.remove(&workspace);
                trust.scripts.remove(&workspace);
                trust.added_in.retain(|_, folder| *folder != workspace);
            }
        };
        self.0.hub.supervisor.update_trust(change).map_err(refusal)
    }
}
