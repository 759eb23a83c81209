//! The well-known paths of `manifests/sandbox.json`.

use serde::Deserialize;
use std::sync::LazyLock;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'static"))]
pub struct Manifest {
    /// The system and toolchains.
    pub readable: Vec<&'static str>,
    pub credentials: Vec<&'static str>,
    /// Names in a project that other programs would run.
    pub guarded: Vec<&'static str>,
    /// The same in a git folder.
    pub guarded_in_git: Vec<&'static str>,
}

pub static MANIFEST: LazyLock<Manifest> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../manifests/sandbox.json")).expect("it is tested")
});
