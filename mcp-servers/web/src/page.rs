//! A download as something that a model can read.

use crate::download::{Download, MAX_SIZE};
use crate::markdown;
use anyhow::{Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use khabot_kit::{CallToolResult, content};

/// How much of an error page is quoted.
const ERROR_LENGTH: usize = 1000;

pub async fn present(download: &Download, offset: usize, limit: usize) -> Result<CallToolResult> {
    let Download { status, body, is_cut, .. } = download;
    let too_large = format!("over {} MiB", MAX_SIZE >> 20);
    let text = match content::binary_type(body).filter(|_| Encoding::for_bom(body).is_none()) {
        None => readable(download).await?,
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

async fn readable(Download { url, body, media_type, .. }: &Download) -> Result<String> {
    let is_html =
        media_type.as_ref().is_some_and(|kind| matches!(kind.subtype().as_str(), "html" | "xhtml"));
    // HTML may name its encoding in its first kilobyte.
    let start = String::from_utf8_lossy(&body[..body.len().min(1024)]).to_lowercase();
    let own = start.split_once("charset=").filter(|_| is_html);
    let own = own
        .and_then(|(_, rest)| rest.split(['"', '\'', ' ', '>', '/']).find(|name| !name.is_empty()));
    let charset = media_type.as_ref().and_then(|kind| kind.get_param(mime::CHARSET));
    let label = charset.map(|name| name.as_str()).or(own).unwrap_or_default();
    let (text, ..) = Encoding::for_label(label.as_bytes()).unwrap_or(UTF_8).decode(body);
    if is_html { markdown::convert(&text, url).await } else { Ok(text.into()) }
}
