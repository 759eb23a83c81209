//! The named tokens that are in force.

use crate::config::{Environment, Home, did_you_mean, random_id};
use crate::store::{Token, Tokens, document};
use crate::supervisor::{Caller, Limiter, Origin};
use anyhow::{Result, ensure};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::path::PathBuf;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

pub struct Keys {
    path: PathBuf,
    /// By the token's hash.
    grants: Mutex<HashMap<String, Arc<Grant>>>,
}

pub struct Grant {
    pub token: Token,
    pub limiter: Arc<Limiter>,
    /// Ends the sessions and streams that were opened with it.
    pub revoked: CancellationToken,
}

impl Grant {
    fn new(token: Token) -> Arc<Self> {
        Arc::new(Self {
            limiter: Limiter::new(token.limits).into(),
            token,
            revoked: CancellationToken::new(),
        })
    }

    pub fn caller(&self, environment: Arc<Environment>) -> Caller {
        let Self { token, limiter, .. } = self;
        let caller = Caller::new(
            token.name.as_str().into(),
            Origin { workspace: token.workspace.clone(), folder: None, environment },
        );
        Caller {
            profile: Some(token.profile.clone()),
            limiter: Some(limiter.clone()),
            since: token.created,
            ..caller
        }
    }

    pub fn is_valid(&self) -> bool {
        !self.revoked.is_cancelled() && !self.token.is_expired()
    }
}

impl Keys {
    /// If the file cannot be read, no named token works, and it is left as it is.
    pub fn load(home: &Home) -> Self {
        let stored = document::load::<Tokens>(&home.tokens())
            .inspect_err(|error| tracing::error!("{error:#}"));
        let grants = stored
            .ok()
            .flatten()
            .unwrap_or_default()
            .0
            .into_iter()
            .map(|(hash, token)| (hash, Grant::new(token)));
        Self { path: home.tokens(), grants: Mutex::new(grants.collect()) }
    }

    pub fn find(&self, presented: &[u8]) -> Option<Arc<Grant>> {
        self.grants.lock().get(&Token::hash(presented)).cloned()
    }

    pub fn named(&self, name: &str) -> Option<Arc<Grant>> {
        self.grants
            .lock()
            .values()
            .find(|grant| grant.token.name == name && grant.is_valid())
            .cloned()
    }

    pub fn list(&self) -> Vec<Token> {
        let mut tokens: Vec<_> =
            self.grants.lock().values().map(|grant| grant.token.clone()).collect();
        tokens.sort_by(|a, b| a.name.cmp(&b.name));
        tokens
    }

    /// Gives the token itself, which is kept nowhere.
    pub fn create(&self, token: Token) -> Result<String> {
        let token = Token { created: Some(jiff::Timestamp::now()), ..token };
        let name = &token.name;
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte));
        ensure!(
            is_plain && (1..=64).contains(&name.len()),
            "a token's name is 1 to 64 letters, digits and `-_.@`"
        );
        ensure!(name != Caller::OWNER, "`{name}` is the name of your own token");
        let secret = format!("khabot_{}", random_id());
        let hash = Token::hash(secret.as_bytes());
        document::update(&self.path, |tokens: &mut Tokens| {
            let is_new = tokens.0.values().all(|other| other.name != *name);
            ensure!(
                is_new,
                "there is already a token called `{name}`\nhint: run `khabot token revoke {name}` first"
            );
            Ok(tokens.0.insert(hash.clone(), token.clone()))
        })?;
        self.grants.lock().insert(hash, Grant::new(token));
        Ok(secret)
    }

    pub fn revoke(&self, name: &str) -> Result<()> {
        document::update(&self.path, |tokens: &mut Tokens| {
            let names = || tokens.0.values().map(|token| token.name.as_str());
            ensure!(
                names().any(|known| known == name),
                "there is no token called `{name}`{}",
                did_you_mean(name, names())
            );
            tokens.0.retain(|_, token| token.name != name);
            Ok(())
        })?;
        self.grants
            .lock()
            .extract_if(|_, grant| grant.token.name == name)
            .for_each(|(_, grant)| grant.revoked.cancel());
        Ok(())
    }
}
