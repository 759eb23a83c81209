//! The OpenAPI document of the routes.

use super::route::{Json, Reply, Route};
use crate::api::http::refusal::Failure;
use crate::store::shelf::{MAX_PAGE, Status};
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

pub fn document(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut schemas, mut paths) = (settings.into_generator(), json!({}));
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route, &mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "khabot", "version": crate::VERSION},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": schemas.take_definitions(true)},
    })
}

fn operation(route: &Route, schemas: &mut SchemaGenerator) -> Value {
    let in_path =
        route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string", "minLength": 1}}));
    let in_query = route.filters.iter().map(|name| {
        let schema = match *name {
            "status" => schemas.subschema_for::<Status>().into(),
            "since" | "until" => json!({"type": "string", "anyOf": [{"format": "date-time"}, {"format": "date"}]}),
            "limit" => json!({"type": "integer", "minimum": 1, "maximum": MAX_PAGE}),
            "cursor" => json!({"type": "string", "pattern": "^[0-9a-f]{16}", "description": "The `nextCursor` of the page before"}),
            _ => json!({"type": "string"}),
        };
        json!({"name": name, "in": "query", "schema": schema})
    });
    let parameters = Vec::from_iter(in_path.chain(in_query));
    let id = format!(
        "{}{}",
        route.method.as_str().to_lowercase(),
        route.path.replace(['{', '}'], "").replace(['/', '.'], "_")
    );
    let mut operation = json!({"operationId": id, "summary": route.summary, "parameters": parameters, "responses": {
        route.status.as_str(): {"description": route.status.canonical_reason(), "content": (route.content)(schemas)},
        "default": {"description": "An error", "content": Json::<Failure>::content(schemas)},
    }});
    if route.has_body {
        operation["requestBody"] = json!({"required": true, "content": {"application/json": {"schema": (route.body)(schemas)}}});
    }
    operation
}
