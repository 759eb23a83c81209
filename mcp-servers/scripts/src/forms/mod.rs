//! Reads a script in whichever form it has. Nothing here runs it.

pub mod command_line;
mod comment;
mod javascript;
mod jsdoc;
mod manifest;
mod options;
mod python;
mod source;

pub use source::{Language, Source};

use crate::entry::{self, Entry};
use crate::problem::{Problem, Result};
use crate::script::{Invocation, Program, Script, Tool, object_of};
use comment::Comment;
use std::path::Path;

/// The parsers recurse as deeply as a file nests. Only the part that is used takes memory.
const STACK: usize = 256 << 20;

pub fn read(entry: &Entry) -> Result<Script> {
    let Entry { name, path, .. } = entry;
    let script = stacker::grow(STACK, || match path.is_dir() {
        true => manifest::read(name, path),
        false => read_file(name, path, None),
    });
    let mut script = script.map_err(|problem| problem.in_file(path))?;
    name_apart(name, &mut script.tools);
    Ok(script)
}

/// `description` stands in for one that the file lacks.
fn read_file(name: &str, path: &Path, description: Option<&str>) -> Result<Script> {
    let read = || {
        let source = Source::read(path)?;
        let mut header = Comment::leading(&source);
        if header.description.is_empty() {
            header.description = description.unwrap_or_default().into();
        }
        let tools = tools(name, &source, &header)?;
        let mut options = options::of(&source)?;
        // A JavaScript module's first comment is its first function's.
        let is_module = source.language() == Language::JavaScript
            && matches!(tools[0].invocation, Invocation::Function(_));
        options.is_read_only = header.is_read_only() && !is_module;
        Ok(Script { name: name.into(), program: Program::File(path.into()), tools, options })
    };
    read().map_err(|problem: Problem| problem.in_file(path))
}

fn tools(name: &str, source: &Source, header: &Comment) -> Result<Vec<Tool>> {
    let found = match source.language() {
        Language::Python => python::tools(name, &source.text, header)?,
        Language::JavaScript => javascript::tools(name, &source.text, header)?,
        _ => Vec::new(),
    };
    if !found.is_empty() {
        return Ok(found);
    }
    if header.description.is_empty() && !header.has("param") {
        let fix = "start it with a comment that says what it does, and a line such as \
                   `@param {string} name Who to greet` for each parameter; or run `khabot wrap` on it";
        return Err(Problem::new("it has no description", fix).on_line(1));
    }
    if let Some(at) = source.use_of_positionals().filter(|_| !header.has("param")) {
        let fix = "add `@param` lines and read `$ARG_NAME`, or put it in a folder whose tool.json has a `command`";
        return Err(
            Problem::new("it reads arguments that it does not declare", fix).at(&source.text, at)
        );
    }
    Ok(vec![Tool {
        name: name.into(),
        description: header.description.clone(),
        schema: object_of(jsdoc::parameters(header, jsdoc::Unknown::Refuse)?),
        is_read_only: false,
        fills_defaults: true,
        invocation: Invocation::Json(Default::default()),
    }])
}

/// Two branches may add one subcommand, and `a b` is named as `a_b` is.
fn name_apart(script: &str, tools: &mut [Tool]) {
    let mut taken = std::collections::HashSet::new();
    for Tool { name, .. } in tools {
        if name.trim().is_empty() {
            *name = script.into();
        }
        while !taken.insert(name.clone()) {
            name.push('_');
        }
    }
}

fn no_main_file() -> Problem {
    let fix = format!(
        "add main.py, index.js or run.sh, or a `command` in {}; a name that starts with `_` is skipped",
        entry::MANIFEST
    );
    Problem::new("the folder has nothing to run", fix)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const PIECES: [&str; 24] = [
        "# @param {",
        "string",
        "[]",
        "|",
        "} ",
        "[a=1]",
        "a.b",
        "é",
        "\n",
        "\n    ",
        "/** ",
        " */",
        "export function f(a) {}",
        "def f(a: int",
        "):",
        "\"\"\"",
        "Args:",
        "import argparse\n",
        "p = argparse.ArgumentParser()\n",
        "p.add_argument('-",
        "')\n",
        "p.parse_args()\n",
        "<",
        "// ",
    ];

    fn parser_with(settings: &str, lines: &str) -> (tempfile::TempDir, Entry) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("own.py");
        let text = format!(
            "import argparse\np = argparse.ArgumentParser({settings})\n{lines}\np.parse_args()"
        );
        std::fs::write(&path, text).unwrap();
        (folder, Entry::at(path))
    }

    #[test]
    fn odd_names_and_prefixes_give_tools_that_can_be_called() {
        let lines = "p.add_argument('é', action=argparse.BooleanOptionalAction)\n\
                     s = p.add_subparsers()\nfor name in ['a', 'a', '']: s.add_parser(name)";
        let (_folder, entry) = parser_with("fromfile_prefix_chars='@-+^'", lines);
        let tools = read(&entry).unwrap().tools;
        assert_eq!(Vec::from_iter(tools.iter().map(|tool| &*tool.name)), ["a", "a_", "own"]);
        let validator = khabot_kit::Validator::new(&tools[0].schema.clone().into()).unwrap();
        let is_valid = |text| validator.faults(&serde_json::json!({"é": text})).is_none();
        assert_eq!(["a", "@a", "^a"].map(is_valid), [true, false, false]);
    }

    #[test]
    fn a_manifest_with_a_blank_name_has_its_folders() {
        let (folder, entry) = parser_with("", "");
        std::fs::rename(entry.path, folder.path().join("main.py")).unwrap();
        std::fs::write(folder.path().join(entry::MANIFEST), r#"{"name": ""}"#).unwrap();
        let script = read(&Entry { path: folder.path().into(), ..entry }).unwrap();
        assert_eq!(script.tools[0].name, "own");
    }

    #[test]
    fn no_manifest_is_drafted_that_would_be_read_otherwise() {
        for line in ["p.add_argument('--a b')", "p.add_argument('--a', dest='a:b')"] {
            let (_folder, entry) = parser_with("", line);
            let refusal = crate::Draft::of_script(entry.name, &entry.path).err().unwrap();
            assert!(refusal.to_string().contains("cannot hold"), "{refusal}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_text_gives_valid_schemas_or_a_problem_with_or_without_crlf(
            pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..12),
            name in prop::sample::select(&["a.py", "a.js", "a.sh"][..]),
        ) {
            let schemas = |text: String| {
                let source = Source::new(name.as_ref(), text.as_bytes());
                let tools = tools("a", &source, &Comment::leading(&source));
                tools.map(|tools| Vec::from_iter(tools.into_iter().map(|tool| tool.schema)))
            };
            let clean = schemas(pieces.concat());
            for schema in clean.iter().flatten() {
                prop_assert!(jsonschema::meta::is_valid(&schema.clone().into()));
            }
            prop_assert_eq!(clean, schemas(format!("\u{feff}{}", pieces.concat().replace('\n', "\r\n"))));
        }
    }
}
