//! One layer of the prompt: Markdown with a condition, a budget and places to fill.

use crate::config::{BYTES_PER_TOKEN, did_you_mean};
use anyhow::{Context, Result, ensure};
use khabot_kit::Markdown;

/// What `when` can name.
const CONDITIONS: [&str; 12] = [
    "always", "agent", "soul", "tools", "search", "skills", "project", "memory", "output", "chat",
    "task", "called",
];

pub struct Template {
    /// It applies if any of these holds.
    pub when: Vec<String>,
    pub budget: usize,
    body: String,
}

impl Template {
    pub fn usual(text: &str) -> Self {
        let always = Self { when: vec!["always".into()], budget: 0, body: String::new() };
        Markdown::parse(text)
            .and_then(|markdown| always.replaced_by(markdown))
            .expect("it is tested")
    }

    /// What the front matter leaves out stays as it is.
    pub fn replaced_by(mut self, markdown: Markdown) -> Result<Self> {
        let stray = markdown
            .fields
            .keys()
            .find(|key| !["when", "budget", "description"].contains(&&*key.to_lowercase()));
        ensure!(
            stray.is_none(),
            "a layer can have `when` and `budget`, and no `{}`",
            stray.map_or("", |key| key)
        );
        if let Some(when) = markdown.field("when") {
            self.when = when
                .to_lowercase()
                .split(|letter: char| !letter.is_alphabetic())
                .filter(|word| !word.is_empty())
                .map(String::from)
                .collect();
        }
        for word in &self.when {
            ensure!(
                CONDITIONS.contains(&&**word),
                "`when` can name only {}{}",
                CONDITIONS.join(", "),
                did_you_mean(word, CONDITIONS)
            );
        }
        if let Some(budget) = markdown.field("budget") {
            self.budget =
                budget.parse().ok().context("`budget` must be a whole number of tokens")?;
        }
        Ok(Self { body: markdown.body, ..self })
    }

    /// What fills a place is not searched for places in its turn.
    pub fn fill(&self, values: &[(&str, &str)]) -> String {
        let mut parts = self.body.split('{');
        let start = parts.next().unwrap_or_default().to_owned();
        let filled = parts.fold(start, |text, part| {
            let value = part.split_once('}').and_then(|(name, rest)| {
                Some((values.iter().find(|(own, _)| *own == name)?.1, rest))
            });
            match value {
                Some((value, rest)) => text + value + rest,
                None => text + "{" + part,
            }
        });
        filled.trim().into()
    }
}

pub fn tokens(text: &str) -> usize {
    text.len().div_ceil(BYTES_PER_TOKEN)
}

/// Its start and its end, in about `budget` tokens.
pub fn shortened(text: &str, budget: usize) -> String {
    let half = budget.saturating_mul(BYTES_PER_TOKEN) / 2;
    if tokens(text) <= budget {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    format!("{}\n[… {} bytes left out …]\n{}", &text[..head], tail - head, &text[tail..])
}
