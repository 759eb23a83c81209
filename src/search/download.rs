//! Fetches the usual model from Hugging Face.

use crate::config::Home;
use crate::platform::files;
use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use std::path::PathBuf;

const NAME: &str = "all-MiniLM-L6-v2";
const PLACE: &str =
    "sentence-transformers/all-MiniLM-L6-v2/resolve/1110a243fdf4706b3f48f1d95db1a4f5529b4d41";
/// The size and SHA-256 of each of `khabot_embed::FILES`.
const CONTENTS: [(u64, &str); 3] = [
    (612, "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41"),
    (466_247, "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037"),
    (90_868_376, "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db"),
];
pub const SIZE: u64 = CONTENTS[0].0 + CONTENTS[1].0 + CONTENTS[2].0;

pub fn usual_folder(home: &Home) -> PathBuf {
    home.models().join(NAME)
}

/// Fetches the files that are missing or damaged. `advance` is told of each byte that is done.
pub async fn fetch(home: &Home, advance: impl Fn(u64)) -> Result<PathBuf> {
    let site = std::env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let stall = std::time::Duration::from_secs(300);
    let client = reqwest::Client::builder()
        .no_gzip()
        .connect_timeout(stall / 20)
        .read_timeout(stall)
        .build()?;
    let folder = usual_folder(home);
    for (name, (size, digest)) in khabot_embed::FILES.into_iter().zip(CONTENTS) {
        let (path, url) =
            (folder.join(name), format!("{}/{PLACE}/{name}", site.trim_end_matches('/')));
        let is_right = |content: &[u8]| hex::encode(Sha256::digest(content)) == digest;
        if std::fs::read(&path).is_ok_and(|content| is_right(&content)) {
            advance(size);
            continue;
        }
        let get = async {
            let (mut response, mut content) =
                (client.get(&url).send().await?.error_for_status()?, Vec::new());
            while content.len() as u64 <= size
                && let Some(chunk) = response.chunk().await?
            {
                advance(chunk.len() as u64);
                content.extend(chunk);
            }
            ensure!(is_right(&content), "it is not the file that khabot expects");
            files::replace_durably(&path, &content)
        };
        get.await.with_context(|| format!("cannot fetch {url}"))?;
    }
    Ok(folder)
}
