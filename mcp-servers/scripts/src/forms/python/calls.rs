//! What a call gives: one of the script's own functions, a common built-in, or a library's.

use super::expressions::{filled, list, shown};
use super::reader::{Library, Reader};
use super::value::{Arguments, GAP, MAX_ITEMS, Value, last_part};
use ruff_python_ast::{Stmt, StmtClassDef, StmtFunctionDef};
use std::rc::Rc;

/// How far up a class's bases are followed.
const MAX_ANCESTORS: usize = 8;

const ONLY_READ_PARSERS: [&str; 6] =
    ["argcomplete", "atexit", "click", "functools", "shtab", "sys"];

impl<'a> Reader<'a> {
    pub fn call(&mut self, callee: Value<'a>, arguments: Arguments<'a>) -> Value<'a> {
        match callee {
            Value::Function(function) => self.enter(function.definition, &arguments),
            Value::Class(class) => self.instantiate(class, arguments),
            Value::Named(name) => self.call_named(name, arguments),
            Value::Method(owner, name, None) => self.call_method(&owner, &name, arguments),
            Value::Command(command) => self.parse_with(command),
            Value::Made(..) | Value::Method(..) => match arguments.positional.first() {
                Some(function @ (Value::Function(_) | Value::Command(_))) => {
                    self.decorate(&callee, function.clone())
                }
                _ => Value::Unknown,
            },
            _ => Value::Unknown,
        }
    }

    pub fn parse_with(&mut self, command: usize) -> Value<'a> {
        (self.root, self.has_parsed) = (Some(command), true);
        Value::Unknown
    }

    /// A decorator that is not known is taken to leave its function as it is.
    pub fn decorate(&mut self, decorator: &Value<'a>, target: Value<'a>) -> Value<'a> {
        match decorator {
            Value::Named(name) => self.decorate(&Value::Made(name.clone(), Rc::default()), target),
            Value::Made(name, arguments) if name.starts_with("click.") => {
                self.decorate_for_click(last_part(name), arguments, None, target)
            }
            // It is another module's, so what it adds is not known.
            Value::Made(name, arguments)
                if ["option", "argument"].iter().any(|word| last_part(name).contains(word)) =>
            {
                let unknown = Arguments {
                    positional: vec![Value::Unknown],
                    named: Vec::new(),
                    offset: arguments.offset,
                };
                self.decorate_for_click("option", &unknown.into(), None, target)
            }
            Value::Method(owner, name, arguments) if let Value::Command(parent) = **owner => {
                let arguments = arguments.clone().unwrap_or_default();
                match self.commands[parent].library {
                    Library::Typer => self.decorate_for_typer(name, &arguments, parent, target),
                    _ => self.decorate_for_click(name, &arguments, Some(parent), target),
                }
            }
            Value::Function(own) => {
                let arguments =
                    Arguments { positional: vec![target.clone()], ..Arguments::default() };
                match (self.enter(own.definition, &arguments), &target) {
                    (command @ Value::Command(_), _) => return command,
                    (Value::Function(wrapper), Value::Function(wrapped))
                        if !Rc::ptr_eq(&wrapper, wrapped) =>
                    {
                        wrapped.decorations.borrow_mut().extend(wrapper.decorations.take());
                    }
                    _ => {}
                }
                target
            }
            _ => target,
        }
    }

    fn call_named(&mut self, name: Rc<str>, arguments: Arguments<'a>) -> Value<'a> {
        let first = arguments.positional.first().cloned().unwrap_or_default();
        match (&*name, last_part(&name)) {
            (_, "ArgumentParser") => Value::Command(self.new_parser("", &arguments)),
            ("typer.Typer", _) => self.new_typer(&arguments),
            ("typer.run", _) => self.run_with_typer(&first),
            ("click.Group", _) => {
                Value::Command(self.new_command(Library::Click, "", arguments.text("help")))
            }
            ("list" | "tuple" | "set" | "frozenset" | "sorted", _) => {
                first.items().map_or(Value::Unknown, list)
            }
            ("reversed", _) => first
                .items()
                .map_or(Value::Unknown, |items| list(items.into_iter().rev().collect())),
            ("dict", _) if arguments.positional.is_empty() => Value::Dict(
                arguments
                    .named
                    .into_iter()
                    .map(|(key, value)| (Value::of_text(key), value))
                    .collect(),
            ),
            ("range", _) => range(&arguments.positional).unwrap_or_default(),
            ("str", _) | (_, "_" | "gettext" | "dedent" | "cleandoc" | "Path")
                if first.text().is_some() =>
            {
                first
            }
            _ => {
                let is_parser = |value: &&Value| matches!(value, Value::Command(_));
                // Another module that is given the parser may add to it.
                if let Some(Value::Command(command)) = arguments.positional.iter().find(is_parser)
                    && name
                        .split_once('.')
                        .is_some_and(|(module, _)| !ONLY_READ_PARSERS.contains(&module))
                {
                    self.give_up_on(
                        *command,
                        &format!("what `{}` adds", last_part(&name)),
                        &arguments,
                    );
                }
                Value::Made(name, arguments.into())
            }
        }
    }

    fn call_method(
        &mut self,
        owner: &Value<'a>,
        name: &str,
        mut arguments: Arguments<'a>,
    ) -> Value<'a> {
        let class = match owner {
            Value::Class(class) | Value::Instance(class) => Some(*class),
            Value::Command(command) if !super::argparse::METHODS.contains(&name) => {
                self.commands[*command].class
            }
            _ => None,
        };
        if let Some(method) = class.and_then(|class| self.method(class, name)) {
            let has = |wanted: &str| {
                method
                    .decorator_list
                    .iter()
                    .any(|it| it.expression.as_name_expr().is_some_and(|it| it.id == wanted))
            };
            if has("classmethod") || !(has("staticmethod") || matches!(owner, Value::Class(_))) {
                arguments.positional.insert(0, owner.clone());
            }
            return self.enter(method, &arguments);
        }
        match (owner, name) {
            (Value::Command(command), _)
                if self.commands[*command].library == Library::Argparse =>
            {
                self.call_parser(*command, name, &arguments)
            }
            (Value::Command(command), "main") => self.parse_with(*command),
            (Value::Command(group), "add_command" | "add_typer") => {
                self.add_subcommand(*group, &arguments)
            }
            (Value::Command(group), "command")
                if let Some(function @ Value::Function(_)) = arguments.positional.first() =>
            {
                self.decorate(
                    &Value::Method(Value::Command(*group).into(), name.into(), None),
                    function.clone(),
                )
            }
            (Value::Command(_), _) => {
                Value::Method(owner.clone().into(), name.into(), Some(arguments.into()))
            }
            (Value::Made(made, _), _) if &**made == "super" => match self.look_up("self") {
                Value::Command(parser) => self.call_parser(parser, name, &arguments),
                _ => Value::Unknown,
            },
            (Value::Dict(_), "keys") => owner.items().map_or(Value::Unknown, list),
            (Value::Dict(pairs), "values") => {
                list(pairs.iter().map(|(_, value)| value.clone()).collect())
            }
            (Value::Dict(pairs), "items") => {
                list(pairs.iter().cloned().map(|pair| list([pair.0, pair.1].into())).collect())
            }
            _ => owner
                .text()
                .and_then(|text| call_on_text(text, name, &arguments))
                .unwrap_or_default(),
        }
    }

    fn instantiate(&mut self, class: &'a StmtClassDef, mut arguments: Arguments<'a>) -> Value<'a> {
        let is_parser =
            self.ancestry(class).iter().any(|base| base.short_name() == "ArgumentParser");
        let own = match is_parser {
            true => {
                let parser = self.new_parser("", &arguments);
                self.commands[parser].class = Some(class);
                Value::Command(parser)
            }
            false => Value::Instance(class),
        };
        if let Some(constructor) = self.method(class, "__init__") {
            arguments.positional.insert(0, own.clone());
            self.enter(constructor, &arguments);
        }
        own
    }

    /// The class and its bases, the nearest first.
    pub fn ancestry(&mut self, class: &'a StmtClassDef) -> Vec<Value<'a>> {
        let mut classes = vec![Value::Class(class)];
        for index in 0..MAX_ANCESTORS {
            if let Some(Value::Class(class)) = classes.get(index).cloned() {
                classes.extend(class.bases().iter().map(|base| self.evaluate(base)));
            }
        }
        classes
    }

    fn method(&mut self, class: &'a StmtClassDef, name: &str) -> Option<&'a StmtFunctionDef> {
        self.ancestry(class).into_iter().find_map(|class| {
            let Value::Class(class) = class else { return None };
            class
                .body
                .iter()
                .filter_map(Stmt::as_function_def_stmt)
                .find(|method| method.name.as_str() == name)
        })
    }
}

fn range<'a>(bounds: &[Value]) -> Option<Value<'a>> {
    let bounds: Vec<_> =
        bounds.iter().map(|bound| bound.json()?.as_i64()).collect::<Option<_>>()?;
    let numbers = match bounds[..] {
        [end] => 0..end,
        [start, end] => start..end,
        _ => return None,
    };
    Some(list(numbers.take(MAX_ITEMS + 1).map(|number| Value::Plain(number.into())).collect()))
}

fn call_on_text<'a>(text: &str, method: &str, arguments: &Arguments) -> Option<Value<'a>> {
    let texts: Option<Vec<_>> = arguments.positional.iter().map(Value::exact_text).collect();
    Some(match (method, texts.as_deref()) {
        ("strip", Some([])) => Value::of_text(text.trim()),
        ("lower", _) => Value::of_text(text.to_lowercase()),
        ("upper", _) => Value::of_text(text.to_uppercase()),
        ("replace", Some([old, new])) if new.len() < 100 => Value::of_text(text.replace(old, new)),
        ("split", Some([])) => list(text.split_whitespace().map(Value::of_text).collect()),
        ("split", Some([separator])) => list(text.split(separator).map(Value::of_text).collect()),
        ("splitlines", _) => list(text.lines().map(Value::of_text).collect()),
        ("join", _) if text.len() < 100 => Value::of_text(
            Vec::from_iter(arguments.positional.first()?.items()?.iter().map(shown)).join(text),
        ),
        ("format", _) if text.contains("{}") => filled(text, "{}", &arguments.positional),
        ("format", _) => {
            let mut parts = text.split(['{', '}']);
            let literal = std::iter::from_fn(|| parts.next().inspect(|_| _ = parts.next()));
            Value::of_text(Vec::from_iter(literal).join(&GAP.to_string()))
        }
        _ => return None,
    })
}
