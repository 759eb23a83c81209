//! A client that shares no code with these tests or with khabot's wire.

use crate::support::*;
use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use rmcp::service::{RoleClient, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};

async fn assert_lists_and_calls(client: RunningService<RoleClient, ()>) {
    let tools = client.list_all_tools().await.unwrap();
    assert!(tools.iter().any(|tool| tool.name == "m__no_input"));
    let arguments = json!({"text": "hi"}).as_object().unwrap().clone();
    let result = client
        .call_tool(CallToolRequestParams::new("m__echo").with_arguments(arguments))
        .await
        .unwrap();
    assert_eq!(result.content[0].as_text().unwrap().text, "hi");
    assert_eq!(client.list_all_prompts().await.unwrap()[0].name, "m__greet");
    assert_eq!(client.list_all_resources().await.unwrap()[0].uri, "mock://common");
    client.cancel().await.unwrap();
}

#[tokio::test]
async fn rmcp_lists_and_calls_on_both_transports() {
    let hub = Hub::of(&[("m", "bad-schemas")]);
    let shim =
        TokioChildProcess::new(tokio::process::Command::from(hub.command(&["mcp"]))).unwrap();
    assert_lists_and_calls(().serve(shim).await.unwrap()).await;

    let config =
        StreamableHttpClientTransportConfig::with_uri(hub.status()["url"].as_str().unwrap());
    let http =
        StreamableHttpClientTransport::from_config(config.auth_header(hub.read("token").trim()));
    assert_lists_and_calls(().serve(http).await.unwrap()).await;
}
