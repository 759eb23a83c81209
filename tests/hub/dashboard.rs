//! The dashboard's sign-in. `tests/interop` has its pages in a browser.

use crate::support::*;

#[test]
fn a_link_signs_in_once_to_the_control_api_alone() {
    let hub = Hub::of(&[("m", "good")]);
    let link = hub.ok(&["ui", "--no-browser"]);
    let (code, stranger) =
        (link.trim().rsplit('=').next().unwrap(), hub.http().header("authorization", ""));
    let visit = |key: &str| stranger.header("authorization", &format!("Visit {key}"));
    let cwd = json!({"jsonrpc": "2.0", "id": 1, "method": "call", "params": {"tool": "m__cwd"}});
    assert_has(
        &stranger.at("/ui/").request("GET", "").headers["content-security-policy"],
        &["default-src 'none'"],
    );
    assert_eq!([&stranger, &visit(code)].map(|http| http.at("/rpc").post(&cwd).status), [401; 2]);
    assert_eq!(
        visit(code).header("origin", "http://example.com").at("/ui/sign-in").post("").status,
        403
    );
    let key = visit(code).at("/ui/sign-in").post("").text();
    assert_eq!(visit(code).at("/ui/sign-in").post("").status, 401);
    assert_eq!(text(&visit(&key).at("/rpc").post(&cwd).json()["result"]), hub.file("project"));
    assert_eq!(["/mcp", "/tasks"].map(|path| visit(&key).at(path).post("{}").status), [401; 2]);
    assert_eq!(hub.files_holding(&key), "");
}
