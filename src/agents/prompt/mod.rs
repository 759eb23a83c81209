//! An agent's prompt: ordered layers of Markdown, each with a condition and a budget.

mod layer;

pub use layer::{shortened, tokens};

use super::definition::Definition;
use crate::config::{BYTES_PER_TOKEN, Home, did_you_mean};
use crate::hub::Reach;
use crate::models::Tool;
use crate::store::shelf::Mode;
use anyhow::{Context, Result};
use khabot_kit::{Markdown, folder};
use layer::Template;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

macro_rules! layers {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../manifests/prompt/", $name, ".md")))),*] };
}

/// What changes least comes first, so that sessions share as much of a provider's cache as can be.
const LAYERS: [(&str, &str); 14] = layers!(
    "identity",
    "safety",
    "agent",
    "soul",
    "tools",
    "skills",
    "rules",
    "project",
    "memory",
    "environment",
    "output",
    "mode-chat",
    "mode-task",
    "mode-agent"
);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Prompt {
    pub layers: Vec<Layer>,
    /// Those that start in context.
    pub tools: Vec<Tool>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Layer {
    pub name: String,
    /// The user's files that it is made of. With none, it is built in.
    pub sources: Vec<PathBuf>,
    pub tokens: usize,
    pub budget: usize,
    pub text: String,
}

/// What a layer's `{content}` stands for.
#[derive(Default)]
struct Content {
    text: String,
    sources: Vec<PathBuf>,
}

impl Prompt {
    pub fn build(home: &Home, agent: &Definition, reach: &Reach, mode: Mode) -> Result<Self> {
        let mut prompt = Self {
            tools: reach.view.in_context().into_iter().map(Tool::from).collect(),
            ..Self::default()
        };
        let replacements = prompt.replacements(home);
        let contents = prompt.contents(home, agent, reach);
        let holds = |condition: &String| match &**condition {
            "always" => true,
            "tools" => !prompt.tools.is_empty(),
            "search" => prompt.tools.iter().any(|tool| tool.name.ends_with("tool_search")),
            "chat" => mode == Mode::Chat,
            "task" => mode == Mode::Task,
            "called" => mode == Mode::Called,
            layer => {
                contents.iter().any(|(name, content)| *name == layer && !content.text.is_empty())
            }
        };
        let (workspace, date) = (
            reach.caller.folder(home),
            jiff::ZonedDateTime::now().strftime("%A %Y-%m-%d").to_string(),
        );
        let (workspace, nothing) = (workspace.to_string_lossy(), Content::default());
        let facts = [
            ("agent", &*agent.name),
            ("workspace", &workspace),
            ("system", std::env::consts::OS),
            ("date", &date),
        ];
        let (mut layers, mut warnings) = (Vec::new(), Vec::new());
        for (name, usual) in LAYERS {
            let replacement =
                replacements.iter().find(|(layer, _)| layer == name).map(|(_, path)| path);
            let mut template = Template::usual(usual);
            if let Some(path) = replacement {
                template = template
                    .replaced_by(Markdown::read(path)?)
                    .with_context(|| path.display().to_string())?;
            }
            let content = contents
                .iter()
                .find(|(layer, _)| *layer == name)
                .map_or(&nothing, |(_, content)| content);
            let whole = template.fill(&[&facts[..], &[("content", &content.text)]].concat());
            if whole.is_empty() || !template.when.iter().any(holds) {
                continue;
            }
            let (budget, text) = (template.budget, shortened(&whole, template.budget));
            if text != whole {
                warnings.push(format!(
                    "the `{name}` layer of the prompt has {} tokens, and is cut to its budget of {budget}\nhint: shorten it, or set `budget` in {}",
                    tokens(&whole), home.prompt().join(format!("{name}.md")).display()
                ));
            }
            let sources = replacement.into_iter().chain(&content.sources).cloned().collect();
            layers.push(Layer { name: name.into(), sources, tokens: tokens(&text), budget, text });
        }
        prompt.warnings.extend(warnings);
        Ok(Self { layers, ..prompt })
    }

    pub fn text(&self) -> String {
        Vec::from_iter(self.layers.iter().map(|layer| &*layer.text)).join("\n\n")
    }

    fn replacements(&mut self, home: &Home) -> Vec<(String, PathBuf)> {
        let files = folder::children(&home.prompt()).into_iter();
        let names = files.filter_map(|path| {
            Some((path.file_name()?.to_str()?.to_lowercase().strip_suffix(".md")?.to_owned(), path))
        });
        let mut found = Vec::from_iter(names);
        found.retain(|(name, path)| {
            let fault = match LAYERS.iter().any(|(layer, _)| layer == name) {
                true if name != "safety" => return true,
                true => "the safety layer cannot be replaced".into(),
                false => format!(
                    "there is no layer called `{name}`{}",
                    did_you_mean(name, LAYERS.map(|(layer, _)| layer))
                ),
            };
            self.warnings.push(format!("{}: {fault}", path.display()));
            false
        });
        found
    }

    fn contents(
        &mut self,
        home: &Home,
        agent: &Definition,
        reach: &Reach,
    ) -> Vec<(&'static str, Content)> {
        let of_text = |text: String| Content { text, sources: Vec::new() };
        // These files are not the agent's definition, so it can go without one that cannot be read.
        let mut of_files = |paths: Vec<PathBuf>| {
            let texts = paths.iter().filter_map(|path| {
                Markdown::text(path).map_err(|error| self.warnings.push(format!("{error:#}"))).ok()
            });
            Content { text: Vec::from_iter(texts).join("\n\n").trim().into(), sources: paths }
        };
        let instructions = reach.view.instructed().map(|(server, text)| {
            format!("The server `{server}` says: {}\n", shortened(text.trim(), 250))
        });
        let skills = reach.view.skills().map(|skill| {
            format!("- `{}`: {:.1024}\n", skill.name, skill.description.replace('\n', " "))
        });
        let schema = agent.settings.output_schema.as_ref().map(ToString::to_string);
        vec![
            (
                "agent",
                Content {
                    text: agent.instructions.clone(),
                    sources: Vec::from_iter(agent.path.clone()),
                },
            ),
            ("soul", of_files(Vec::from_iter(agent.file(home, "SOUL.md")))),
            ("tools", of_text(as_many_as_fit(instructions, 1000))),
            ("skills", of_text(as_many_as_fit(skills, 2800))),
            ("project", of_files(project_files(reach))),
            (
                "memory",
                of_files(Vec::from_iter(folder::find(
                    &home.agents().join(&agent.name),
                    "MEMORY.md",
                ))),
            ),
            ("output", of_text(schema.unwrap_or_default())),
        ]
    }
}

fn as_many_as_fit(lines: impl Iterator<Item = String>, tokens: usize) -> String {
    lines.fold(String::new(), |text, line| {
        if text.len() + line.len() <= tokens * BYTES_PER_TOKEN { text + &line } else { text }
    })
}

/// From the workspace down to the working directory, so that the nearest comes last.
fn project_files(reach: &Reach) -> Vec<PathBuf> {
    let Some(root) = &reach.caller.workspace else { return Vec::new() };
    let start = reach
        .caller
        .origin
        .folder
        .as_ref()
        .filter(|folder| folder.starts_with(root))
        .unwrap_or(root);
    let found = start
        .ancestors()
        .take_while(|folder| folder.starts_with(root))
        .filter_map(|folder| folder::find(folder, "AGENTS.md"));
    // A link in a cloned repository could send any file of the user's to the model.
    let mut files = Vec::from_iter(
        found.filter(|file| file.canonicalize().is_ok_and(|real| real.starts_with(root))),
    );
    files.reverse();
    files
}

impl From<crate::hub::Offer> for Tool {
    fn from(offer: crate::hub::Offer) -> Self {
        Self {
            name: offer.name,
            description: offer.description,
            schema: offer.schema.decode().unwrap_or_default(),
        }
    }
}
