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

/// The parser takes kilobytes of stack for each level.
fn check_nesting(text: &str) -> Result<()> {
    let mut lexer = ruff_python_parser::lexer::lex(text, ruff_python_parser::Mode::Module);
    let (mut brackets, mut signs) = (0usize, 0);
    loop {
        let token = lexer.next_token();
        match token {
            TokenKind::EndOfFile => return Ok(()),
            TokenKind::Lpar | TokenKind::Lsqb | TokenKind::Lbrace => brackets += 1,
            TokenKind::Rpar | TokenKind::Rsqb | TokenKind::Rbrace => {
                brackets = brackets.saturating_sub(1)
            }
            _ => {}
        }
        let is_sign =
            matches!(token, TokenKind::Minus | TokenKind::Plus | TokenKind::Tilde | TokenKind::Not);
        signs = if is_sign { signs + 1 } else { 0 };
        if brackets + signs > MAX_BRACKETS {
            return Err(Problem::new(
                format!("it nests more than {MAX_BRACKETS} deep"),
                "flatten it",
            ));
        }
    }
}
