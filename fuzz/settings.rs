//! The small languages of settings and agent files.

use khabot::fuzzing::{Reference, Rule, Template};
use khabot_kit::Markdown;
use serde_json::Value;

/// The first line is a rule's pattern, and the rest an argument.
pub fn rule(input: &[u8]) -> Option<()> {
    let (pattern, argument) = str::from_utf8(input).ok()?.split_once('\n')?;
    if let Ok(rule) = Rule::parse(pattern) {
        assert_eq!(Rule::parse(&rule.text), Ok(rule));
    }
    let rule = Rule::parse(&format!("tool({pattern})")).unwrap();
    assert!(rule.names("TOOL") && !rule.names("tools") && !rule.covers_every_call());
    assert_eq!(rule.covers(argument), matches(pattern, argument.trim()));
    Some(())
}

/// Follows every way of matching at once.
fn matches(pattern: &str, text: &str) -> bool {
    let letters = Vec::from_iter(text.chars());
    let mut ends = vec![0];
    for sign in pattern.chars() {
        let fits = |at: &usize| letters.get(*at).is_some_and(|it| sign == '?' || sign == *it);
        ends = match ends.first() {
            Some(&first) if sign == '*' => (first..=letters.len()).collect(),
            _ => ends.into_iter().filter(fits).map(|at| at + 1).collect(),
        };
    }
    ends.contains(&letters.len())
}

pub fn template(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let spelling = |reference: &Reference| {
        Ok::<_, ()>(match reference {
            Reference::Variable { name, default: None } => format!("${{{name}}}"),
            Reference::Variable { name, default: Some(or) } => format!("${{{name}:-{or}}}"),
            Reference::Secret(name) => format!("${{secret:{name}}}"),
            Reference::Workspace => "${workspaceFolder}".into(),
            Reference::WorkspaceName => "${workspaceFolderBasename}".into(),
        })
    };
    let escaped = Template::parse(&text.replace("${", "$${")).unwrap();
    assert_eq!((escaped.references().count(), escaped.ending()), (0, text));
    let template = Template::parse(text).ok()?;
    let written = template.expand(spelling).unwrap();
    assert!(written.ends_with(template.ending()));
    // These have a second spelling, or stand for other text.
    if !["$${", "env:", "userHome", "${/}", "pathSeparator"].iter().any(|it| text.contains(it)) {
        assert_eq!(written, text);
    }
    Some(())
}

pub fn front_matter(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let read = Markdown::parse(text).ok()?;
    assert!(text.trim_end().ends_with(&read.body));
    // JSON is YAML, but for some characters that only YAML must escape.
    let fields = Value::from(read.fields.clone()).to_string();
    fields.bytes().all(|byte| byte < 0x7f).then_some(())?;
    assert_eq!(Markdown::parse(&format!("---\n{fields}\n---\n{}", read.body)).unwrap(), read);
    Some(())
}
