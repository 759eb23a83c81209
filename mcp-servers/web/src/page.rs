//! A download as something that a model can read.

use crate::download::{Download, MAX_SIZE};
use anyhow::{Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use htmd::options::{NestingDepthLimit, Options};
use khabot_kit::{CallToolResult, content};

/// How much of an error page is quoted.
const ERROR_LENGTH: usize = 1000;
/// The converter recurses once for each level of elements.
const MAX_DEPTH: usize = 256;
const NOT_CONTENT: [&str; 7] = ["script", "style", "noscript", "template", "svg", "iframe", "nav"];

pub fn present(download: &Download, offset: usize, limit: usize) -> Result<CallToolResult> {
    let Download { status, body, is_cut, .. } = download;
    let too_large = format!("over {} MiB", MAX_SIZE >> 20);
    let text = match content::binary_type(body).filter(|_| Encoding::for_bom(body).is_none()) {
        None => readable(download)?,
        Some(_) if !status.is_success() => String::new(),
        Some(kind) if content::is_image(kind) => {
            ensure!(!is_cut, "the image is {too_large}");
            return Ok(CallToolResult::success(vec![content::file("image", body)]));
        }
        Some(kind) => bail!("it is not text or an image, but {kind}"),
    };
    ensure!(status.is_success(), "the server answered {status}\n{text:.ERROR_LENGTH$}");
    let (length, end) = (text.chars().count(), offset.saturating_add(limit));
    ensure!(offset == 0 || offset < length, "the page has only {length} characters");
    let mut part: String = text.chars().skip(offset).take(limit).collect();
    if end < length {
        part += &format!("\n[The page has {length} characters: go on with offset={end}.]");
    } else if *is_cut {
        part += &format!("\n[The rest is left out, as the page is {too_large}.]");
    }
    content::text(part)
}

fn readable(Download { body, media_type, .. }: &Download) -> Result<String> {
    let charset = media_type.as_ref().and_then(|kind| kind.get_param(mime::CHARSET));
    let encoding = charset.and_then(|name| Encoding::for_label(name.as_str().as_bytes()));
    let (text, ..) = encoding.unwrap_or(UTF_8).decode(body);
    if !media_type.as_ref().is_some_and(|kind| matches!(kind.subtype().as_str(), "html" | "xhtml"))
    {
        return Ok(text.into());
    }
    let options =
        Options { nesting_depth_limit: NestingDepthLimit::Error(MAX_DEPTH), ..Options::default() };
    let converter = htmd::HtmlToMarkdown::builder().options(options).skip_tags(NOT_CONTENT.into());
    Ok(converter.build().convert(&text)?)
}
