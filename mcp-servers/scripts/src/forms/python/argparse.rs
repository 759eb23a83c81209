//! argparse's parsers and arguments.

use super::reader::{Library, Reader};
use super::value::{Arguments, GAP, Value};
use crate::argv::{Style, as_text};
use crate::forms::command_line::{Argument, key_for, main_flag};
use crate::script::{Parameter, array_of, one_of_values, typed};
use serde_json::{Value as Json, json};

/// A script's subclass may override these, and still means the same by them.
pub const METHODS: [&str; 3] = ["add_argument", "parse_args", "parse_known_args"];

impl<'a> Reader<'a> {
    pub fn new_parser(&mut self, name: &str, call: &Arguments<'a>) -> usize {
        let parser = self.new_command(Library::Argparse, name, None);
        self.configure(parser, call);
        for parent in call
            .get("parents")
            .map(|parents| parents.items().unwrap_or(vec![Value::Unknown]))
            .unwrap_or_default()
        {
            match parent {
                Value::Command(parent) => {
                    let inherited = self.commands[parent].command.arguments.clone();
                    inherited.into_iter().for_each(|argument| self.add(parser, argument));
                }
                _ => self.give_up_on(parser, "this parser's parent", call),
            }
        }
        parser
    }

    fn configure(&mut self, parser: usize, call: &Arguments<'a>) {
        let building = &mut self.commands[parser];
        if let Some(help) = call.text("description").or(call.text("help")) {
            building.command.help = super::docstring::clean(&expand(help, None));
        }
        building.file_prefixes = call.text("fromfile_prefix_chars").map(String::from);
    }

    pub fn call_parser(&mut self, parser: usize, method: &str, call: &Arguments<'a>) -> Value<'a> {
        match method {
            "__init__" => self.configure(parser, call),
            "add_argument" => self.add_argument(parser, call),
            // What is added to these is added to the parser.
            "add_argument_group" | "add_mutually_exclusive_group" | "add_subparsers" => {
                return Value::Command(parser);
            }
            "add_parser" => {
                let name = call.first("name").and_then(Value::exact_text);
                let child = self.new_parser(name.unwrap_or_default(), call);
                self.commands[child].file_prefixes = self.commands[parser].file_prefixes.clone();
                self.commands[parser].command.children.push(child);
                if name.is_none() {
                    self.give_up_on(parser, "this subcommand's name", call);
                }
                return Value::Command(child);
            }
            "parse_args" | "parse_intermixed_args" => return self.parse_with(parser),
            // A fuller parser often follows.
            "parse_known_args" | "parse_known_intermixed_args" => self.root = Some(parser),
            _ => {}
        }
        Value::Unknown
    }

    fn add_argument(&mut self, parser: usize, call: &Arguments<'a>) {
        let flags: Vec<_> = call.positional.iter().filter_map(Value::exact_text).collect();
        let dest = call.get("dest").and_then(Value::exact_text);
        let Some(flag) = main_flag(&flags).or(dest.filter(|_| call.positional.is_empty())) else {
            return self.give_up_on(parser, "this argument's name", call);
        };
        let action = call
            .get("action")
            .map_or("store", |action| action.text().unwrap_or(action.short_name()));
        let is_hidden = call.get("help").is_some_and(|help| help.short_name() == "SUPPRESS");
        let is_option = flag.starts_with(['-', '+']);
        if ["help", "version"].contains(&action)
            || (is_hidden && is_option && !call.is_set("required"))
        {
            return;
        }
        let count =
            call.get("nargs").map(|count| count.json().unwrap_or(count.short_name().into()));
        let takes_the_rest =
            count.as_ref().is_some_and(|count| count == "REMAINDER" || count == "...");
        let mut item = self.item_schema(call);
        let prefixes = self.commands[parser].file_prefixes.as_deref().unwrap_or_default();
        if !prefixes.is_empty() && item["type"] == "string" {
            let escaped = prefixes.chars().map(|letter| match letter {
                '\\' | '[' | ']' | '^' | '-' | '&' | '~' => format!("\\x{:02x}", u32::from(letter)),
                plain => plain.into(),
            });
            item["pattern"] = format!("^($|[^{}])", String::from_iter(escaped)).into();
        }
        let is_repeated = matches!(action, "append" | "extend");
        let own = || flag.to_owned();
        let (schema, style) = match (action, several(&item, count.as_ref())) {
            ("count", _) => (json!({"type": "integer", "minimum": 0}), Style::Count(own())),
            ("BooleanOptionalAction", _) if is_option => {
                (typed("boolean"), Style::Either(own(), format!("--no{}", &flag[1..])))
            }
            ("store_true" | "store_false" | "store_const" | "append_const", _) => {
                (typed("boolean"), Style::After(own()))
            }
            _ if count == Some(0.into()) => (typed("boolean"), Style::After(own())),
            (_, list) if !is_option => (list.unwrap_or(item), Style::Alone),
            ("append", Some(list)) => (array_of(list), Style::After(own())),
            (_, Some(list)) => (list, Style::Spread(own())),
            (_, None) => (if is_repeated { array_of(item) } else { item }, Style::Joined(own())),
        };
        // These flags store something else than their own truth, so `dest` would mislead.
        let is_indirect = matches!(action, "store_false" | "store_const" | "append_const");
        let taken = |name: &&str| {
            self.commands[parser]
                .command
                .arguments
                .iter()
                .any(|other| other.parameter.name == *name)
        };
        let name = dest
            .filter(|dest| !is_indirect && !taken(dest))
            .map_or_else(|| key_for(flag), String::from);
        let may_be_absent =
            takes_the_rest || count.is_some_and(|count| count == "?" || count == "*");
        let is_required = if is_option { call.is_set("required") } else { !may_be_absent };
        let default = call.json("default").filter(|_| !is_indirect);
        let help = call.text("help").map(|help| expand(help, default.as_ref()));
        let parameter = Parameter::new(name, schema, is_required)
            .described(help.as_deref())
            .with_default(default);
        self.commands[parser].command.takes_the_rest |= takes_the_rest && !is_option;
        self.add(parser, Argument { parameter, style });
    }

    /// Both branches of an `if` may add the same one.
    fn add(&mut self, parser: usize, argument: Argument) {
        let arguments = &mut self.commands[parser].command.arguments;
        arguments.retain(|other| {
            other.style != argument.style || other.parameter.name != argument.parameter.name
        });
        arguments.push(argument);
    }

    fn item_schema(&mut self, call: &Arguments<'a>) -> Json {
        let kind = call.get("type");
        let choices = call.get("choices").and_then(|choices| match choices {
            Value::Plain(Json::String(letters)) => {
                Some(letters.chars().map(String::from).map(Json::from).collect())
            }
            choices => choices.items()?.iter().map(Value::json).collect::<Option<Vec<_>>>(),
        });
        let choices = choices.filter(|all| {
            !all.is_empty() && all.iter().all(|one| one.is_string() || one.is_number())
        });
        // The script's own converter could turn any text into one of the choices.
        let is_converted = matches!(kind, Some(Value::Function(_) | Value::Unknown));
        match (choices, kind.map(Value::short_name)) {
            (Some(choices), _) if !is_converted => one_of_values(choices),
            (_, Some("int")) => typed("integer"),
            // Any other text is true.
            (_, Some("bool")) => one_of_values(vec!["true".into(), "".into()]),
            (_, Some("float")) => typed("number"),
            _ if is_converted => json!({"type": ["string", "number"]}),
            _ => typed("string"),
        }
    }
}

/// The schema of the list that `nargs` asks for, if it asks for one.
fn several(item: &Json, count: Option<&Json>) -> Option<Json> {
    let mut list = array_of(item.clone());
    match count? {
        count if count == "?" || count == "OPTIONAL" => return None,
        count if count == "+" || count == "ONE_OR_MORE" => list["minItems"] = 1.into(),
        count if count.is_u64() => {
            (list["minItems"], list["maxItems"]) = (count.clone(), count.clone())
        }
        _ => {}
    }
    Some(list)
}

fn expand(help: &str, default: Option<&Json>) -> String {
    let default = default.map_or(GAP.into(), as_text);
    let help = ["s", "d", "r"]
        .iter()
        .fold(help.to_owned(), |help, form| help.replace(&format!("%(default){form}"), &default));
    help.replace("%(prog)s", "the program").replace("%%", "%")
}
