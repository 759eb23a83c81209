//! Settings text with `${…}` in it, filled in only when a server starts.

use serde::Serialize;

/// A `}` is looked for this far, so that the time grows no faster than the text.
const MAX_REFERENCE: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Serialize)]
enum Part {
    Text(String),
    Reference(Reference),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Reference {
    Variable { name: String, default: Option<String> },
    Secret(String),
    Workspace,
    WorkspaceName,
}

impl Template {
    /// What is no known reference stays text, because it is usually meant for a shell: `${1}`.
    pub fn parse(mut text: &str) -> Result<Self, String> {
        let (mut parts, mut literal) = (Vec::new(), String::new());
        while let Some((before, after)) = text.split_once("${") {
            text = after;
            if let Some(before) = before.strip_suffix('$') {
                literal.extend([before, "${"]);
                continue;
            }
            literal.push_str(before);
            let end = after[..after.floor_char_boundary(MAX_REFERENCE)].find('}');
            let found = end.map(|end| (reference(&after[..end]), &after[end + 1..]));
            match found {
                Some((Err(unsupported), _)) => return Err(unsupported),
                Some((Ok(Some(part)), rest)) => {
                    parts.extend([Part::Text(std::mem::take(&mut literal)), part]);
                    text = rest;
                }
                _ => literal.push_str("${"),
            }
        }
        parts.push(Part::Text(literal + text));
        Ok(Self(parts))
    }

    pub fn literal(text: &str) -> Self {
        Self(vec![Part::Text(text.into())])
    }

    /// A path may also start with `~`.
    pub fn parse_path(text: &str) -> Result<Self, String> {
        match text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            Some(rest) => Self::parse(&format!("${{HOME}}{rest}")),
            None => Self::parse(text),
        }
    }

    pub fn expand<E>(
        &self,
        mut value: impl FnMut(&Reference) -> Result<String, E>,
    ) -> Result<String, E> {
        let fill = |part: &Part| match part {
            Part::Text(text) => Ok(text.clone()),
            Part::Reference(reference) => value(reference),
        };
        self.0.iter().map(fill).collect()
    }

    pub fn references(&self) -> impl Iterator<Item = &Reference> {
        self.0.iter().filter_map(|part| match part {
            Part::Reference(reference) => Some(reference),
            Part::Text(_) => None,
        })
    }

    /// The text after the last reference; all of it if there is none.
    pub fn ending(&self) -> &str {
        match self.0.last() {
            Some(Part::Text(text)) => text,
            _ => "",
        }
    }
}

fn reference(inner: &str) -> Result<Option<Part>, String> {
    let variable = |name: &str, default: Option<&str>| {
        let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        let default = default.map(String::from);
        is_name.then(|| Reference::Variable { name: name.into(), default })
    };
    let found = match inner.split_once(':') {
        None if inner == "/" || inner == "pathSeparator" => {
            return Ok(Some(Part::Text("/".into())));
        }
        None if inner == "workspaceFolder" => Some(Reference::Workspace),
        None if inner == "workspaceFolderBasename" => Some(Reference::WorkspaceName),
        None if inner == "userHome" => variable("HOME", None),
        None => variable(inner, None),
        Some(("secret", name)) => Some(Reference::Secret(name.into())),
        Some((name, rest)) if rest.starts_with('-') => variable(name, Some(&rest[1..])),
        Some(("env", name)) => return reference(name),
        Some(("input" | "file" | "command" | "config", _)) => {
            return Err(format!(
                "khabot cannot fill in `${{{inner}}}`; use `${{VARIABLE}}` or `${{secret:NAME}}`"
            ));
        }
        Some(_) => None,
    };
    Ok(found.map(Part::Reference))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn expand(text: &str) -> String {
        let name = |reference: &Reference| match reference {
            Reference::Variable { name, default: None } => Ok::<_, ()>(format!("<{name}>")),
            Reference::Variable { name, default: Some(or) } => Ok(format!("<{name}|{or}>")),
            other => Ok(format!("<{other:?}>")),
        };
        Template::parse_path(text).unwrap().expand(name).unwrap()
    }

    #[test]
    fn each_editors_spelling_is_understood() {
        assert_eq!(expand("a${A}b${env:B}${C:-x:y}"), "a<A>b<B><C|x:y>");
        assert_eq!(expand("${workspaceFolder}${/}${userHome}"), "<Workspace>/<HOME>");
        assert_eq!(expand("~/bin"), "<HOME>/bin");
    }

    #[test]
    fn shell_syntax_stays_text() {
        for text in ["${1}", "${a%b}", "$A", "${", "${}", "~user", "${A:0:3}"] {
            assert_eq!(expand(text), text);
        }
    }

    #[test]
    fn a_reference_of_any_length_takes_bounded_stack() {
        let text = format!("${{{}A}}", "env:".repeat(500_000));
        assert!(expand(&text) == text);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn doubling_the_dollar_keeps_any_text(text in r"[${}:a-c\-é]{0,16}") {
            prop_assert_eq!(expand(&text.replace("${", "$${")), text);
        }
    }
}
