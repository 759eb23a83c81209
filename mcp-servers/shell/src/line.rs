//! The commands in a line of bash, for rules to be held against.

use crate::misread::is_misread;
use tree_sitter::{Node, Parser};

/// All that a line may be made of, if patterns are to vouch for it.
const PLAIN: [&str; 14] = [
    "command",
    "command_name",
    "comment",
    "concatenation",
    "file_descriptor",
    "list",
    "number",
    "pipeline",
    "program",
    "raw_string",
    "redirected_statement",
    "string",
    "string_content",
    "word",
];
/// Programs that run the command in their arguments, and shells, which run the text in them.
const WRAPPERS: [&str; 17] = [
    "builtin", "command", "coproc", "doas", "env", "exec", "find", "ionice", "nice", "nohup",
    "setsid", "stdbuf", "sudo", "time", "timeout", "watch", "xargs",
];
const SHELLS: [&str; 6] = ["bash", "dash", "eval", "sh", "trap", "zsh"];
/// Any of a wrapper's words may start its command, so one with more cannot be told.
const MAX_WRAPPING: usize = 64;
const MAX_SHELLS: usize = 4;
/// Linux takes at most 128 KiB in one argument.
pub const MAX_LENGTH: usize = 120 << 10;

#[derive(Default)]
pub struct Line {
    /// Each command that it has, at any depth, in every spelling that a `deny` rule could name.
    pub spellings: Vec<String>,
    /// It runs something that cannot be told from its text.
    pub is_obscure: bool,
    /// Its commands as written, if it does nothing else. An `allow` rule must name each.
    pub plain: Option<Vec<String>>,
}

impl Line {
    pub fn parse(text: &str) -> Self {
        let mut line = Self { plain: Some(Vec::new()), ..Self::default() };
        line.read(text, 0);
        line
    }

    fn read(&mut self, text: &str, shells: usize) {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar fits");
        let tree =
            (text.len() <= MAX_LENGTH && shells <= MAX_SHELLS).then(|| parser.parse(text, None));
        let Some(tree) = tree.flatten().filter(|tree| !tree.root_node().has_error()) else {
            (self.is_obscure, self.plain) = (true, None);
            return;
        };
        let mut waiting = vec![tree.root_node()];
        while let Some(node) = waiting.pop() {
            let own = &text[node.byte_range()];
            let is_harmless =
                || ["2>&1", ">&2", ">/dev/null", "2>/dev/null"].contains(&&*own.replace(' ', ""));
            if !(PLAIN.contains(&node.kind()) || (node.kind() == "file_redirect" && is_harmless()))
            {
                self.plain = None;
            }
            if is_misread(node, text) {
                (self.is_obscure, self.plain) = (true, None);
            }
            if node.kind() == "command" {
                self.plain
                    .iter_mut()
                    .filter(|_| shells == 0)
                    .for_each(|plain| plain.push(own.into()));
                self.command(node, text, shells);
            }
            waiting.extend(Vec::from_iter(node.named_children(&mut node.walk())).into_iter().rev());
        }
    }

    fn command(&mut self, node: Node, text: &str, shells: usize) {
        let mut cursor = node.walk();
        let parts = node
            .child_by_field_name("name")
            .into_iter()
            .chain(node.children_by_field_name("argument", &mut cursor));
        // A nested command is left out here, as it is read in its own turn.
        let written = parts
            .map(|part| &text[part.byte_range()])
            .map(|word| if word.contains("$(") { "$(…)" } else { word });
        let words: Vec<_> = written
            .map(|word| shlex::split(word).map_or(word.into(), |parts| parts.concat()))
            .collect();
        let program = |at: usize| words[at].rsplit('/').next().unwrap_or_default();
        let is_wrapped = !words.is_empty() && WRAPPERS.contains(&program(0));
        self.is_obscure |= is_wrapped && words.len() > MAX_WRAPPING;
        for at in 0..words.len().min(if is_wrapped { MAX_WRAPPING } else { 1 }) {
            self.is_obscure |= expands(&words[at]) && may_start_a_command(&words[..at]);
            let rest = words[at + 1..].join(" ");
            self.spellings.extend(
                [&words[at], program(at)].map(|name| format!("{name} {rest}").trim_end().into()),
            );
            if SHELLS.contains(&program(at)) {
                let mut operands = words[at + 1..].iter().filter(|word| !word.starts_with('-'));
                match operands.next() {
                    _ if program(at) == "eval" => self.read(&rest, shells + 1),
                    Some(code) => self.read(code, shells + 1),
                    // It reads its commands from stdin.
                    None => self.is_obscure = true,
                }
                break;
            }
        }
    }
}

/// Whether the word after these may be a program.
fn may_start_a_command(before: &[String]) -> bool {
    let may_take_a_value = |word: &str| {
        word.starts_with('-') && word.chars().all(|letter| letter.is_alphabetic() || letter == '-')
    };
    before.last().is_some_and(|last| ["-exec", "-execdir", "-ok", "-okdir"].contains(&&**last))
        || before.windows(2).all(|pair| may_take_a_value(&pair[0]) || precedes_a_command(&pair[1]))
}

/// An option, a variable, a time or another wrapper.
fn precedes_a_command(word: &str) -> bool {
    word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
        || word.contains('=')
        || WRAPPERS.contains(&word)
}

fn expands(word: &str) -> bool {
    let has_list =
        word.split_once('{').is_some_and(|(_, rest)| rest.contains(',') || rest.contains(".."));
    has_list || word.contains(['$', '`', '*', '?', '['])
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    const AROUND: [&str; 12] = [
        "ls; _",
        "ls && _",
        "ls | _",
        "(_)",
        "echo $(_)",
        "echo \"$(_)\"",
        "if true; then _; fi",
        "A=1 _",
        "sudo -u a _",
        "ls\n_",
        "_ > out",
        "cat <(_)",
    ];

    #[test]
    fn a_command_that_the_grammar_misses_is_never_passed_over() {
        for text in [
            "r\\\nm a",
            "coproc rm a",
            "a=$ rm a",
            &format!("env {}rm a", "A=1 ".repeat(20)),
            &format!("env {}rm a", "A=1 ".repeat(99)),
            "trap 'rm a' EXIT",
            "{rm,a}",
            "{}",
            "[ a | rm ]",
            "[\nrm ]",
            "a=\\\n rm a",
            "rm a\\\n 2>&1",
            "! ! rm a",
            "r[m] a",
            "timeout 5 $x",
            "sudo -u a $x",
            "find . -exec $x {} +",
            "time coproc $x",
            "echo ${x:-`rm a`}",
            "echo \"${x:-'$(rm a)'}\"",
            "echo `echo \\`rm a\\``",
            "cat <<END\n`rm a`\nEND",
            "echo 2>&1'`rm a`'",
            "echo >&'$(rm a)'",
            "echo { }#`rm a`",
            "echo ]\u{b}[#; rm a",
            "echo a\r#; rm a",
            "echo \\ #; rm a",
        ] {
            let line = Line::parse(text);
            let is_seen = line.spellings.iter().any(|one| one == "rm a");
            assert!(is_seen || line.is_obscure, "{text:?}");
        }
    }

    #[test]
    fn a_pattern_cannot_vouch_for_a_line_that_is_misread() {
        for text in ["echo ]\u{b}[#; rm a", "echo a\r#; rm a", "echo \\ #; rm a", "ls\\\nof"] {
            assert_eq!(Line::parse(text).plain, None, "{text:?}");
        }
    }

    #[test]
    fn everyday_lines_are_clear() {
        for text in [
            "git commit -m \"$(cat <<'END'\nMend `a`\nEND\n)\"",
            "python - <<END 2>&1\nprint('$USER')\nEND",
            "cat <<-\"END\" | sort\n\ta\n\tEND",
            "cargo build \\\n  --release &&\\\nls a\\ b # `c`",
            "[ -f a ] && ! echo \"${a:-b c} $((1 + 2)) \\`d\\`\" `date`",
            "find . -name '*.rs' | xargs -I{} awk '{print $(1)}' {}",
        ] {
            assert!(!Line::parse(text).is_obscure, "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7411), failure_persistence: None, ..Config::default() })]
        #[test]
        fn a_command_is_seen_whatever_it_is_wrapped_in(
            command in prop::sample::select(&["rm -r a", "/bin/rm  -r 'a'", "\\rm \"-r\" a", "sh -c 'rm -r a'", "rm >b -r a"][..]),
            layers in prop::collection::vec(prop::sample::select(&AROUND[..]), 0..3),
        ) {
            let text = layers.iter().fold(command.to_owned(), |inner, outer| outer.replace('_', &inner));
            let line = Line::parse(&text);
            let is_valid = std::process::Command::new("bash").args(["-nc", &text]).output().unwrap().status.success();
            // `$((` begins arithmetic, and not a subshell.
            prop_assume!(is_valid && !text.contains("((") && !text.contains("a A=1") && !text.contains("a if"));
            prop_assert!(line.is_obscure || line.spellings.iter().any(|one| one == "rm -r a"), "{}", text);
        }
    }
}
