//! The code is layered as ARCHITECTURE.md says.

use regex::Regex;
use std::collections::BTreeSet;
use std::path::Path;
use walkdir::WalkDir;

#[test]
fn each_folder_is_on_the_map_and_uses_only_those_below_it() {
    let (map, source) =
        (include_str!("../../ARCHITECTURE.md"), Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let rows = Regex::new(r"(?m)^\| `(\w+)/` \|").unwrap();
    let layers = Vec::from_iter(rows.captures_iter(map).map(|row| row[1].to_owned()));
    let folders = source.read_dir().unwrap().flatten().filter(|entry| entry.path().is_dir());
    let folders =
        BTreeSet::from_iter(folders.map(|entry| entry.file_name().into_string().unwrap()));
    assert_eq!(BTreeSet::from_iter(layers.clone()), folders);

    for (place, layer) in layers.iter().enumerate().skip(1) {
        let above = layers[..place].join("|");
        for entry in WalkDir::new(source.join(layer)).into_iter().map(Result::unwrap) {
            let Ok(text) = std::fs::read_to_string(entry.path()) else { continue };
            let depth = entry.depth() + usize::from(entry.file_name() != "mod.rs");
            let root = format!("(crate::|(super::){{{depth}}})");
            let upward = Regex::new(&format!(r"{root}(\{{[^;]*\b)?({above})(::|;|,|\}})")).unwrap();
            let found = upward.find(&text).map(|found| found.as_str());
            assert_eq!(found, None, "in {}", entry.path().display());
        }
    }
}
