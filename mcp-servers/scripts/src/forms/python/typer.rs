//! typer's apps, whose commands are typed functions.

use super::click::{Takes, command_name, option};
use super::docstring::{self, Docstring};
use super::reader::{Library, Reader};
use super::value::{Arguments, Value};
use crate::argv::Style;
use crate::forms::command_line::Argument;
use crate::script::{Parameter, typed};
use ruff_python_ast::{ParameterWithDefault, StmtFunctionDef};
use serde_json::json;

impl<'a> Reader<'a> {
    pub fn new_typer(&mut self, call: &Arguments<'a>) -> Value<'a> {
        let app = self.new_command(
            Library::Typer,
            call.text("name").unwrap_or_default(),
            call.text("help"),
        );
        self.commands[app].command.runs_alone = call.is_set("invoke_without_command");
        if let Some(callback) = call.get("callback") {
            self.decorate_for_typer("callback", call, app, callback.clone());
        }
        Value::Command(app)
    }

    pub fn run_with_typer(&mut self, function: &Value<'a>) -> Value<'a> {
        let Value::Function(function) = function else { return Value::Unknown };
        let command = self.new_command(Library::Typer, "", None);
        self.describe(command, function.definition);
        self.parse_with(command)
    }

    pub fn decorate_for_typer(
        &mut self,
        decorator: &str,
        call: &Arguments<'a>,
        app: usize,
        target: Value<'a>,
    ) -> Value<'a> {
        let Value::Function(function) = &target else {
            self.give_up_on(app, "this command", call);
            return target;
        };
        if decorator == "callback" {
            self.commands[app].is_group = true;
            self.commands[app].command.runs_alone |= call.is_set("invoke_without_command");
            self.describe(app, function.definition);
        } else if decorator == "command" {
            let derived = command_name(&function.definition.name);
            let name = call.first("name").map_or(Some(&*derived), Value::exact_text);
            let command =
                self.new_command(Library::Typer, name.unwrap_or_default(), call.text("help"));
            self.describe(command, function.definition);
            self.commands[app].is_group |= call.is_set("hidden");
            self.commands[app].command.children.extend((!call.is_set("hidden")).then_some(command));
            if name.is_none() {
                self.give_up_on(app, "this command's name", call);
            }
        }
        target
    }

    fn describe(&mut self, command: usize, function: &'a StmtFunctionDef) {
        let docstring = Docstring::parse(docstring::of(&function.body).unwrap_or_default());
        let parameters = function.parameters.iter_non_variadic_params();
        let arguments: Vec<_> =
            parameters.filter_map(|parameter| self.typer_argument(parameter, &docstring)).collect();
        let command = &mut self.commands[command].command;
        command.arguments = arguments;
        if command.help.is_empty() {
            command.help = docstring.description;
        }
    }

    /// None for a parameter that a caller does not give.
    fn typer_argument(
        &mut self,
        parameter: &ParameterWithDefault,
        docstring: &Docstring,
    ) -> Option<Argument> {
        let name = parameter.name().as_str();
        let annotation = parameter.annotation().map(|annotation| self.annotation(annotation));
        let mut default = parameter.default().map(|default| self.evaluate(default));
        let is_declaration = |value: &&Value| {
            matches!(value, Value::Made(..)) && ["Option", "Argument"].contains(&value.short_name())
        };
        let extras =
            if let Some(Value::Generic(_, members)) = &annotation { &members[..] } else { &[] };
        let (mut call, mut is_option) = (Arguments::default(), default.is_some());
        if let Some(made @ Value::Made(_, declaration)) =
            extras.iter().chain(&default).find(is_declaration).cloned().as_ref()
        {
            (call, is_option) = ((**declaration).clone(), made.short_name() == "Option");
            // In a default's place, it is given the default first.
            if default.iter().any(|value| is_declaration(&value)) {
                let first = (!call.positional.is_empty()).then(|| call.positional.remove(0));
                default = first.or(call
                    .named
                    .iter()
                    .find(|(key, _)| key == "default")
                    .map(|(_, value)| value.clone()));
            }
        }
        let default = default
            .filter(|value| value.short_name() != "Ellipsis")
            .or(call.get("default_factory").map(|_| Value::Unknown));
        let is_context = annotation.as_ref().is_some_and(|kind| kind.short_name() == "Context");
        if is_context || (is_option && (call.is_set("hidden") || call.is_set("is_eager"))) {
            return None;
        }
        let is_required = (default.is_none()
            || call.get("prompt").is_some_and(|prompt| !prompt.is(false)))
            && call.get("envvar").is_none();
        let default = default.and_then(|default| default.json());
        let mut schema = self.parameter_schema(annotation.as_ref(), default.as_ref(), true);
        if schema.get("type").or(schema.get("enum")).is_none() {
            schema = typed("string");
        }
        for (name, keyword) in [("min", "minimum"), ("max", "maximum")] {
            if let Some(bound) =
                call.json(name).filter(|bound| bound.is_number() && !call.is_set("clamp"))
            {
                schema[keyword] = bound;
            }
        }
        let help = call.text("help").or(docstring.parameter(name));
        let mut argument = match is_option {
            false => Argument {
                parameter: Parameter::new(name, schema, is_required).described(help),
                style: Style::Alone,
            },
            true => {
                let usual = name.replace('_', "-");
                let (takes, usual) = match schema["type"].as_str() {
                    _ if call.is_set("count") => (Takes::Count, format!("--{usual}")),
                    Some("boolean") => (Takes::Nothing, format!("--{usual}/--no-{usual}")),
                    Some("array") if schema.get("maxItems").is_none() => {
                        (Takes::Values(schema["items"].take(), true), format!("--{usual}"))
                    }
                    _ => (Takes::Values(schema, false), format!("--{usual}")),
                };
                let flags: Vec<_> = call
                    .positional
                    .iter()
                    .filter_map(Value::exact_text)
                    .filter(|flag| flag.contains('-'))
                    .collect();
                let flags = if flags.is_empty() { vec![usual.as_str()] } else { flags };
                option(Parameter::new(name, json!({}), is_required).described(help), &flags, takes)?
            }
        };
        argument.parameter = argument.parameter.with_default(default);
        Some(argument)
    }
}
