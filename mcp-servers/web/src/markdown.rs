//! HTML as Markdown, in a process of its own.
//!
//! Parsing some pages takes time that grows with the square of their size, and only a process can
//! be stopped in the middle.

use anyhow::{Context as _, Result, ensure};
use htmd::element_handler::{Context, Element, HandlerResult, Handlers};
use htmd::options::{NestingDepthLimit, Options};
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use url::Url;

/// The converter's `argv[0]`. A program that uses this crate must then run [`converter_main`].
pub const CONVERTER: &str = "mcp-markdown";
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// The converter recurses once for each level of elements.
const MAX_DEPTH: usize = 256;
const NOT_CONTENT: [&str; 7] = ["script", "style", "noscript", "template", "svg", "iframe", "nav"];

pub async fn convert(html: &str, base: &Url) -> Result<String> {
    let program =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = tokio::process::Command::new(program);
    command.arg0(CONVERTER).kill_on_drop(true);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut stdin = child.stdin.take().context("stdin is piped")?;
    stdin.write_all(format!("{base}\n{html}").as_bytes()).await?;
    drop(stdin);
    let output = tokio::time::timeout(TIME_LIMIT, child.wait_with_output()).await;
    let output = output.ok().context("its HTML is too tangled to read in time")??;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "its HTML cannot be read: {}",
        said.trim().trim_start_matches("error: ")
    );
    Ok(String::from_utf8(output.stdout)?)
}

pub fn converter_main() -> Result<()> {
    let input = std::io::read_to_string(std::io::stdin())?;
    let (base, html) = input.split_once('\n').context("the first line is the page's URL")?;
    let base = Url::parse(base)?;
    let options =
        Options { nesting_depth_limit: NestingDepthLimit::Error(MAX_DEPTH), ..Options::default() };
    let converter = htmd::HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(NOT_CONTENT.into())
        .add_handler(vec!["a", "img"], move |handlers: &dyn Handlers, element: &Element| {
            link(handlers, element, &base)
        })
        .add_handler(vec!["table", "thead", "tbody", "tfoot", "tr", "th", "td"], table_part);
    Ok(std::io::stdout().write_all(converter.build().convert(html)?.as_bytes())?)
}

/// With a full URL, so that it can be fetched in turn. Scripts and inline data are no use to a model.
fn link(handlers: &dyn Handlers, element: &Element, base: &Url) -> Option<HandlerResult> {
    let attributes = element.node.attrs();
    let (mark, text, target) = match element.tag {
        "img" => ("!", attributes.get("alt").unwrap_or_default().into(), attributes.get("src")),
        _ => (
            "",
            handlers.walk_children_content(element.node, element.context),
            attributes.get("href"),
        ),
    };
    let url =
        target.filter(|target| !target.starts_with('#')).and_then(|target| base.join(target).ok());
    Some(
        match url.filter(|url| {
            !["data", "javascript"].contains(&url.scheme()) && !text.trim().is_empty()
        }) {
            Some(url) => format!("{mark}[{}]({url})", one_line(&text)).into(),
            None => text.into(),
        },
    )
}

/// The converter's own tables drop the cells beside a row's header, and pad every cell to the widest.
fn table_part(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let parts = || {
        let children = element.node.children();
        let elements = children.iter().filter(|child| child.tag_name().is_some());
        Vec::from_iter(
            elements.filter_map(|child| Some(handlers.handle(&child, Context::BLOCK)?.content)),
        )
    };
    let text = match element.tag {
        "th" | "td" => one_line(&handlers.walk_children_content(element.node, Context::BLOCK))
            .replace('|', "\\|"),
        "tr" => format!("| {} |\n", parts().join(" | ")),
        "table" => format!("\n\n{}\n\n", parts().concat().trim()),
        _ => parts().concat(),
    };
    Some(text.into())
}

fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
