//! Where the grammar reads a line otherwise than bash does, so that its tree cannot be trusted.

use tree_sitter::Node;

/// What is in these starts no command, or one that the tree has.
const INERT: [&str; 8] = ["ansi_c_string", "raw_string", "`", "$`", "$(", "$((", "<(", ">("];
/// One that the grammar takes for a program hides the command after it.
const KEYWORDS: &str = "! { [[ case coproc do elif else for function if select then until while";

pub fn is_misread(node: Node, text: &str) -> bool {
    let (own, kind) = (&text[node.byte_range()], node.kind());
    let children = Vec::from_iter(node.children(&mut node.walk()));
    let gaps = gaps(node, &children, text);
    let starts_a_word = || {
        let before = text[..node.start_byte()].chars().next_back();
        before.is_none_or(|letter| " \t\n;&|(".contains(letter))
    };
    match kind {
        _ if INERT.contains(&kind) => false,
        "command_name" if KEYWORDS.split(' ').any(|keyword| keyword == own) => true,
        "comment" => !starts_a_word(),
        "file_descriptor" => !(starts_a_word() && is_number(own)),
        "heredoc_body" | "heredoc_content" if is_quoted(node, text) => false,
        "heredoc_body" | "string" => gaps.into_iter().any(substitutes),
        "word" if has_break(own) && !is_in_expansion(node) => true,
        _ if children.is_empty() && kind != "program" => substitutes(own),
        _ if !gaps.iter().all(|gap| parts_words(gap, kind)) => true,
        // It joins a line that starts with `\` to the one before, and parts some words.
        "command" => {
            gaps.iter().any(|gap| unbroken(gap).contains('\n'))
                || children.windows(2).any(is_one_word)
        }
        // To bash `[` is a plain command, which these end.
        "test_command" if !own.starts_with("[[") && own.contains(['\n', ';', '&', '|']) => true,
        "negated_command" | "test_command" | "compound_statement" => {
            own.starts_with(['!', '[', '{']) && gaps[1].is_empty()
        }
        "simple_expansion" | "translated_string" => {
            own.contains(char::is_whitespace)
                && node.parent().is_some_and(|it| !["string", "heredoc_body"].contains(&it.kind()))
                && !own.starts_with("$\"")
        }
        "variable_assignment" => {
            !own.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        }
        "file_redirect" => has_more_than_a_target(&children, text),
        "heredoc_redirect" => ends_elsewhere(&children, text),
        // Bash finds the end first, and takes escapes out before it reads what is inside.
        "command_substitution" if own.ends_with('`') => {
            own.contains('\\') || own.matches('`').count() > 2
        }
        // Single quotes may be plain text in these.
        "expansion" | "arithmetic_expansion" => own.contains('\'') && substitutes(own),
        _ => false,
    }
}

/// The text around a node's children. The root has all that the grammar skipped at either end.
fn gaps<'a>(node: Node, children: &[Node], text: &'a str) -> Vec<&'a str> {
    let whole = if node.kind() == "program" { 0..text.len() } else { node.byte_range() };
    let starts = [whole.start].into_iter().chain(children.iter().map(Node::end_byte));
    let ends = children.iter().map(Node::start_byte).chain([whole.end]);
    starts.zip(ends).map(|(start, end)| text.get(start..end).unwrap_or_default()).collect()
}

fn unbroken(text: &str) -> String {
    text.replace("\\\n", "")
}

/// The grammar also skips `\r`, an escaped space, and a `\` that ends a line right after a word.
fn parts_words(gap: &str, kind: &str) -> bool {
    match unbroken(gap).trim_matches([' ', '\t', '\n']) {
        "" => !gap.starts_with('\\') || ["list", "pipeline"].contains(&kind),
        // It loses the dash of `python - <<END`, which is no command.
        lost => lost == "-" && kind == "redirected_statement",
    }
}

fn has_break(word: &str) -> bool {
    let word = unbroken(&word.replace("\\\\", "_")).replace("\\ ", "_");
    word.contains(|letter: char| letter == ' ' || letter.is_ascii_control())
}

fn is_in_expansion(word: Node) -> bool {
    let whole = word.parent().map(|parent| match parent.kind() {
        "concatenation" => parent.parent().unwrap_or(parent),
        _ => parent,
    });
    whole.is_some_and(|whole| whole.kind() == "expansion")
}

fn is_one_word(pair: &[Node]) -> bool {
    pair[0].end_byte() == pair[1].start_byte() && !pair[1].kind().ends_with("redirect")
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn substitutes(text: &str) -> bool {
    let text = unbroken(&text.replace("\\\\", "_")).replace("\\`", "_").replace("\\$", "_");
    text.contains('`') || text.contains("$(")
}

/// The grammar takes arguments that follow for targets, and bash expands the one after `>&` twice.
fn has_more_than_a_target(parts: &[Node], text: &str) -> bool {
    let mut targets = parts.iter().filter(|it| it.is_named() && it.kind() != "file_descriptor");
    let is_copy = parts.iter().any(|part| part.kind() == ">&");
    targets.next().is_some_and(|first| is_copy && text[first.byte_range()].contains(['$', '`']))
        || targets.next().is_some()
}

fn is_quoted(part: Node, text: &str) -> bool {
    let body = part.parent().filter(|_| part.kind() == "heredoc_content").unwrap_or(part);
    let mut earlier = std::iter::successors(body.prev_sibling(), Node::prev_sibling);
    let start = earlier.find(|part| part.kind() == "heredoc_start");
    start.is_some_and(|start| text[start.byte_range()].contains(['\'', '"']))
}

/// A here-document must end at the first line that is just its delimiter.
fn ends_elsewhere(parts: &[Node], text: &str) -> bool {
    let part = |kind: &str| parts.iter().find(|part| part.kind() == kind);
    let Some((start, end)) = part("heredoc_start").zip(part("heredoc_end")) else { return true };
    let delimiter = text[start.byte_range()].trim_matches(['\'', '"']);
    let is_name = delimiter.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    let tabs: &[char] = if part("<<-").is_some() { &['\t'] } else { &[] };
    let mut lines = text[start.end_byte()..].split('\n').skip(1);
    let length = lines.position(|line| line.trim_start_matches(tabs) == delimiter);
    let last_row = length.map(|length| start.end_position().row + 1 + length);
    // The grammar takes arguments after the delimiter for no command's.
    !is_name || part("word").is_some() || last_row != Some(end.start_position().row)
}
