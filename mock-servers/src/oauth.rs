//! An authorization server that approves at once, checks PKCE, and takes each refresh token once.

use crate::server::Server;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::sync::Arc;

type Fields = HashMap<String, String>;

pub fn routes(base: &str) -> Router<Arc<Server>> {
    let resource = json!({"resource": format!("{base}/mcp"), "authorization_servers": [base], "scopes_supported": ["read"]});
    let issuer = json!({
        "issuer": base,
        "authorization_endpoint": format!("{base}/authorize"),
        "token_endpoint": format!("{base}/token"),
        "registration_endpoint": format!("{base}/register"),
        "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["client_secret_post"],
    });
    Router::new()
        .route("/.well-known/oauth-protected-resource/mcp", get(async || Json(resource)))
        .route("/.well-known/oauth-authorization-server", get(async || Json(issuer)))
        .route("/register", post(register))
        .route("/authorize", get(authorize))
        .route("/token", post(token))
}

/// The challenge for a request that may not pass. The tool `admin` needs a scope of its own.
pub fn challenge(server: &Server, headers: &HeaderMap, message: &Value) -> Option<Response> {
    let token = crate::http::header(headers, "authorization").trim_start_matches("Bearer ");
    let (status, detail) = match server.state().access_tokens.get(token) {
        _ if !server.options.oauth => return None,
        None => (StatusCode::UNAUTHORIZED, r#"error="invalid_token""#),
        Some(scope) if message["params"]["name"] == "admin" && !scope.contains("admin") => {
            (StatusCode::FORBIDDEN, r#"error="insufficient_scope", scope="admin""#)
        }
        Some(_) => return None,
    };
    Some((status, [("www-authenticate", format!("Bearer {detail}"))]).into_response())
}

async fn register(Json(client): Json<Value>) -> Json<Value> {
    Json(
        json!({"client_id": "registered", "client_secret": "client-secret", "redirect_uris": client["redirect_uris"]}),
    )
}

async fn authorize(State(server): State<Arc<Server>>, Query(query): Query<Fields>) -> Redirect {
    server.record(&json!({"method": "authorize", "query": query}));
    // The challenge serves as the code, so only its verifier can redeem it.
    let code = &query["code_challenge"];
    server.state().grants.insert(code.clone(), query["scope"].clone());
    Redirect::to(&format!("{}?code={code}&state={}", query["redirect_uri"], query["state"]))
}

async fn token(State(server): State<Arc<Server>>, Form(form): Form<Fields>) -> Response {
    server.record(&json!({"method": form["grant_type"], "resource": form.get("resource")}));
    let key = match form.get("code_verifier") {
        Some(verifier) => BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier)),
        None => form["refresh_token"].clone(),
    };
    let mut state = server.state();
    let is_client = form.get("client_secret").is_some_and(|secret| secret == "client-secret");
    let Some(scope) = state.grants.remove(&key).filter(|_| is_client) else {
        return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))).into_response();
    };
    let (access, refresh) = (format!("access-{key}"), format!("refresh-{key}"));
    state.access_tokens.insert(access.clone(), scope.clone());
    if !server.is_mended() {
        state.grants.insert(refresh.clone(), scope.clone());
    }
    Json(json!({"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600, "scope": scope})).into_response()
}
