//! A stdio MCP server that does as little work per call as it can.

use crate::{Era, MODERN, Result, client};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs::File, thread};

/// Starts every tool description, so tools can be counted however a hub renames or wraps them.
pub const MARKER: &str = "[hubmeter]";

const REVISIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const MAX_BLOB: usize = 1 << 30;
const FLOOD_WAVES: usize = 2000;

/// One line of blob text, JSON-escaped. It has quotes, a tab and a newline, as real output does.
const LINE_JSON: &str = r#"\tlet label = \"the quick brown fox jumps over the lazy dog\"; // 1\n"#;
/// The length of that line once unescaped.
const LINE_LEN: usize = LINE_JSON.len() - 4;

#[derive(clap::Args)]
pub struct Args {
    /// Filler tools to list besides the five working ones.
    #[arg(long, default_value_t = 0)]
    tools: usize,
    /// Milliseconds to wait before reading the first message.
    #[arg(long, default_value_t = 0)]
    startup_ms: u64,
    /// The era of the protocol to speak.
    #[arg(long, value_enum, default_value_t = Era::Legacy)]
    era: Era,
    /// Append each call's text to this file before it is answered, and list the tool `flood`.
    #[arg(long)]
    journal: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<String>,
    #[serde(default)]
    params: Option<Params>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Params {
    protocol_version: String,
    name: String,
    arguments: Option<Arguments>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Arguments {
    text: String,
    bytes: usize,
    ms: u64,
}

type Output = Arc<Mutex<BufWriter<File>>>;

pub fn run(args: &Args) -> Result<()> {
    thread::sleep(Duration::from_millis(args.startup_ms));
    let mut tools = tool_list(args);
    if args.era == Era::Modern {
        make_cacheable(&mut tools);
    }
    let tools = tools.to_string();
    let open = |path| File::options().create(true).append(true).open(path);
    let journal = args.journal.as_ref().map(open).transpose()?;
    // Plain files, because the standard handles add line buffering.
    let stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut input = BufReader::with_capacity(1 << 16, stdin);
    let output: Output = Arc::new(Mutex::new(BufWriter::with_capacity(1 << 16, stdout)));
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        let mut out = output.lock().unwrap();
        if !line.trim_ascii().is_empty() {
            answer(&line, args.era, &tools, journal.as_ref(), &mut *out, &output)?;
        }
        if memchr::memchr(b'\n', input.buffer()).is_none() {
            out.flush()?;
        }
        line.clear();
    }
    Ok(())
}

fn answer(
    line: &[u8],
    era: Era,
    tools: &str,
    journal: Option<&File>,
    out: &mut impl Write,
    shared: &Output,
) -> io::Result<()> {
    let Ok(request) = serde_json::from_slice::<Request>(line) else {
        return match serde_json::from_slice::<Value>(line) {
            Ok(value) => error(out, &value["id"].to_string(), -32602, "Invalid params"),
            Err(_) => error(out, "null", -32700, "Parse error"),
        };
    };
    let (Some(id), Some(method)) = (request.id.map(RawValue::get), request.method) else {
        return Ok(()); // A notification or a response.
    };
    let params = request.params.unwrap_or_default();
    match method.as_str() {
        "server/discover" if era == Era::Modern => {
            let mut body = json!({"supportedVersions": [MODERN], "capabilities": {"tools": {}}});
            make_cacheable(&mut body);
            result(out, id, &body.to_string())
        }
        "initialize" if era == Era::Legacy => {
            let known = REVISIONS.into_iter().find(|r| *r == params.protocol_version);
            let body = json!({
                "protocolVersion": known.unwrap_or(REVISIONS[0]),
                "capabilities": {"tools": {}},
                "serverInfo": client::identity(),
            });
            result(out, id, &body.to_string())
        }
        "ping" => result(out, id, "{}"),
        "tools/list" => result(out, id, tools),
        "tools/call" => {
            let arguments = params.arguments.unwrap_or_default();
            if let Some(mut journal) = journal {
                journal.write_all(format!("{}\n", arguments.text).as_bytes())?;
            }
            call(out, Call { id, era }, &params.name, arguments, shared)
        }
        _ => error(out, id, -32601, "Method not found"),
    }
}

fn make_cacheable(result: &mut Value) {
    result["resultType"] = json!("complete");
    result["ttlMs"] = json!(3_600_000);
    result["cacheScope"] = json!("public");
}

#[derive(Clone, Copy)]
struct Call<'a> {
    id: &'a str,
    era: Era,
}

fn call(
    out: &mut impl Write,
    call @ Call { id, era }: Call,
    name: &str,
    args: Arguments,
    shared: &Output,
) -> io::Result<()> {
    match name {
        "blob" if args.bytes > MAX_BLOB => error(out, id, -32602, "Blob too large"),
        "blob" => text(out, call, args.bytes.saturating_sub(args.text.len()), &args.text),
        "pid" => text(out, call, 0, &std::process::id().to_string()),
        "crash" => std::process::exit(1),
        "flood" => {
            flood(out).and_then(|()| (0..2).try_for_each(|_| text(out, call, 0, &args.text)))
        }
        "sleep" => {
            let (id, shared) = (id.to_owned(), shared.clone());
            thread::spawn(move || {
                thread::sleep(Duration::from_millis(args.ms));
                let mut out = shared.lock().unwrap();
                text(&mut *out, Call { id: &id, era }, 0, &args.text).and_then(|()| out.flush())
            });
            Ok(())
        }
        _ if name == "echo" || name.starts_with("filler_") => text(out, call, 0, &args.text),
        _ => error(out, id, -32602, "Unknown tool"),
    }
}

/// Everything that a server can send unasked.
fn flood(out: &mut impl Write) -> io::Result<()> {
    let noise = LINE_JSON.repeat(4);
    let notifications = [
        ("message", json!({"level": "debug", "data": noise})),
        ("progress", json!({"progressToken": "nobody's", "progress": 1})),
        ("tools/list_changed", json!({})),
    ];
    let mut wave = format!("{noise}\n");
    for (method, params) in notifications {
        let method = format!("notifications/{method}");
        wave += &format!("{}\n", json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }
    for _ in 0..FLOOD_WAVES {
        io::stderr().write_all(wave.as_bytes())?;
        out.write_all(wave.as_bytes())?;
        result(out, r#""never asked""#, "{}")?;
    }
    Ok(())
}

/// Writes a text result: `padding` bytes of filler, then `tail`.
fn text(
    out: &mut impl Write,
    Call { id, era }: Call,
    padding: usize,
    tail: &str,
) -> io::Result<()> {
    write!(out, r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":""#)?;
    for _ in 0..padding / LINE_LEN {
        out.write_all(LINE_JSON.as_bytes())?;
    }
    out.write_all(&[b' '; LINE_LEN][..padding % LINE_LEN])?;
    out.write_all(&serde_json::to_vec(tail)?[1..])?; // Without its opening quote.
    out.write_all(if era == Era::Modern {
        b"}],\"resultType\":\"complete\"}}\n"
    } else {
        b"}]}}\n"
    })
}

fn result(out: &mut impl Write, id: &str, body: &str) -> io::Result<()> {
    writeln!(out, r#"{{"jsonrpc":"2.0","id":{id},"result":{body}}}"#)
}

fn error(out: &mut impl Write, id: &str, code: i32, message: &str) -> io::Result<()> {
    writeln!(
        out,
        r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":{code},"message":"{message}"}}}}"#
    )
}

fn tool_list(args: &Args) -> Value {
    let tool = |name: &str, description: &str, properties: Value| {
        json!({
            "name": name,
            "description": format!("{MARKER} {description}"),
            "inputSchema": {"type": "object", "properties": properties},
        })
    };
    let (string, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
    let mut tools = vec![
        tool("echo", "Returns text.", json!({"text": string})),
        tool(
            "blob",
            "Returns that many bytes, ending in text.",
            json!({"bytes": integer, "text": string}),
        ),
        tool(
            "sleep",
            "Waits ms milliseconds, then returns text.",
            json!({"ms": integer, "text": string}),
        ),
        tool("pid", "Returns the server's process id.", json!({})),
        tool("crash", "Exits without answering.", json!({})),
    ];
    if args.journal.is_some() {
        tools.push(tool("flood", "Sends noise, then text twice.", json!({"text": string})));
    }
    let verbs = ["list", "search", "count", "export", "summarize"];
    let nouns = ["issues", "invoices", "documents", "builds", "contacts", "events", "alerts"];
    for n in 0..args.tools {
        let (verb, noun) = (verbs[n % verbs.len()], nouns[n % nouns.len()]);
        let mut filler = tool(
            &format!("filler_{n}_{verb}_{noun}"),
            &format!(
                "Use this to {verb} the {noun} of a project. Results can be narrowed by state, \
                 label and date, and come back in pages with the newest first."
            ),
            json!({
                "text": {"type": "string", "description": format!("Words to look for in the {noun}.")},
                "project": {"type": "string", "description": "Project name, as owner/name."},
                "state": {"type": "string", "enum": ["open", "closed", "all"], "default": "open"},
                "labels": {"type": "array", "items": string, "description": "Labels that must all be set."},
                "limit": {"type": "integer", "minimum": 1, "maximum": 100, "description": "Page size."},
                "updated": {"type": "object", "description": "Range of last change.", "properties": {
                    "after": {"type": "string", "format": "date-time"},
                    "before": {"type": "string", "format": "date-time"},
                }},
            }),
        );
        filler["inputSchema"]["required"] = json!(["text"]);
        filler["annotations"] = json!({"readOnlyHint": true});
        tools.push(filler);
    }
    json!({"tools": tools})
}
