//! A module's typed public functions.

use super::docstring::{self, Docstring};
use super::reader::Reader;
use super::value::Value;
use crate::problem::{Problem, Result};
use crate::script::{Invocation, Tool, object_of};
use ruff_python_ast::{Stmt, StmtFunctionDef};
use ruff_text_size::Ranged;

impl<'a> Reader<'a> {
    /// The problem is why a module whose functions all lack types has no tools.
    pub fn functions(&mut self, body: &'a [Stmt], runs_something: bool) -> Result<Vec<Tool>> {
        self.refuel();
        let exported = self.look_up("__all__").items();
        let is_public = |name: &str| match &exported {
            Some(names) => names.iter().any(|other| other.is(name)),
            None => !(name.starts_with('_') || (name == "main" && runs_something)),
        };
        let (mut tools, mut problem) = (Vec::<Tool>::new(), None);
        for function in body.iter().filter_map(Stmt::as_function_def_stmt) {
            let name = function.name.as_str();
            if !is_public(name) || !matches!(self.look_up(name), Value::Function(_)) {
                continue;
            }
            // The last definition counts, as after `@overload`.
            tools.retain(|other| other.name != name);
            match self.tool(function) {
                Ok(tool) => tools.push(tool),
                Err(untyped) => problem = problem.or(Some(untyped)),
            }
        }
        problem.filter(|_| tools.is_empty()).map_or(Ok(tools), Err)
    }

    fn tool(&mut self, function: &'a StmtFunctionDef) -> Result<Tool> {
        let (name, written) = (&function.name, docstring::of(&function.body));
        let signature = || function.parameters.iter_non_variadic_params();
        let is_typed = function.returns.is_some()
            || signature().any(|parameter| parameter.annotation().is_some())
            || (function.parameters.is_empty() && written.is_some());
        let bare = signature().find(|parameter| {
            parameter.annotation().is_none() && (parameter.default.is_none() || !is_typed)
        });
        if let Some(parameter) = bare {
            let (what, own) = (
                format!("`{name}` does not give the type of `{}`", parameter.name()),
                parameter.name(),
            );
            return Err(Problem::new(what, format!("write it as `{own}: str`, say"))
                .at(self.text, parameter.start().into()));
        } else if !is_typed {
            let problem = Problem::new(
                format!("`{name}` has no types"),
                "give its return type, such as `-> str`",
            );
            return Err(problem.at(self.text, name.start().into()));
        }
        let docstring = Docstring::parse(written.unwrap_or_default());
        let parameters = signature().map(|parameter| {
            let kind = parameter.annotation().map(|annotation| self.annotation(annotation));
            let default = parameter.default().map(|default| self.evaluate(default));
            let name = parameter.name().as_str();
            self.typed_parameter(name, kind.as_ref(), default, &mut Vec::new())
                .described(docstring.parameter(name))
        });
        Ok(Tool {
            name: name.to_string(),
            schema: object_of(parameters),
            is_read_only: docstring.is_read_only,
            fills_defaults: false,
            description: docstring.description,
            invocation: Invocation::Function(
                function.parameters.posonlyargs.iter().map(|it| it.name().as_str()).collect(),
            ),
        })
    }
}
