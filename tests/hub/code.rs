//! `run_code`.

use crate::meta_calls::raw;
use crate::support::*;

fn code(text: &str) -> Value {
    json!({"code": text})
}

#[test]
fn code_searches_calls_and_returns_only_what_matters() {
    let hub = Hub::of(&[("m", "good"), ("two-words", "good")]);
    let mut editor = hub.editor_with(&[]);
    let structured =
        raw(json!({"content": [], "structuredContent": {"a": [7]}}))["arguments"].take();
    for (source, expected) in [
        ("1 + 1", "2"),
        ("async () => ({a: new Set([1n])})", r#"{"a":[1]}"#),
        ("tools.m__crash", "[a tool; call it, or see its schema with tools.tool_search]"),
        ("console.log('a', {b: 1}); return 'c'", "a {\"b\":1}\nc"),
        (
            "const {tools: [t]} = await tools.tool_search({query: 'echo'}); return tools[t.name]({text: 'hi'})",
            "hi",
        ),
        ("(await tools.m__blob({count: 1e6})).length", "1000000"),
        (
            r#"(await tools.two_words__echo({text: '{"n": [12345678901234567890123, 2]}'})).n"#,
            r#"["12345678901234567890123",2]"#,
        ),
        (&format!("(await tools.m__raw({structured})).a"), "[7]"),
        (
            "try { await tools.m__fail() } catch (error) { return error.message.split(':')[0] }",
            "m__fail",
        ),
        (
            "[typeof fetch, typeof require, typeof process, typeof std, typeof os].join()",
            "undefined,undefined,undefined,undefined,undefined",
        ),
    ] {
        assert_eq!(editor.says("run_code", code(source)), expected, "{source}");
    }
    assert!(editor.data("run_code", code("'x'.repeat(1e6)"))["id"].is_string());
    let inner = hub.audit(15).into_iter().find(|line| line["tool"] == "m__blob").unwrap();
    assert_eq!([&inner["via"], &inner["principal"]], ["run_code", "owner"]);
}

#[test]
fn calls_run_in_parallel_and_end_with_the_code() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor_with(&[]);
    let source = format!(
        "(await Promise.all([1, 2, 3].map(() => tools.m__wait({})))).length",
        hub.until_released()
    );
    let (cancelled, kept) = (
        editor.start_call("run_code", code(&source)),
        editor.start_call("run_code", code(&source)),
    );
    hub.await_journal("m", "tools/call", 6);
    editor.cancel(&cancelled);
    hub.await_journal("m", "notifications/cancelled", 3);
    hub.release();
    assert_eq!(text(&editor.finish(&kept)), "3");

    let mut narrow =
        Client::http(hub.token(&["t", "--max-concurrent", "1"]), Era::Legacy).greeted(json!({}));
    assert_eq!(narrow.says("run_code", code(&source)), "3");
}

#[test]
fn what_goes_wrong_ends_with_a_clear_error() {
    let hub = Hub::of(&[("m", "good")]);
    let mut editor = hub.editor_with(&[]);
    let cases = [
        ("while (true) { try { for (;;); } catch {} }", "time limit"),
        (
            "const all = []; for (;;) all.push('x'.repeat(1e7) + all.length, new Uint8Array(1e7))",
            "out of memory",
        ),
        ("new ArrayBuffer(2 ** 30)", "out of memory"),
        ("const f = () => f(); f()", "stack"),
        (
            "console.log('began'); for (;;) await tools.m__echo({text: ''})",
            "began\nthe code passed the limit of 1000",
        ),
        ("[1].forEach(async () => await tools.m__fail()); 'fine'", "not awaited: Error: m__fail"),
        ("throw new Error('CUDA out of memory')", "CUDA"),
        ("await new Promise(() => {})", "nothing will settle"),
        ("const a = 1;\nreturn a.b.c", "TypeError"),
        ("let let", "SyntaxError"),
        ("await import('os')", "os"),
        ("await tools.run_code({code: '1'})", "called directly"),
        ("await tools.m__ech()", "m__echo"),
    ];
    for (source, expected) in cases {
        assert_has(editor.fails("run_code", code(source)), &[expected]);
    }
}

#[test]
fn the_command_line_never_runs_code_twice_to_ask() {
    let hub = Hub::of(&[("m", "good")]);
    hub.also(json!({"permissions": {"ask": ["m__pid"]}}));
    assert_has(
        hub.fails(&["call", "run_code", "code=await tools.m__pid()", "--yes"]),
        &["inside code"],
    );
    assert!(hub.journal("m", "tools/call").is_empty());
}
