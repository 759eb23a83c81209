//! A folder, and its `tool.json`.

use super::options::{self, time_limit};
use super::{Source, no_main_file, read_file};
use crate::argv::{Argv, Slot};
use crate::entry::{self, MANIFEST};
use crate::problem::{Problem, Result};
use crate::script::{Invocation, Options, Program, Script, Tool, object_of};
use jsonc_parser::common::Ranged;
use jsonc_parser::{ParseOptions, ast};
use khabot_kit::same_key;
use khabot_sandbox::Policy;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

const TOOL_KEYS: [&str; 7] =
    ["name", "description", "inputSchema", "command", "stdin", "readOnly", "annotations"];
const SCRIPT_KEYS: [&str; 3] = ["tools", "timeoutSeconds", "sandbox"];
const UNUSED_KEYS: [&str; 5] = ["$schema", "title", "version", "author", "license"];

pub fn read(name: &str, folder: &Path) -> Result<Script> {
    let Some(file) = khabot_kit::folder::find(folder, MANIFEST) else {
        return read_file(name, &entry::main_file(folder).ok_or_else(no_main_file)?, None);
    };
    let script = Source::read(&file).and_then(|source| parse(name, folder, &source.text));
    script.map_err(|problem| problem.in_file(&file))
}

fn parse(name: &str, folder: &Path, text: &str) -> Result<Script> {
    let syntax = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &syntax);
    let parsed = parsed.map_err(|error| {
        Problem::new(error.kind(), "mend the JSON").on_line(error.line_display())
    })?;
    let empty =
        || Problem::new("the file is empty", "give it a `description` and an `inputSchema`");
    let root = parsed.value.ok_or_else(empty)?;
    let root = Object::new(text, &root, &[&TOOL_KEYS[..], &SCRIPT_KEYS, &UNUSED_KEYS].concat())?;
    let mut script = match root.node("tools") {
        Some(ast::Value::Array(list)) => {
            let objects = list.elements.iter().map(|tool| Object::new(text, tool, &TOOL_KEYS));
            declared(name, folder, &objects.collect::<Result<Vec<_>>>()?)?
        }
        Some(_) => {
            return Err(root.problem("tools", "`tools` is not a list", "put the tools in [ ]"));
        }
        None if root.node("inputSchema").or(root.node("command")).is_some() => {
            declared(name, folder, std::slice::from_ref(&root))?
        }
        None => inferred(name, folder, &root)?,
    };
    let options = &mut script.options;
    options.is_read_only |= root.is_read_only()?;
    if let Some(seconds) = root.get("timeoutSeconds", "a number")? {
        let range = || {
            root.problem("timeoutSeconds", "the time is out of range", "give up to 86400 seconds")
        };
        options.time_limit = Some(time_limit(seconds).ok_or_else(range)?);
    }
    options.sandbox = root.sandbox(folder)?.or(options.sandbox.take());
    Ok(script)
}

/// With no schema and no command, the main file speaks for itself, if it can.
fn inferred(name: &str, folder: &Path, root: &Object) -> Result<Script> {
    let main = entry::main_file(folder).ok_or_else(no_main_file)?;
    let description: Option<String> = root.get("description", "text")?;
    let mut script = read_file(name, &main, description.as_deref())?;
    if let [tool] = &mut script.tools[..] {
        tool.description = description.unwrap_or(tool.description.clone());
        if !matches!(tool.invocation, Invocation::Function(_)) {
            tool.name = root.get("name", "text")?.unwrap_or(tool.name.clone());
        }
    }
    Ok(script)
}

fn declared(name: &str, folder: &Path, objects: &[Object]) -> Result<Script> {
    let (mut program, mut tools) = (None, Vec::<Tool>::new());
    for object in objects {
        let (own, tool) = object.tool(name, folder)?;
        if *program.get_or_insert(own.clone()) != own {
            return Err(object.problem(
                "command",
                "the tools run different programs",
                "give each program its own folder",
            ));
        } else if tool.name.trim().is_empty() || tools.iter().any(|other| other.name == tool.name) {
            return Err(object.problem(
                "name",
                "the tool has no name of its own",
                "give each tool a `name`",
            ));
        }
        tools.push(tool);
    }
    let program = program.ok_or_else(|| Problem::new("`tools` is empty", "add a tool"))?;
    let first_word = match &tools[0].invocation {
        Invocation::Json(argv) | Invocation::Arguments { argv, .. } => argv.slots.first(),
        Invocation::Function(_) => None,
    };
    let options = match code(&program, first_word) {
        Some(source) => options::of(&source).map_err(|problem| problem.in_file(&source.path))?,
        None => Options::default(),
    };
    Ok(Script { name: name.into(), program, tools, options })
}

/// The script that a command runs, be it the program or that program's first argument.
fn code(program: &Program, first_word: Option<&Slot>) -> Option<Source> {
    let file = match (program, first_word) {
        (Program::File(file), _) => file.as_path(),
        (Program::Named(name, folder), Some(Slot::Word(word)))
            if Path::new(word).starts_with(folder) =>
        {
            let interpreter = crate::run::interpreter_for(word.as_ref())?;
            (interpreter.starts_with(name) || interpreter.ends_with(name))
                .then_some(word.as_ref())?
        }
        _ => return None,
    };
    Source::read(file).ok()
}

struct Object<'a> {
    text: &'a str,
    node: &'a ast::Object<'a>,
}

impl<'a> Object<'a> {
    /// An unknown key is refused, since it may be a misspelt `sandbox`.
    fn new(text: &'a str, value: &'a ast::Value<'a>, keys: &[&str]) -> Result<Self> {
        let not_object =
            || Problem::new("this is not an object", "put its keys in { }").at(text, value.start());
        let node = value.as_object().ok_or_else(not_object)?;
        for (index, member) in node.properties.iter().enumerate() {
            let key = member.name.as_str();
            let problem = if !keys.iter().any(|known| same_key(known, key)) {
                let used = keys.iter().copied().filter(|key| !UNUSED_KEYS.contains(key));
                Problem::new(
                    format!("`{key}` is not known"),
                    format!("the keys are {}", Vec::from_iter(used).join(", ")),
                )
            } else if node.properties[..index]
                .iter()
                .any(|other| same_key(other.name.as_str(), key))
            {
                Problem::new(format!("`{key}` is given twice"), "remove one")
            } else {
                continue;
            };
            return Err(problem.at(text, member.start()));
        }
        Ok(Self { text, node })
    }

    fn node(&self, key: &str) -> Option<&'a ast::Value<'a>> {
        let member = self.node.properties.iter().find(|member| same_key(member.name.as_str(), key));
        member.map(|member| &member.value).filter(|value| value.as_null_keyword().is_none())
    }

    fn problem(&self, key: &str, what: impl ToString, fix: impl ToString) -> Problem {
        Problem::new(what, fix)
            .at(self.text, self.node(key).map_or(self.node.start(), Ranged::start))
    }

    fn get<T: DeserializeOwned>(&self, key: &str, kind: &str) -> Result<Option<T>> {
        let wrong =
            |_| self.problem(key, format!("`{key}` is not valid"), format!("it must be {kind}"));
        self.node(key)
            .map(|node| serde_json::from_value(node.clone().into()).map_err(wrong))
            .transpose()
    }

    fn is_read_only(&self) -> Result<bool> {
        let hints: Value = self.get("annotations", "an object")?.unwrap_or_default();
        Ok(self.get("readOnly", "true or false")?.unwrap_or(hints["readOnlyHint"] == true))
    }

    fn sandbox(&self, folder: &Path) -> Result<Option<Policy>> {
        let Some(node) = self.node("sandbox").filter(|node| node.as_object().is_some()) else {
            let flag = self.get("sandbox", "true, false or an object")?;
            return Ok(flag.unwrap_or(false).then(Policy::default));
        };
        let object = Self::new(self.text, node, &["read", "write", "network"])?;
        let anchored = |path: PathBuf| match path.strip_prefix("~") {
            Ok(rest) => std::env::home_dir().unwrap_or_default().join(rest),
            Err(_) => folder.join(path),
        };
        let paths = |key| -> Result<_> {
            let paths: Vec<_> = object.get(key, "a list of paths")?.unwrap_or_default();
            Ok(paths.into_iter().map(anchored).collect())
        };
        let network = object.get("network", "true or false")?.unwrap_or(false);
        Ok(Some(Policy {
            read: paths("read")?,
            write: paths("write")?,
            network,
            hidden: Vec::new(),
        }))
    }

    fn tool(&self, usual_name: &str, folder: &Path) -> Result<(Program, Tool)> {
        let schema = self.schema()?;
        let is_parameter =
            |name: &str| schema.get("properties").is_some_and(|all| all.get(name).is_some());
        let (program, argv) = self.command(folder, is_parameter)?;
        let stdin: Option<String> = self.get("stdin", "a parameter's name")?;
        let stdin = stdin.map(|name| name.trim_matches(['{', '}']).to_owned());
        if stdin.as_deref().is_some_and(|name| !is_parameter(name)) {
            return Err(self.problem(
                "stdin",
                "`stdin` names no parameter",
                "add it to the `inputSchema`",
            ));
        }
        let tool = Tool {
            name: self.get("name", "text")?.unwrap_or(usual_name.into()),
            description: self.get("description", "text")?.unwrap_or_default(),
            is_read_only: self.is_read_only()?,
            fills_defaults: true,
            invocation: match argv.has_arguments() || stdin.is_some() {
                true => Invocation::Arguments { argv, stdin },
                false => Invocation::Json(argv),
            },
            schema,
        };
        Ok((program, tool))
    }

    fn schema(&self) -> Result<Map<String, Value>> {
        let schema = self.get("inputSchema", "an object")?;
        let mut schema: Map<_, _> = schema.unwrap_or_else(|| object_of([]));
        let invalid = |why: String| {
            self.problem(
                "inputSchema",
                format!("`inputSchema` is not valid: {why}"),
                "mend the JSON Schema",
            )
        };
        if schema.entry("type").or_insert("object".into()) != "object" {
            return Err(invalid("its `type` is not \"object\"".into()));
        }
        khabot_kit::Validator::new(&schema.clone().into()).map_err(invalid)?;
        Ok(schema)
    }

    fn command(
        &self,
        folder: &Path,
        is_parameter: impl Fn(&str) -> bool,
    ) -> Result<(Program, Argv)> {
        let problem = |what: String, fix: &str| self.problem("command", what, fix);
        let words = match self.node("command") {
            None => {
                return Ok((
                    Program::File(entry::main_file(folder).ok_or_else(no_main_file)?),
                    Argv::default(),
                ));
            }
            Some(ast::Value::StringLit(line))
                if line
                    .value
                    .split(' ')
                    .any(|word| ["|", "&&", "||", ";", ">", "<"].contains(&word)) =>
            {
                return Err(problem(
                    "`command` is not run by a shell".into(),
                    "put the line in run.sh, and read `$ARG_NAME` there",
                ));
            }
            Some(ast::Value::StringLit(line)) => shlex::split(&line.value),
            Some(_) => self.get("command", "a list of words")?,
        };
        let words: Vec<String> = words.unwrap_or_default();
        let none = || {
            problem(
                "`command` names no program".into(),
                "write it as a list, such as [\"rg\", \"--\", \"{pattern}\"]",
            )
        };
        let (first, rest) =
            words.split_first().filter(|(first, _)| !first.starts_with('{')).ok_or_else(none)?;
        // The command runs in the workspace, so the folder's own files need their full paths.
        let own_file = |word: &str| {
            Some(folder.join(word)).filter(|file| !word.starts_with('/') && file.is_file())
        };
        let runs_inline_code = rest.first().is_some_and(|flag| flag == "-c")
            && (first.ends_with("sh") || first.contains("python"));
        let mut slots = Vec::new();
        for word in rest {
            let whole = "make it an argument of its own, or write `--option={name}`";
            let slot = Slot::parse(word, &is_parameter);
            slots.push(
                match slot.ok_or_else(|| {
                    problem(format!("`{word}` has a parameter inside other text"), whole)
                })? {
                    Slot::Word(_) if is_placeholder(word) => {
                        return Err(problem(
                            format!("`{word}` names no parameter"),
                            "add it to the `inputSchema`",
                        ));
                    }
                    Slot::Word(_) if let Some(file) = own_file(word) => {
                        Slot::Word(file.to_string_lossy().into())
                    }
                    slot => slot,
                },
            );
        }
        let program = match first.contains('/') || own_file(first).is_some() {
            true => Program::File(folder.join(first)),
            false => Program::Named(first.clone(), folder.into()),
        };
        let own_code =
            code(&program, slots.first()).filter(|source| source.path.starts_with(folder));
        let takes_any_text = own_code.is_some_and(|source| !source.parses_options())
            || runs_inline_code
            || first == "printf";
        Ok((program, Argv { slots, takes_any_text }))
    }
}

/// As opposed to find's `{}`, or an awk program.
fn is_placeholder(word: &str) -> bool {
    let name = word.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')?.split(":-").next());
    name.is_some_and(|name| {
        !["", "print"].contains(&name)
            && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
    })
}
