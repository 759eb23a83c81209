//! Docstrings in Google's, NumPy's or Sphinx's style.

use ruff_python_ast::Stmt;

const PARAMETER_SECTIONS: [&str; 7] = [
    "args",
    "arguments",
    "attributes",
    "keyword args",
    "keyword arguments",
    "parameters",
    "params",
];

#[derive(Default)]
pub struct Docstring {
    /// All but the parameters.
    pub description: String,
    pub is_read_only: bool,
    parameters: Vec<(String, String)>,
}

pub fn of(body: &[Stmt]) -> Option<&str> {
    Some(body.first()?.as_expr_stmt()?.value.as_string_literal_expr()?.value.to_str())
}

/// Without its indent, and up to the form feed at which click ends a help text.
pub fn clean(text: &str) -> String {
    let text = text.split('\x0c').next().unwrap_or_default().replace('\x08', "");
    let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
    format!("{}\n{}", first.trim(), textwrap::dedent(rest)).trim().into()
}

impl Docstring {
    pub fn parse(text: &str) -> Self {
        let (text, mut docstring) = (clean(text), Self::default());
        let indent = |line: &str| line.len() - line.trim_start().len();
        let is_rule = |line: &&str| line.trim().starts_with("---");
        // The indent of the present section's entries, and of the entry that may run on.
        let (mut section, mut open_entry) = (None, None);
        let mut lines = text.lines().peekable();
        while let Some(line) = lines.next() {
            let (words, is_underlined) = (line.trim(), lines.peek().is_some_and(is_rule));
            if words.is_empty() && (section.is_some() || open_entry.is_some()) {
                continue;
            }
            if let Some((_, text)) = docstring
                .parameters
                .last_mut()
                .filter(|_| open_entry.is_some_and(|at| indent(line) > at))
            {
                text.extend([" ", words]);
                continue;
            }
            section = section.filter(|(at, _)| indent(line) >= *at && !is_underlined);
            open_entry = None;
            if words.eq_ignore_ascii_case("@readonly") {
                docstring.is_read_only = true;
            } else if PARAMETER_SECTIONS.contains(&&*words.trim_end_matches(':').to_lowercase()) {
                lines.next_if(is_rule);
                let first = lines.clone().find(|line| !line.trim().is_empty());
                section = first.map(|entry| (indent(entry), is_underlined));
            } else if let Some((name, text)) = entry(words, section.map(|(_, is_numpy)| is_numpy)) {
                docstring.parameters.push((name.into(), text.into()));
                open_entry = Some(indent(line));
            } else if !words.starts_with(":type ") {
                docstring.description.extend([line, "\n"]);
            }
        }
        docstring.description = docstring.description.trim().into();
        docstring
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        let is_it = |names: &str| names.split(',').any(|other| other.trim() == name);
        self.parameters.iter().find(|(names, _)| is_it(names)).map(|(_, text)| text.as_str())
    }
}

/// A parameter's name, and the start of its text. `is_numpy` is None outside a section.
fn entry(line: &str, is_numpy: Option<bool>) -> Option<(&str, &str)> {
    if let Some((head, text)) = line.strip_prefix(":param ").and_then(|rest| rest.split_once(':')) {
        return Some((head.split_whitespace().last()?, text));
    }
    let (head, text) = match is_numpy? {
        true => (line.split(':').next()?, ""),
        false => line.split_once("):").or(line.split_once(':'))?,
    };
    Some((
        head.split('(').next()?.trim().trim_start_matches(['-', '*', ' ']).trim_matches('`'),
        text,
    ))
}
