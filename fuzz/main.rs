//! Coverage-guided fuzzing of khabot's own parsers. `fuzz/run` builds and runs it.

#![no_main]

mod json;
mod schema;
mod scripts;
mod settings;
mod shell;
mod transcript;

use khabot::fuzzing::Home;
use std::sync::LazyLock;

/// It panics at a fault, and gives None for an input that is of no use to it.
type Target = fn(&[u8]) -> Option<()>;

const TARGETS: [(&str, Target); 15] = [
    ("frame", json::frame),
    ("lines", json::lines),
    ("json", json::shortcuts),
    ("json_path", json::path),
    ("schema", schema::repair),
    ("header", |text| scripts::file("a.sh", text)),
    ("python", |text| scripts::file("a.py", text)),
    ("javascript", |text| scripts::file("a.js", text)),
    ("manifest", scripts::manifest),
    ("help", scripts::help),
    ("shell", shell::line),
    ("rule", settings::rule),
    ("template", settings::template),
    ("front_matter", settings::front_matter),
    ("transcript", transcript::file),
];

/// Where a target keeps its files.
static HOME: LazyLock<Home> = LazyLock::new(|| {
    assert!(std::env::var_os(Home::VARIABLE).is_some(), "give it a scratch {}", Home::VARIABLE);
    Home::open().unwrap()
});

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let Ok(wanted) = std::env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|(name, _)| println!("{name}"));
        std::process::exit(0);
    };
    TARGETS.iter().find(|(name, _)| *name == wanted).expect("there is no such target").1
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&TARGET), |input: &[u8]| {
    TARGET(input);
});
