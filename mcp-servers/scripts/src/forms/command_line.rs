//! A program's commands and options, however they were found, and the tools that they make.

use crate::argv::{Argv, Slot, Style};
use crate::script::{Invocation, Parameter, Tool, object_of, typed};

/// More would be a command that contains itself.
const MAX_DEPTH: usize = 8;
const MAX_TOOLS: usize = 2000;

#[derive(Clone, Default)]
pub struct Command {
    pub name: String,
    pub help: String,
    pub arguments: Vec<Argument>,
    /// Indexes into the same list of commands.
    pub children: Vec<usize>,
    /// It does something even with no subcommand.
    pub runs_alone: bool,
    /// Its last positional takes every word that is left, and would take a `--` too.
    pub takes_the_rest: bool,
}

#[derive(Clone)]
pub struct Argument {
    pub parameter: Parameter,
    pub style: Style,
}

/// `--dry-run` as `dry_run`.
pub fn key_for(flag: &str) -> String {
    flag.trim_start_matches(['-', '+']).replace(|letter: char| !letter.is_alphanumeric(), "_")
}

/// The first long flag, or else the first.
pub fn main_flag<Flag: AsRef<str>>(flags: &[Flag]) -> Option<&str> {
    let long = flags.iter().find(|flag| flag.as_ref().starts_with("--"));
    long.or(flags.first()).map(AsRef::as_ref)
}

/// One tool for each command that runs. `reads_stdin` gives each a parameter for that.
pub fn tools(name: &str, commands: &[Command], root: usize, reads_stdin: bool) -> Vec<Tool> {
    let (mut tools, mut paths) = (Vec::new(), vec![vec![&commands[root]]]);
    while let Some(path) = paths.pop().filter(|_| tools.len() < MAX_TOOLS) {
        let last = path[path.len() - 1];
        if last.children.is_empty() || last.runs_alone || path.len() == MAX_DEPTH {
            tools.push(tool(name, &path, reads_stdin));
        }
        let children = last.children.iter().rev().filter(|_| path.len() < MAX_DEPTH);
        paths.extend(children.map(|child| [&path[..], &[&commands[*child]]].concat()));
    }
    tools
}

fn tool(script: &str, path: &[&Command], reads_stdin: bool) -> Tool {
    let (mut slots, mut parameters) = (Vec::new(), Vec::<Parameter>::new());
    for (depth, command) in path.iter().enumerate() {
        slots.extend((depth > 0).then(|| Slot::Word(command.name.clone())));
        let (mut options, mut positionals) = (Vec::new(), Vec::new());
        for Argument { mut parameter, style } in command.arguments.iter().cloned() {
            // It would swallow the subcommand's name.
            let is_open_ended =
                matches!(style, Style::Spread(_)) && parameter.schema.get("maxItems").is_none();
            if is_open_ended && depth < path.len() - 1 && !parameter.is_required {
                continue;
            }
            if let Style::After(_) = style
                && parameter.schema["default"] == true
            {
                // No flag turns it off.
                parameter.schema["enum"] = vec![true].into();
            }
            while parameters.iter().any(|other| other.name == parameter.name) {
                parameter.name.push('_');
            }
            let is_positional = style == Style::Alone;
            let list = if is_positional { &mut positionals } else { &mut options };
            list.push(Slot::Argument(parameter.name.clone(), style));
            parameters.push(parameter);
        }
        let ends_options =
            depth == path.len() - 1 && !positionals.is_empty() && !command.takes_the_rest;
        slots.extend(
            options
                .into_iter()
                .chain(ends_options.then(|| Slot::Word("--".into())))
                .chain(positionals),
        );
    }
    let has_stdin = reads_stdin && parameters.iter().all(|parameter| parameter.name != "stdin");
    let stdin = has_stdin.then(|| String::from("stdin"));
    let text = Some("Text for the standard input");
    parameters.extend(
        stdin.iter().map(|name| Parameter::new(name, typed("string"), false).described(text)),
    );
    let names: Vec<_> = path[1..].iter().map(|command| command.name.as_str()).collect();
    let help = path.iter().rev().map(|command| command.help.trim()).find(|help| !help.is_empty());
    Tool {
        name: if names.is_empty() { script.into() } else { names.join("_") },
        description: help.unwrap_or_default().into(),
        schema: object_of(parameters),
        is_read_only: false,
        fills_defaults: false,
        invocation: Invocation::Arguments { argv: Argv { slots, takes_any_text: false }, stdin },
    }
}
