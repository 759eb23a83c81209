//! The dashboard's files, and its sign-in. Its key is no cookie, which every port of this host would get.

use super::refusal::Refusal;
use super::response::{self, Response};
use crate::api::control::Control;
use crate::supervisor::Origin;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, header};

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../dashboard/", $name)))),*] };
}

const FILES: [(&str, &str); 19] = files!(
    "index.html",
    "style.css",
    "icon.svg",
    "main.js",
    "hub.js",
    "dom.js",
    "form.js",
    "plot.js",
    "transcript.js",
    "servers.js",
    "tools.js",
    "calls.js",
    "agents.js",
    "schedules.js",
    "chat.js",
    "evals.js",
    "task.js",
    "waiting.js",
    "words.js"
);
/// Nothing comes from outside, and no text can be made into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

fn key(headers: &HeaderMap) -> Option<&str> {
    headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Visit ")
}

/// Where the `khabot ui` was run that this request's visit began with.
pub fn visitor(control: &Control, headers: &HeaderMap) -> Option<Origin> {
    control.visits.origin(key(headers)?)
}

/// None if the path is not the dashboard's. The files hold no data, and need no key.
pub fn answer<Body>(
    control: &Control,
    request: &Request<Body>,
) -> Option<Result<Response, Refusal>> {
    let name = match request.uri().path() {
        "/" | "/ui" if request.method() == Method::GET => {
            let mut response = response::empty(StatusCode::TEMPORARY_REDIRECT);
            response.headers_mut().insert(header::LOCATION, HeaderValue::from_static("/ui/"));
            return Some(Ok(response));
        }
        "/ui/" => "index.html",
        path => path.strip_prefix("/ui/")?,
    };
    if name == "sign-in" && request.method() == Method::POST {
        let key = key(request.headers()).and_then(|code| control.visits.sign_in(code));
        return Some(
            key.map(|key| response::whole(StatusCode::OK, "text/plain", key)).ok_or_else(|| {
                Refusal::unauthorized("the link is used or too old; run `khabot ui`")
            }),
        );
    }
    let (_, text) = FILES.iter().find(|(own, _)| *own == name)?;
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript",
    };
    let mut response = response::whole(StatusCode::OK, kind, *text);
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "no-referrer"),
        ("cache-control", "no-cache"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Some(Ok(response))
}
