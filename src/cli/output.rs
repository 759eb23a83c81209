//! Printing that survives a closed pipe, and that keeps servers' text from steering the terminal.

use anyhow::Result;
use std::fmt::{self, Display};
use std::io::{ErrorKind, IsTerminal, Write};

#[derive(Debug)]
pub struct Closed;

impl Display for Closed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the output was closed")
    }
}

impl std::error::Error for Closed {}

pub fn bytes(data: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(data).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Closed.into()),
        written => Ok(written?),
    }
}

pub fn line(text: impl Display) -> Result<()> {
    self::text(&format!("{text}\n"))
}

pub fn text(text: &str) -> Result<()> {
    if std::io::stdout().is_terminal() {
        bytes(inert(text).as_bytes())
    } else {
        bytes(text.as_bytes())
    }
}

/// At most `width` characters.
pub fn clipped(text: &str, width: usize) -> String {
    if text.chars().nth(width).is_some() {
        format!("{text:.0$}…", width - 1)
    } else {
        text.into()
    }
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    line(serde_json::to_string_pretty(value)?)
}

pub fn note(text: impl Display) {
    _ = writeln!(std::io::stderr(), "{}", inert(&text.to_string()));
}

pub fn warnings(problems: impl IntoIterator<Item: Display>) {
    problems.into_iter().for_each(|problem| note(format_args!("warning: {problem:#}")));
}

/// Prints rows in columns.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    let rows = Vec::from_iter(rows);
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let padded = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    if rows.is_empty() {
        Ok(())
    } else {
        line(rows.iter().map(padded).collect::<Vec<_>>().join("\n"))
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn inert(text: &str) -> String {
    text.replace("\r\n", "\n")
        .replace(|letter: char| letter.is_control() && !"\n\t".contains(letter), "\u{fffd}")
}
