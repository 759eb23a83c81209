//! Files that tests plant, and a hub that serves the built-ins to its editor.

use super::{Client, Hub, json};
use std::fs;
use std::path::PathBuf;

impl Hub {
    /// Writes a file under the test's root, with its folders.
    pub fn write(&self, name: impl Into<PathBuf>, content: impl AsRef<[u8]>) -> String {
        let path = self.root.join(name.into());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    pub fn script(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        self.write(self.home.join("tools").join(name), content)
    }

    pub fn content(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.root.join(name).symlink_metadata().is_ok()
    }

    pub fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.root.join(name)).unwrap();
    }

    pub fn with_built_ins(self) -> Self {
        self.settings(json!({"profiles": {"default": {"builtins": true}}}));
        self
    }

    /// What `khabot tools` warns of.
    pub fn warnings(&self) -> String {
        String::from_utf8(self.run(&["tools"]).stderr).unwrap()
    }
}

impl Client {
    #[track_caller]
    pub fn definition(&mut self, name: &str) -> super::Value {
        let tools = self.result("tools/list", json!({}))["tools"].take();
        let found = tools.as_array().unwrap().iter().find(|tool| tool["name"] == name);
        found.unwrap_or_else(|| panic!("{name} is not in {tools}")).clone()
    }

    /// The structured content of a call that must succeed.
    #[track_caller]
    pub fn data(&mut self, tool: &str, arguments: super::Value) -> super::Value {
        let mut result = self.call(tool, arguments);
        assert!(result["structuredContent"].is_object(), "{result}");
        result["structuredContent"].take()
    }
}

/// Text that a shell or a parser of options would act on.
pub const TRICKY: &str = "--x $(touch pwned) `id` 'a' \"b\" \\ ; é\n-second line";
/// The start of a PNG file.
pub const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
