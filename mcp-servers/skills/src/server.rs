//! A library's skills as tools, prompts and resources.

use crate::library::{self, Library};
use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use khabot_kit::{Call, Effect, FIXED_LIST_TTL, content, server_info, unknown_tool};
use percent_encoding::utf8_percent_encode;
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use std::path::PathBuf;

type Asked = RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;
type Result<T> = std::result::Result<T, ErrorData>;

pub struct Server {
    library: Library,
    manifests: Vec<Skill>,
}

impl Server {
    /// Reads every file, for its digest.
    pub fn open(folders: &[PathBuf]) -> Self {
        let library = Library::open(folders);
        // The extension has rules for names, and one that breaks them would spoil a client's list.
        let manifests =
            library.skills.values().map(manifest).filter(|skill| skill.validate().is_ok());
        Self { manifests: manifests.collect(), library }
    }

    fn skills(&self) -> impl Iterator<Item = &library::Skill> {
        self.library.skills.values()
    }
}

fn uri(skill: &library::Skill, file: &str) -> String {
    let parts = [skill.about.name.as_str()].into_iter().chain(file.split('/'));
    let encoded = parts.map(|part| utf8_percent_encode(part, content::UNSAFE_IN_URI).to_string());
    format!("skill://{}", Vec::from_iter(encoded).join("/"))
}

fn manifest(skill: &library::Skill) -> Skill {
    let file = |(name, path): (&String, _)| {
        Some(SkillResource::from_bytes(uri(skill, name), &std::fs::read(path).ok()?))
    };
    let files = SkillResources::Files(skill.files.iter().filter_map(file).collect());
    Skill::new(uri(skill, SKILL_MD), skill.about.clone(), files)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let offered =
            ServerCapabilities::builder().enable_tools().enable_prompts().enable_resources();
        server_info("skills", offered.enable_skills().build())
    }

    async fn list_tools(&self, _: Page, _: Asked) -> Result<ListToolsResult> {
        let schema = object(serde_json::json!({"type": "object", "properties": {
            "file": {"type": "string", "description": "One of the skill's files, in place of its instructions"}
        }}));
        let tool = |skill: &library::Skill| {
            Tool::new(skill.about.name.clone(), skill.about.description.clone(), schema.clone())
                .with_annotations(Effect::Reads.annotations())
        };
        Ok(ListToolsResult::with_all_items(
            self.skills().filter(|skill| !skill.is_manual).map(tool).collect(),
        )
        .with_ttl_ms(FIXED_LIST_TTL))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        asked: Asked,
    ) -> Result<CallToolResponse> {
        let skill =
            self.library.skills.get(&*request.name).ok_or_else(|| unknown_tool(&request.name))?;
        let arguments = request.arguments.unwrap_or_default();
        let read = async {
            let Some(name) = arguments
                .get("file")
                .and_then(|name| name.as_str())
                .filter(|name| !name.is_empty())
            else {
                return content::text(skill.instructions());
            };
            let path = skill.files.get(name.trim_start_matches("./"));
            let bytes = std::fs::read(
                path.with_context(|| format!("the skill has no file `{name:.200}`"))?,
            )?;
            Ok(CallToolResult::success(vec![content::file(name, &bytes)]))
        };
        Ok(Call::new(asked).answer(read).await.into())
    }

    async fn list_prompts(&self, _: Page, _: Asked) -> Result<ListPromptsResult> {
        let prompt = |skill: &library::Skill| {
            Prompt::new(&skill.about.name, Some(&skill.about.description), None)
        };
        Ok(ListPromptsResult::with_all_items(self.skills().map(prompt).collect())
            .with_ttl_ms(FIXED_LIST_TTL))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: Asked,
    ) -> Result<GetPromptResponse> {
        let skill =
            self.library.skills.get(&request.name).ok_or_else(|| unknown_skill(&request.name))?;
        Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, skill.instructions())])
            .into())
    }

    async fn list_skills(&self, _: Page, _: Asked) -> Result<ListSkillsResult> {
        Ok(ListSkillsResult::with_all_items(self.manifests.clone()).with_ttl_ms(FIXED_LIST_TTL))
    }

    async fn get_skill(&self, request: GetSkillRequestParams, _: Asked) -> Result<GetSkillResult> {
        let skill = self.manifests.iter().find(|skill| skill.uri == request.uri);
        skill.cloned().map(GetSkillResult::new).ok_or_else(|| unknown_skill(&request.uri))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Asked,
    ) -> Result<ReadResourceResponse> {
        let mut files = self
            .skills()
            .flat_map(|skill| skill.files.iter().map(move |(name, path)| (uri(skill, name), path)));
        let found = files
            .find(|(uri, _)| *uri == request.uri)
            .and_then(|(_, path)| std::fs::read(path).ok());
        let bytes =
            found.ok_or_else(|| ErrorData::resource_not_found(request.uri.clone(), None))?;
        let contents = match String::from_utf8(bytes) {
            Ok(text) if request.uri.ends_with(".md") => {
                ResourceContents::text(text, request.uri).with_mime_type("text/markdown")
            }
            Ok(text) => ResourceContents::text(text, request.uri),
            Err(binary) => {
                ResourceContents::blob(BASE64_STANDARD.encode(binary.as_bytes()), request.uri)
            }
        };
        Ok(ReadResourceResult::new(vec![contents]).into())
    }
}

fn unknown_skill(name: &str) -> ErrorData {
    ErrorData::invalid_params(format!("there is no skill `{name:.200}`"), None)
}
