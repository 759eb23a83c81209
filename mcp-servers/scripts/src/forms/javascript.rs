//! A JavaScript module's exported functions, described by their JSDoc.

use super::comment::Comment;
use super::jsdoc::{self, Unknown};
use crate::problem::{Problem, Result};
use crate::script::{Invocation, Parameter, Tool, object_of};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};
use tree_sitter::{Node, Parser};

const FUNCTIONS: [&str; 6] = [
    "function_declaration",
    "function_expression",
    "generator_function",
    "generator_function_declaration",
    "arrow_function",
    "method_definition",
];

/// Empty if the file is no such module.
pub fn tools(script: &str, text: &str, header: &Comment) -> Result<Vec<Tool>> {
    if !text.contains("export") {
        return Ok(Vec::new());
    }
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_javascript::LANGUAGE.into()).expect("the grammar fits");
    let tree = parser.parse(text, None).expect("it has a language, and no time limit");
    if let Some(line) = first_error(tree.root_node()) {
        return Err(
            Problem::new("this is not valid JavaScript", "`node --check` says more").on_line(line)
        );
    }
    let mut module = Module { script, text, declared: HashMap::new(), exported: Vec::new() };
    children(tree.root_node()).for_each(|statement| _ = module.read(statement));
    let mut functions = BTreeMap::new();
    for (name, mut found) in module.exported.iter().copied() {
        if let Some(declared) = module.declared.get(module.text(found.value)) {
            found = Found { comment: declared.comment.or(found.comment), ..*declared };
        }
        if FUNCTIONS.contains(&found.value.kind()) && !name.starts_with('_') {
            functions.insert(name, found);
        }
    }
    // A script may export what it tests, and still be run whole.
    let is_run_whole =
        header.has("param") && (text.contains("env.ARG_") || text.contains("process.stdin"));
    let documented =
        functions.iter().filter_map(|(name, found)| Some((*name, found.value, found.comment?)));
    let mut documented: Vec<_> = documented.filter(|_| !is_run_whole).collect();
    documented.sort_by_key(|(_, function, _)| function.start_byte());
    match functions.first_key_value() {
        Some((name, found)) if documented.is_empty() && !header.has("param") => {
            let fix = "put a `/** … */` comment above it, with a `@param {type} name` line for each parameter";
            Err(Problem::new(format!("`{name}` has no JSDoc"), fix).on_line(line_of(found.value)))
        }
        _ => documented
            .into_iter()
            .map(|(name, function, comment)| module.tool(name, function, comment))
            .collect(),
    }
}

#[derive(Clone, Copy)]
struct Found<'a> {
    value: Node<'a>,
    comment: Option<Node<'a>>,
}

struct Module<'a> {
    /// What an export with no name is called.
    script: &'a str,
    text: &'a str,
    declared: HashMap<&'a str, Found<'a>>,
    exported: Vec<(&'a str, Found<'a>)>,
}

impl<'a> Module<'a> {
    fn text(&self, node: Node) -> &'a str {
        &self.text[node.byte_range()]
    }

    fn field(&self, node: Node, name: &str) -> Option<&'a str> {
        Some(self.text(node.child_by_field_name(name)?))
    }

    fn found(&self, value: Node<'a>, statement: Node<'a>) -> Found<'a> {
        let mut earlier =
            std::iter::successors(statement.prev_named_sibling(), Node::prev_named_sibling);
        let above = earlier.find(|above| !self.text(*above).starts_with("//"));
        Found { value, comment: above.filter(|above| self.text(*above).starts_with("/**")) }
    }

    fn read(&mut self, statement: Node<'a>) -> Option<()> {
        if statement.kind() == "expression_statement" {
            return self.read_assignment(statement);
        }
        if let Some(value) = statement
            .child_by_field_name("value")
            .filter(|_| statement.kind() == "export_statement")
        {
            self.export_whole(value, statement);
        }
        let declaration = statement.child_by_field_name("declaration").unwrap_or(statement);
        for node in children(declaration)
            .filter(|node| node.kind() == "variable_declarator")
            .chain([declaration])
        {
            let Some(name) = self.field(node, "name") else { continue };
            let found = self.found(node.child_by_field_name("value").unwrap_or(node), statement);
            self.declared.insert(name, found);
            self.exported.extend((declaration != statement).then_some((name, found)));
        }
        let list = children(statement).find(|node| node.kind() == "export_clause")?;
        for item in children(list).filter(|item| item.kind() == "export_specifier") {
            let name = self.field(item, "alias").or(self.field(item, "name"))?;
            self.exported.push((name, self.found(item.child_by_field_name("name")?, item)));
        }
        Some(())
    }

    /// CommonJS: `exports.name = …`, or `module.exports = { … }`.
    fn read_assignment(&mut self, statement: Node<'a>) -> Option<()> {
        let assignment = statement.named_child(0)?;
        let (target, value) =
            (self.field(assignment, "left")?, assignment.child_by_field_name("right")?);
        match target.trim_start_matches("module.").strip_prefix("exports")? {
            "" if value.kind() == "object" => {
                for member in children(value) {
                    let name = self.field(member, "key").or(self.field(member, "name"));
                    let found =
                        self.found(member.child_by_field_name("value").unwrap_or(member), member);
                    self.exported
                        .push((name.unwrap_or(self.text(member)).trim_matches(['"', '\'']), found));
                }
            }
            "" => self.export_whole(value, statement),
            member => self.exported.push((member.strip_prefix('.')?, self.found(value, statement))),
        }
        Some(())
    }

    /// The default export, or all of `module.exports`.
    fn export_whole(&mut self, value: Node<'a>, statement: Node<'a>) {
        let name =
            self.field(value, "name").or((value.kind() == "identifier").then(|| self.text(value)));
        self.exported.push((name.unwrap_or(self.script), self.found(value, statement)));
    }

    fn tool(&self, name: &str, function: Node, comment: Node) -> Result<Tool> {
        let comment = Comment::of_block(self.text(comment), line_of(comment));
        let documented = jsdoc::parameters(&comment, Unknown::AcceptAnything)?;
        let list = function.child_by_field_name("parameters").map(children).into_iter().flatten();
        let nodes = list
            .chain(function.child_by_field_name("parameter"))
            .filter(|node| node.kind() != "comment");
        let (mut parameters, mut arrangement) = (Vec::new(), Vec::new());
        for (index, node) in nodes.enumerate() {
            let pattern = node.child_by_field_name("left").unwrap_or(node);
            if pattern.kind() == "object_pattern" {
                // Its members are documented one by one, or under a name for the whole.
                let members = documented.get(index).map(members).unwrap_or_default();
                let keys = children(pattern)
                    .filter(|key| !["comment", "rest_pattern"].contains(&key.kind()));
                let keys: Vec<_> = keys
                    .map(|key| self.parameter(key, members.iter().chain(&documented)))
                    .collect();
                arrangement.push(Value::from_iter(keys.iter().map(|key| key.name.clone())));
                parameters.extend(keys);
            } else if pattern.kind() == "array_pattern" {
                let unnamed =
                    || Parameter::new(format!("list{}", index + 1), json!({"type": "array"}), true);
                let parameter = documented.get(index).cloned().unwrap_or_else(unnamed);
                arrangement.push(parameter.name.clone().into());
                parameters.push(parameter);
            } else {
                arrangement.push(self.text(pattern).into());
                parameters.push(self.parameter(node, documented.iter()));
            }
        }
        Ok(Tool {
            name: name.into(),
            schema: object_of(parameters),
            is_read_only: comment.is_read_only(),
            fills_defaults: true,
            description: comment.description,
            invocation: Invocation::Function(arrangement.into()),
        })
    }

    fn parameter<'p>(
        &self,
        node: Node,
        mut documented: impl Iterator<Item = &'p Parameter>,
    ) -> Parameter {
        let written =
            self.field(node, "left").or(self.field(node, "key")).unwrap_or(self.text(node));
        let default = self.field(node.child_by_field_name("value").unwrap_or(node), "right");
        let name = written.trim_start_matches("...");
        let found = documented.find(|parameter| parameter.name == name).cloned();
        let mut parameter = found.unwrap_or_else(|| Parameter::new(name, json!({}), false));
        parameter.is_required &= default.is_none() && name == written;
        parameter.with_default(default.and_then(jsdoc::literal))
    }
}

fn members(parameter: &Parameter) -> Vec<Parameter> {
    let required = parameter.schema["required"].as_array();
    let is_required =
        |name: &String| required.is_some_and(|names| names.iter().any(|other| other == name));
    let properties = parameter.schema["properties"].as_object().into_iter().flatten();
    properties
        .map(|(name, schema)| Parameter::new(name, schema.clone(), is_required(name)))
        .collect()
}

fn children<'a>(node: Node<'a>) -> impl Iterator<Item = Node<'a>> {
    Vec::from_iter(node.named_children(&mut node.walk())).into_iter()
}

fn line_of(node: Node) -> usize {
    node.start_position().row + 1
}

fn first_error(root: Node) -> Option<usize> {
    let inward = |node: &Node<'_>| node.has_error() && !node.is_error();
    let mut node = Some(root).filter(Node::has_error)?;
    while inward(&node)
        && let Some(child) = children(node).find(Node::has_error)
    {
        node = child;
    }
    Some(line_of(node))
}
