//! The built-in server `web`, against servers of the test's own on loopback.

use crate::support::*;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

/// Gives its port, and the paths that it is asked for. `/to/URL` redirects.
fn site() -> (u16, mpsc::Receiver<String>) {
    let (listener, (sender, requests)) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let path = head[0].split(' ').nth(1).unwrap();
            _ = sender.send(path.to_owned());
            let html = "200 OK\r\ncontent-type: text/html";
            let (head, body): (String, Vec<u8>) = match path {
                "/page" => {
                    (html.into(), b"<meta charset=latin1><script>x()</script><h1>Caf\xe9</h1><a href='/b'>B</a><table><tr><th>k<td>1<tr><th>l<td>2</table>".into())
                }
                "/deep" => (html.into(), "<div>".repeat(2000).into()),
                "/image" => ("200 OK".into(), PNG.into()),
                "/endless" => ("200 OK".into(), Vec::new()),
                "/loop" => ("302 Found\r\nlocation: /loop".into(), Vec::new()),
                _ if let Some(url) = path.strip_prefix("/to/") => {
                    (format!("302 Found\r\nlocation: {url}"), Vec::new())
                }
                _ => ("404 Not Found".into(), b"gone".into()),
            };
            _ = stream.write_all(
                &[format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n").into(), body].concat(),
            );
            while path == "/endless" && stream.write_all(&[b'x'; 65536]).is_ok() {}
        }
    });
    (port, requests)
}

#[test]
fn private_addresses_are_refused_however_they_are_spelt_or_reached() {
    let (hub, (allowed, _), (private, requests)) = (Hub::new().with_built_ins(), site(), site());
    hub.also(json!({"builtins": {"web": {"allow": [format!("127.0.0.1:{allowed}")]}}}));
    let mut editor = hub.editor();
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        let url = format!("http://{host}:{private}/page");
        for url in [format!("http://127.0.0.1:{allowed}/to/{url}"), url] {
            assert_has(
                editor.fails("web__fetch", json!({"url": url})),
                &["private, loopback", "builtins.web.allow"],
            );
        }
    }
    let file = format!("http://127.0.0.1:{allowed}/to/file://{}", hub.write("notes", ""));
    assert_has(editor.fails("web__fetch", json!({"url": file})), &["only http"]);
    assert!(requests.try_recv().is_err());
}

#[test]
fn pages_come_as_bounded_markdown() {
    let (hub, (port, _)) = (Hub::new().with_built_ins(), site());
    hub.also(json!({"builtins": {"web": {"allow": ["localhost"]}}}));
    let mut editor = hub.editor();
    let at = |path: &str| json!({"url": format!("http://localhost:{port}{path}")});
    assert_eq!(
        editor.says("web__fetch", at("/to//page")),
        format!("# Café\n\n[B](http://localhost:{port}/b)\n\n| k | 1 |\n| l | 2 |")
    );
    assert_has(
        editor.says("web__fetch", with(at("/page"), json!({"offset": 2, "limit": 4}))),
        &["Café\n[", "offset=6"],
    );
    assert!(editor.says("web__fetch", at("/endless")).len() < 20_000);
    assert_eq!(editor.call("web__fetch", at("/image"))["content"][0]["type"], "image");
    for (path, why) in
        [("/none", "404 Not Found\ngone"), ("/loop", "more than 10"), ("/deep", "depth")]
    {
        assert_has(editor.fails("web__fetch", at(path)), &[why]);
    }
}
