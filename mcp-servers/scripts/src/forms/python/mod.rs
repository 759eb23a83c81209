//! Python source: a command line built with argparse, click or typer, or else typed functions.
//!
//! A `Reader` follows the module's statements on paper. It knows literals, the module's own
//! functions and those three libraries, and everything else is an unknown value.

mod argparse;
mod calls;
mod click;
mod docstring;
mod expressions;
mod functions;
mod reader;
mod typer;
mod types;
mod value;

use super::command_line;
use super::comment::Comment;
use crate::problem::{Problem, Result};
use crate::script::Tool;
use reader::Reader;
use ruff_python_ast::Stmt;
use ruff_python_ast::token::TokenKind;

/// Python's own limit.
const MAX_BRACKETS: usize = 200;
const MAX_CHAIN: usize = 3000;
const WRAP: &str = "run `khabot wrap` on it, which reads its --help";

/// Empty if the script has neither, and may simply be run.
pub fn tools(name: &str, text: &str, header: &Comment) -> Result<Vec<Tool>> {
    check_nesting(text)?;
    let parsed = ruff_python_parser::parse_module(text).map_err(|error| {
        let what = format!("this is not valid Python: {}", error.error);
        Problem::new(what, "mend the syntax").at(text, error.location.start().into())
    })?;
    let body = &parsed.syntax().body[..];
    let runs_something = body.iter().any(is_work);
    if header.has("param") && runs_something {
        return Ok(Vec::new());
    }
    let mut reader = Reader::new(text);
    reader.run(body);
    // Among several parsers that were not reached, any choice would be a guess.
    if reader.root.is_none() && runs_something && text.matches("ArgumentParser(").count() == 1 {
        reader.run_every_function(body);
    }
    if let Some(root) = reader.root {
        let reads_stdin = ["stdin", "FileType", "click.File", "typer.File", "fileinput", "input("];
        let (mut commands, root) = reader.finish(root)?;
        if commands[root].help.trim().is_empty() {
            commands[root].help =
                header.description.split("\n\n").next().unwrap_or_default().into();
        }
        return Ok(command_line::tools(
            name,
            &commands,
            root,
            reads_stdin.iter().any(|sign| text.contains(sign)),
        ));
    }
    let functions = reader.functions(body, runs_something);
    let untyped = match functions {
        Ok(tools) if !tools.is_empty() => return Ok(tools),
        Ok(_) => None,
        Err(problem) => Some(problem),
    };
    let mention = |signs: &[&str]| signs.iter().find_map(|sign| text.find(sign));
    let parser = mention(&["ArgumentParser(", "click.command", "click.group", "Typer("]);
    let problem = match (parser, mention(&["sys.argv", "OptionParser", "getopt"])) {
        (Some(at), _) if !runs_something => {
            let fix = "end it with `if __name__ == \"__main__\":` and a call that starts it";
            Some(Problem::new("it has a command line, and never runs it", fix).at(text, at))
        }
        (Some(at), _) | (_, Some(at)) => {
            Some(Problem::new("its arguments cannot be told from its source", WRAP).at(text, at))
        }
        _ => untyped.filter(|_| !runs_something),
    };
    problem.map_or(Ok(Vec::new()), Err)
}

/// Whether a top-level statement does more than define things.
fn is_work(statement: &Stmt) -> bool {
    match statement {
        Stmt::Expr(expression) => !expression.value.is_string_literal_expr(),
        Stmt::If(choice) => choice.body.iter().any(is_work) || names_main(&choice.test),
        Stmt::Try(attempt) => attempt.body.iter().any(is_work),
        Stmt::For(_) | Stmt::While(_) | Stmt::With(_) | Stmt::Raise(_) => true,
        _ => false,
    }
}

fn names_main(test: &ruff_python_ast::Expr) -> bool {
    let left = test.as_compare_expr().and_then(|comparison| comparison.left.as_name_expr());
    left.is_some_and(|name| name.id == "__name__")
}

/// The parser takes kilobytes of stack for each bracket, and for each link of a chain like `a.b.c`.
fn check_nesting(text: &str) -> Result<()> {
    use TokenKind::*;
    let mut lexer = ruff_python_parser::lexer::lex(text, ruff_python_parser::Mode::Module);
    // The length of the chain outside each open bracket, and here.
    let (mut outer, mut chain, mut lambdas) = (Vec::new(), 0, 0);
    loop {
        match lexer.next_token() {
            EndOfFile => return Ok(()),
            Lpar | Lsqb | Lbrace => outer.push(chain),
            Rpar | Rsqb | Rbrace => chain = outer.pop().unwrap_or(chain) + 1,
            Comma => chain = outer.last().copied().unwrap_or(0),
            Newline => (chain, lambdas) = (0, 0),
            Lambda => lambdas += 1,
            token => chain += usize::from(token.is_operator() || token.is_keyword()),
        }
        if outer.len() > MAX_BRACKETS || chain + lambdas > MAX_CHAIN {
            let what = format!(
                "it nests more than {MAX_BRACKETS} deep, or chains more than {MAX_CHAIN} operators"
            );
            return Err(Problem::new(what, "split the expression up"));
        }
    }
}
