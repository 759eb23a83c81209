//! Follows a module's statements. It takes every branch, and stops where the command line is parsed.

use super::WRAP;
use super::value::{Arguments, Function, Value};
use crate::forms::command_line::Command;
use crate::problem::{Problem, Result};
use ruff_python_ast::{Expr, Stmt, StmtClassDef, StmtFunctionDef};
use std::collections::HashMap;
use std::rc::Rc;

/// How many expressions are followed, which bounds the time for any source.
const FUEL: usize = 300_000;
/// A longer loop is work, and builds no parser.
const MAX_REPEATS: usize = 100;
const MAX_CALL_DEPTH: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Library {
    Argparse,
    Click,
    Typer,
}

/// A command while the script builds it.
pub struct Building<'a> {
    pub command: Command,
    pub library: Library,
    /// The script's own subclass of the parser.
    pub class: Option<&'a StmtClassDef>,
    /// Why it would be incomplete.
    pub problem: Option<Problem>,
    /// argparse reads a word that starts with one of these as a file of more arguments.
    pub file_prefixes: Option<String>,
    /// A typer app with only one command and no callback is that command.
    pub is_group: bool,
}

#[derive(Default)]
struct Frame<'a> {
    function: Option<&'a StmtFunctionDef>,
    names: HashMap<String, Value<'a>>,
    returned: Value<'a>,
}

pub struct Reader<'a> {
    pub text: &'a str,
    pub commands: Vec<Building<'a>>,
    /// The command that is given the command line.
    pub root: Option<usize>,
    fuel: usize,
    /// How many expressions and loops are open.
    pub depth: usize,
    /// The module's own comes first.
    frames: Vec<Frame<'a>>,
    /// What has been assigned to an attribute, of whichever object.
    pub attributes: HashMap<String, Value<'a>>,
    /// The statements being followed may not run at all.
    is_in_branch: bool,
    pub has_parsed: bool,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str) -> Self {
        let (commands, attributes) = Default::default();
        let frames = vec![Frame::default()];
        Self {
            text,
            commands,
            root: None,
            fuel: FUEL,
            depth: 0,
            frames,
            attributes,
            is_in_branch: false,
            has_parsed: false,
        }
    }

    pub fn run(&mut self, body: &'a [Stmt]) {
        if self.frames.len() == 1 && !self.frames[0].names.contains_key("__doc__") {
            self.bind("__doc__", super::docstring::of(body).map_or(Value::Unknown, Value::of_text));
        }
        for statement in body {
            // With the fuel spent, definitions are still noted, as the tools may be among them.
            let is_definition = matches!(
                statement,
                Stmt::FunctionDef(_) | Stmt::ClassDef(_) | Stmt::Import(_) | Stmt::ImportFrom(_)
            );
            if !self.has_parsed
                && (self.spend(1) || (is_definition && self.frames.len() == 1 && self.depth == 0))
            {
                self.statement(statement);
            }
        }
    }

    /// For a parser that is built behind a call that could not be followed.
    pub fn run_every_function(&mut self, body: &'a [Stmt]) {
        self.refuel();
        let mut statements: Vec<_> = body.iter().collect();
        statements.sort_by_key(|statement| {
            statement.as_function_def_stmt().is_none_or(|it| !it.name.contains("main"))
        });
        for statement in statements {
            match statement {
                Stmt::FunctionDef(function) => _ = self.enter(function, &Arguments::default()),
                Stmt::ClassDef(class) => {
                    let own = Arguments {
                        positional: vec![Value::Instance(class)],
                        ..Arguments::default()
                    };
                    for method in class.body.iter().filter_map(Stmt::as_function_def_stmt) {
                        self.enter(method, &own);
                    }
                }
                _ => {}
            }
        }
    }

    /// False once there is no more.
    pub fn spend(&mut self, fuel: usize) -> bool {
        self.fuel = self.fuel.saturating_sub(fuel);
        self.fuel > 0
    }

    pub fn refuel(&mut self) {
        self.fuel = FUEL;
    }

    fn statement(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::Import(import) => {
                for alias in &import.names {
                    let top = alias.name.split('.').next().unwrap_or_default();
                    match &alias.asname {
                        Some(own) => self.bind(own, imported(&alias.name)),
                        None => self.bind(top, imported(top)),
                    }
                }
            }
            Stmt::ImportFrom(import) => {
                let module = import.module.as_deref().unwrap_or_default();
                for alias in &import.names {
                    let value = imported(&format!("{module}.{}", alias.name));
                    self.bind(alias.asname.as_ref().unwrap_or(&alias.name), value);
                }
            }
            Stmt::FunctionDef(definition) => {
                let mut value = Value::Function(Rc::new(Function {
                    definition,
                    decorations: Default::default(),
                }));
                for decorator in definition.decorator_list.iter().rev() {
                    let decorator = self.evaluate(&decorator.expression);
                    value = self.decorate(&decorator, value);
                }
                self.bind(&definition.name, value);
            }
            Stmt::ClassDef(class) => self.bind(&class.name, Value::Class(class)),
            Stmt::Assign(assignment) => {
                let value = self.evaluate(&assignment.value);
                assignment.targets.iter().for_each(|target| self.assign(target, value.clone()));
            }
            Stmt::AnnAssign(assignment) if let Some(value) = &assignment.value => {
                let value = self.evaluate(value);
                self.assign(&assignment.target, value);
            }
            Stmt::TypeAlias(alias) => {
                let value = self.evaluate(&alias.value);
                self.assign(&alias.name, value);
            }
            Stmt::AugAssign(change) => {
                let value = self.combine(&change.target, change.op, &change.value);
                self.assign(&change.target, value);
            }
            Stmt::Expr(expression) => _ = self.evaluate(&expression.value),
            Stmt::Raise(raise) if let Some(error) = &raise.exc => _ = self.evaluate(error),
            Stmt::Return(exit) if let Some(value) = &exit.value => {
                let value = self.evaluate(value);
                let is_in_branch = self.is_in_branch;
                if let Some(frame) = self.frames.last_mut() {
                    frame.returned = merged(
                        Some(&frame.returned),
                        value,
                        is_in_branch || matches!(frame.returned, Value::Plain(_)),
                    );
                }
            }
            Stmt::If(choice) => {
                self.evaluate(&choice.test);
                self.run_branch(&choice.body);
                choice.elif_else_clauses.iter().for_each(|clause| self.run_branch(&clause.body));
            }
            Stmt::For(each) => {
                self.repeat(&each.target, &each.iter, |reader| reader.run(&each.body))
            }
            Stmt::With(with) => self.run(&with.body),
            Stmt::Try(attempt) => [&attempt.body, &attempt.orelse, &attempt.finalbody]
                .into_iter()
                .for_each(|body| self.run(body)),
            _ => {}
        }
    }

    /// Once for each item, or once for an unknown one.
    pub fn repeat(&mut self, target: &Expr, items: &Expr, mut body: impl FnMut(&mut Self)) {
        let items = self.evaluate(items).items().filter(|items| items.len() <= MAX_REPEATS);
        let was_in_branch = std::mem::take(&mut self.is_in_branch);
        self.depth += 1;
        for item in items.unwrap_or(vec![Value::Unknown]) {
            if self.spend(1) {
                self.assign(target, item);
                body(self);
            }
        }
        (self.is_in_branch, self.depth) = (was_in_branch, self.depth - 1);
    }

    fn run_branch(&mut self, body: &'a [Stmt]) {
        let was_in_branch = std::mem::replace(&mut self.is_in_branch, true);
        self.run(body);
        self.is_in_branch = was_in_branch;
    }

    pub fn assign(&mut self, target: &Expr, value: Value<'a>) {
        match target {
            Expr::Name(name) => {
                let earlier =
                    self.frames.last().and_then(|frame| frame.names.get(name.id.as_str()));
                self.bind(&name.id, merged(earlier, value, self.is_in_branch));
            }
            Expr::Attribute(attribute) => {
                _ = self.attributes.insert(attribute.attr.to_string(), value)
            }
            Expr::Tuple(targets) => {
                let mut items = value.items().unwrap_or_default().into_iter();
                targets
                    .iter()
                    .for_each(|target| self.assign(target, items.next().unwrap_or_default()));
            }
            Expr::Subscript(part) => self.forget(&part.value),
            _ => {}
        }
    }

    /// For a list or a dict that has been changed in place.
    pub fn forget(&mut self, collection: &Expr) {
        let Expr::Name(name) = collection else { return };
        let mut frames = self.frames.iter_mut().rev();
        if let Some(value @ (Value::List(_) | Value::Dict(_))) =
            frames.find_map(|frame| frame.names.get_mut(name.id.as_str()))
        {
            *value = Value::Unknown;
        }
    }

    fn bind(&mut self, name: &str, value: Value<'a>) {
        if let Some(frame) = self.frames.last_mut() {
            frame.names.insert(name.into(), value);
        }
    }

    /// The callers' names are searched too, which stands in for closures.
    pub fn look_up(&self, name: &str) -> Value<'a> {
        let found = self.frames.iter().rev().find_map(|frame| frame.names.get(name));
        found.cloned().unwrap_or_else(|| Value::Named(name.into()))
    }

    /// Follows a call of one of the script's own functions.
    pub fn enter(&mut self, function: &'a StmtFunctionDef, arguments: &Arguments<'a>) -> Value<'a> {
        let is_open =
            |frame: &Frame| frame.function.is_some_and(|open| std::ptr::eq(open, function));
        if self.frames.len() > MAX_CALL_DEPTH || self.frames.iter().any(is_open) {
            return Value::Unknown;
        }
        let (signature, mut names) = (&function.parameters, HashMap::new());
        let (mut positional, mut named) =
            (arguments.positional.iter().cloned(), arguments.named.clone());
        for (index, parameter) in signature.iter_non_variadic_params().enumerate() {
            let name = parameter.name().as_str();
            let by_name =
                named.extract_if(.., |(key, _)| key == name).last().map(|(_, value)| value);
            let by_place = (index < signature.posonlyargs.len() + signature.args.len())
                .then(|| positional.next());
            let value = by_place
                .flatten()
                .or(by_name)
                .or_else(|| Some(self.evaluate(parameter.default()?)));
            names.insert(name.to_owned(), value.unwrap_or_default());
        }
        names.extend(
            signature
                .vararg
                .iter()
                .map(|rest| (rest.name.to_string(), Value::List(positional.by_ref().collect()))),
        );
        let named = Value::Dict(
            named.into_iter().map(|(key, value)| (Value::of_text(key), value)).collect(),
        );
        names.extend(signature.kwarg.iter().map(|rest| (rest.name.to_string(), named.clone())));
        self.frames.push(Frame { function: Some(function), names, returned: Value::Unknown });
        let was_in_branch = std::mem::take(&mut self.is_in_branch);
        self.run(&function.body);
        self.is_in_branch = was_in_branch;
        self.frames.pop().unwrap_or_default().returned
    }

    pub fn new_command(&mut self, library: Library, name: &str, help: Option<&str>) -> usize {
        let help = super::docstring::clean(help.unwrap_or_default());
        let command = Command { name: name.into(), help, ..Command::default() };
        self.commands.push(Building {
            command,
            library,
            class: None,
            problem: None,
            file_prefixes: None,
            is_group: false,
        });
        self.commands.len() - 1
    }

    pub fn give_up_on(&mut self, command: usize, what: &str, call: &Arguments) {
        let problem = || {
            Problem::new(format!("{what} is known only when the script runs"), WRAP)
                .at(self.text, call.offset)
        };
        self.commands[command].problem.get_or_insert_with(problem);
    }

    /// The finished commands, and which is the root.
    pub fn finish(mut self, mut root: usize) -> Result<(Vec<Command>, usize)> {
        let (mut waiting, mut seen) = (vec![root], vec![false; self.commands.len()]);
        while let Some(index) = waiting.pop() {
            if !std::mem::replace(&mut seen[index], true) {
                self.commands[index].problem.take().map_or(Ok(()), Err)?;
                waiting.extend(&self.commands[index].command.children);
            }
        }
        let Building { library, command, is_group, .. } = &self.commands[root];
        if let (Library::Typer, [only], false) = (library, &command.children[..], is_group) {
            root = *only;
        }
        Ok((self.commands.into_iter().map(|building| building.command).collect(), root))
    }
}

/// rich-click and asyncclick are declared just as click is.
fn imported<'a>(name: &str) -> Value<'a> {
    let rest = ["rich_click", "asyncclick"].iter().find_map(|twin| name.strip_prefix(twin));
    Value::Named(rest.map_or(name.into(), |rest| format!("click{rest}").into()))
}

/// Where branches disagree on a plain value, it is not known.
fn merged<'a>(earlier: Option<&Value<'a>>, value: Value<'a>, is_in_branch: bool) -> Value<'a> {
    match (earlier, &value) {
        (Some(command @ Value::Command(_)), Value::Unknown | Value::Plain(_)) if is_in_branch => {
            command.clone()
        }
        (Some(earlier @ (Value::Plain(_) | Value::List(_))), Value::Plain(_) | Value::List(_))
            if is_in_branch && earlier.json() != value.json() =>
        {
            Value::Unknown
        }
        _ => value,
    }
}
