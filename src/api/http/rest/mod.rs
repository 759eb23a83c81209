//! REST. One table has the routes, and both the routing and the OpenAPI document follow from it.

mod agents;
mod hub;
mod openapi;
mod route;
mod schedules;
mod sessions;
mod tasks;

use super::refusal::Refusal;
use super::response::{Response, accepts_events};
use crate::api::control::Control;
use crate::api::keys::Grant;
use http::{Method, Request, StatusCode};
use hyper::body::{Body, Incoming};
use route::{Asked, Route};
use std::sync::{Arc, LazyLock};

static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
    let (get, post) = (Method::GET, Method::POST);
    vec![
        Route::new(&get, "/agents", "List the agents", agents::list),
        Route::new(&get, "/agents/{name}", "Show an agent", agents::show),
        Route::new(
            &post,
            "/agents/{name}/chat",
            "Send a message and wait for the answer",
            agents::chat,
        ),
        Route::new(&post, "/agents/{name}/task", "Give an agent a task", tasks::create_for_agent),
        Route::new(&post, "/tasks", "Create a task", tasks::create),
        Route::new(&get, "/tasks", "List tasks", tasks::list).filtered(),
        Route::new(&get, "/tasks/{id}", "Show a task", tasks::show),
        Route::new(&get, "/tasks/{id}/events", "Follow a task", tasks::events),
        Route::new(&post, "/tasks/{id}/respond", "Answer what a task waits for", tasks::respond),
        Route::new(&post, "/tasks/{id}/cancel", "Cancel a task and its children", tasks::cancel),
        Route::new(&get, "/sessions", "List sessions", sessions::list).filtered(),
        Route::new(&get, "/sessions/{id}", "Show a session", sessions::show),
        Route::new(&Method::DELETE, "/sessions/{id}", "Delete a session", sessions::delete),
        Route::new(
            &get,
            "/sessions/{id}/messages",
            "Read a session's messages",
            sessions::messages,
        )
        .limited(),
        Route::new(&get, "/schedules", "List the schedules", schedules::list),
        Route::new(&get, "/schedules/{name}", "Show a schedule", schedules::show),
        Route::new(&post, "/schedules/{name}/start", "Start a schedule", schedules::start),
        Route::new(&post, "/schedules/{name}/stop", "Stop a schedule", schedules::stop),
        Route::new(&post, "/schedules/{name}/trigger", "Run a schedule now", schedules::trigger),
        Route::new(&get, "/openapi.json", "Describe this API", hub::openapi),
        Route::new(&get, "/health", "Check that the hub is up", hub::health),
        Route::new(&get, "/metrics", "Read the Prometheus metrics", hub::metrics),
    ]
});

pub async fn answer(
    control: Arc<Control>,
    grant: Option<Arc<Grant>>,
    request: Request<Incoming>,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let at_path = Vec::from_iter(
        ROUTES.iter().filter_map(|route| Some((route, route.capture(head.uri.path())?))),
    );
    let Some((route, name)) = at_path.iter().find(|(route, _)| route.method == head.method) else {
        return Err(match at_path.is_empty() {
            true => Refusal::new(
                StatusCode::NOT_FOUND,
                "there is nothing here; MCP is at /mcp, and /openapi.json lists the rest",
            ),
            false => Refusal::method(
                &Vec::from_iter(at_path.iter().map(|(route, _)| route.method.as_str())).join(", "),
            ),
        });
    };
    let body = if route.has_body && !body.is_end_stream() {
        super::read_json(&head.headers, body).await?
    } else {
        Default::default()
    };
    let caller = grant
        .as_ref()
        .map_or_else(|| control.owner(), |grant| grant.caller(control.environment.clone()));
    let traceparent = head
        .headers
        .get("traceparent")
        .and_then(|value| Some(format!("{:.200}", value.to_str().ok()?)));
    let (query, takes_events) =
        (head.uri.query().unwrap_or_default().into(), accepts_events(&head.headers));
    Ok((route.handle)(
        Asked { control, caller, name: name.clone(), query, takes_events, traceparent },
        body,
    )
    .await?)
}
