//! click's commands, options and arguments.

use super::docstring;
use super::reader::{Library, Reader};
use super::value::{Arguments, Value};
use crate::argv::Style;
use crate::forms::command_line::{Argument, key_for, main_flag};
use crate::script::{Parameter, array_of, one_of_values, type_of, typed};
use serde_json::{Value as Json, json};
use std::rc::Rc;

/// What an option takes, in click or in typer.
pub enum Takes {
    Nothing,
    Count,
    /// The schema of one use, and whether it can be used again.
    Values(Json, bool),
}

impl<'a> Reader<'a> {
    pub fn decorate_for_click(
        &mut self,
        decorator: &str,
        call: &Rc<Arguments<'a>>,
        group: Option<usize>,
        target: Value<'a>,
    ) -> Value<'a> {
        match (decorator, &target) {
            ("command" | "group", Value::Function(function)) => {
                let derived = command_name(&function.definition.name);
                // Since click 8.2.
                let bare = ["-command", "-cmd", "-group", "-grp"]
                    .iter()
                    .find_map(|end| derived.strip_suffix(end));
                let name =
                    call.first("name").map_or(Some(bare.unwrap_or(&derived)), Value::exact_text);
                let help = call
                    .text("help")
                    .or(docstring::of(&function.definition.body))
                    .or(call.text("short_help"));
                let command = self.new_command(Library::Click, name.unwrap_or_default(), help);
                self.commands[command].command.runs_alone = call.is_set("invoke_without_command");
                for (kind, declaration) in function.decorations.take().iter().rev() {
                    self.declare(command, kind, declaration);
                }
                if let Some(group) = group.filter(|_| !call.is_set("hidden")) {
                    self.commands[group].command.children.push(command);
                    if name.is_none() {
                        self.give_up_on(group, "this command's name", call);
                    }
                }
                return Value::Command(command);
            }
            (_, Value::Function(function)) => {
                function.decorations.borrow_mut().push((decorator.into(), call.clone()))
            }
            (_, Value::Command(command)) => self.declare(*command, decorator, call),
            _ => {}
        }
        target
    }

    /// `group.add_command(command)`, or typer's `app.add_typer(other)`.
    pub fn add_subcommand(&mut self, group: usize, call: &Arguments<'a>) -> Value<'a> {
        let Some(Value::Command(child)) = call.positional.first() else {
            self.give_up_on(group, "this subcommand", call);
            return Value::Unknown;
        };
        let mut command = self.commands[*child].command.clone();
        if let Some(name) = call.positional.get(1).or(call.get("name")).and_then(Value::exact_text)
        {
            command.name = name.into();
        }
        let added = match command.name.is_empty() {
            true => command.children,
            false => {
                let copy = self.new_command(self.commands[*child].library, "", None);
                // Commands may be added to the child later, so the first use shares it.
                let is_used =
                    self.commands.iter().any(|other| other.command.children.contains(child));
                let index = if is_used { copy } else { *child };
                self.commands[index].command = command;
                vec![index]
            }
        };
        self.commands[group].is_group = true;
        self.commands[group].command.children.extend(added);
        Value::Unknown
    }

    fn declare(&mut self, command: usize, kind: &str, call: &Arguments<'a>) {
        let names: Option<Vec<_>> = call.positional.iter().map(Value::exact_text).collect();
        let argument = match (kind, names.as_deref()) {
            ("option", _)
                if call.is_set("hidden") || call.is_set("is_eager") && call.is_set("is_flag") =>
            {
                return;
            }
            ("confirmation_option", Some(names)) => {
                let confirmation =
                    Parameter::new("yes", json!({}), true).described(Some("Confirm the action"));
                option(confirmation, &[names, &["--yes"]].concat(), Takes::Nothing)
            }
            ("password_option", Some(names)) => {
                let password = Parameter::new("password", json!({}), true);
                option(
                    password,
                    &[names, &["--password"]].concat(),
                    Takes::Values(typed("string"), false),
                )
            }
            ("option", Some(names)) => self.click_option(names, call),
            ("argument", Some([name, ..])) => {
                let takes_any_number = call.get("nargs").is_some_and(|count| count.is(-1));
                let is_required = call
                    .json("required")
                    .map_or(call.get("default").is_none() && !takes_any_number, |it| it == true);
                let schema = self.values(call);
                let schema = if takes_any_number { array_of(schema) } else { schema };
                let parameter = Parameter::new(key_for(&name.to_lowercase()), schema, is_required);
                Some(Argument {
                    parameter: parameter.with_default(call.json("default")),
                    style: Style::Alone,
                })
            }
            ("option" | "argument", _) => None,
            _ => return,
        };
        match argument {
            Some(argument) => self.commands[command].command.arguments.push(argument),
            None => self.give_up_on(command, "this parameter's name", call),
        }
    }

    fn click_option(&mut self, names: &[&str], call: &Arguments<'a>) -> Option<Argument> {
        let (flags, own_names): (Vec<&str>, Vec<&str>) =
            names.iter().partition(|name| name.trim().starts_with(['-', '+', '/']));
        let has_value = call.get("flag_value").is_some();
        let is_flag = call.json("is_flag").map_or(has_value, |is_flag| is_flag == true);
        let takes = match () {
            () if call.is_set("count") => Takes::Count,
            () if is_flag || flags.iter().any(|flag| flag.contains('/')) => Takes::Nothing,
            () => Takes::Values(self.values(call), call.is_set("multiple")),
        };
        let flag = main_flag(&flags)?.split('/').next()?.trim();
        let name = own_names
            .first()
            .filter(|_| !has_value)
            .map_or_else(|| key_for(&flag.to_lowercase()), |name| (*name).into());
        // With no terminal, a prompt cannot be answered.
        let prompts = call.get("prompt").is_some_and(|prompt| !prompt.is(false));
        let is_required = (prompts || (call.is_set("required") && call.get("default").is_none()))
            && call.get("envvar").is_none();
        let mut argument = option(
            Parameter::new(name, json!({}), is_required).described(call.text("help")),
            &flags,
            takes,
        )?;
        argument.parameter =
            argument.parameter.with_default(call.json("default").filter(|_| !has_value));
        Some(argument)
    }

    /// The schema of what one use of an option or an argument takes.
    fn values(&mut self, call: &Arguments<'a>) -> Json {
        let default =
            call.json("default").map(|default| default.get(0).cloned().unwrap_or(default));
        let item = match call.get("type") {
            Some(Value::List(kinds)) => {
                return fixed_list(json!({"type": ["string", "number"]}), kinds.len());
            }
            Some(kind) => self.click_type(kind),
            None => typed(
                default
                    .as_ref()
                    .filter(|it| it.is_number() || it.is_boolean())
                    .map_or("string", type_of),
            ),
        };
        match call.json("nargs").and_then(|count| count.as_u64()) {
            Some(count @ 2..) => fixed_list(item, count as usize),
            _ => item,
        }
    }

    fn click_type(&mut self, kind: &Value<'a>) -> Json {
        let made = if let Value::Made(_, call) = kind { call.clone() } else { Rc::default() };
        let mut schema = match kind.short_name() {
            "int" | "INT" | "IntRange" => typed("integer"),
            "float" | "FLOAT" | "FloatRange" => typed("number"),
            "bool" | "BOOL" => typed("boolean"),
            "Choice" => match made.first("choices").and_then(Value::json) {
                Some(Json::Array(choices)) if !choices.is_empty() => return one_of_values(choices),
                _ => return typed("string"),
            },
            _ => return typed("string"),
        };
        for (index, name, keyword) in [(0, "min", "minimum"), (1, "max", "maximum")] {
            let bound = made.positional.get(index).or(made.get(name)).and_then(Value::json);
            if let Some(bound) = bound.filter(|bound| bound.is_number() && !made.is_set("clamp")) {
                schema[keyword] = bound;
            }
        }
        schema
    }
}

pub fn command_name(function: &str) -> String {
    function.to_lowercase().replace('_', "-")
}

pub fn fixed_list(item: Json, count: usize) -> Json {
    json!({"type": "array", "items": item, "minItems": count, "maxItems": count})
}

/// Completes `parameter`, whose schema so far has only its description.
pub fn option(mut parameter: Parameter, flags: &[&str], takes: Takes) -> Option<Argument> {
    let pair = flags
        .iter()
        .find_map(|flag| flag.split_once('/').filter(|(yes, _)| !yes.trim().is_empty()));
    let flag = main_flag(flags)?.trim().to_owned();
    let (mut schema, style) = match (takes, pair) {
        (Takes::Count, _) => (json!({"type": "integer", "minimum": 0}), Style::Count(flag)),
        (_, Some((yes, no))) => {
            (typed("boolean"), Style::Either(yes.trim().into(), no.trim().into()))
        }
        (Takes::Nothing, _) => (typed("boolean"), Style::After(flag)),
        (Takes::Values(one, true), _) if one["type"] == "array" => {
            (array_of(one), Style::After(flag))
        }
        (Takes::Values(one, false), _) if one["type"] == "array" => (one, Style::Spread(flag)),
        (Takes::Values(one, is_repeated), _) => {
            // click reads `-n=3` as the value "=3".
            let style = if flag.len() > 2 { Style::Joined(flag) } else { Style::After(flag) };
            let one = if one["type"] == "boolean" && matches!(style, Style::After(_)) {
                one_of_values(vec!["true".into(), "false".into()])
            } else {
                one
            };
            (if is_repeated { array_of(one) } else { one }, style)
        }
    };
    if let Some(description) = parameter.schema.get("description") {
        schema["description"] = description.clone();
    }
    parameter.schema = schema;
    Some(Argument { parameter, style })
}
