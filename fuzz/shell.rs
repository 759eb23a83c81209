//! The commands that rules see in a line, held against those that bash tries to run.

use crate::HOME;
use khabot_shell::Line;
use std::process::{Command, Stdio};

/// Each byte of the input picks one. They can spell no path, and no loop without an end.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    " ", " ", " ", "\n", "\t", "\r", "\u{b}", "\u{a0}", "a", "b", "rm", "rm a", " -r", "é",
    ";", "&", "&&", "|", "||", "|&", "!", "#", "=", ":", "-", "+", "%", "@", ",", "*", "?",
    "'", "\"", "\\", "\\\n", "`", "`rm`", "$", "$'", "$a", "${a", "$(", "$(rm)", "$((", "))",
    "(", ")", "{", "}", "{ ", "; }", "[", "]", "[[ ", " ]]", "<(", "a=",
    ">", "<", "2>&1", ">&2", "<<", "<<a\n", "<<'a'\n", "<<-a\n", "\na\n", "<<<",
    "if ", "; then ", "; fi", "for a in b; do ", "; done", "case a in a) ", ";; esac",
    "time ", "coproc ", "function ", "eval ", "sh -c ", "sudo ", "trap ", " EXIT",
];

/// No program can be found and hardly a builtin is left, so each command ends in the handler.
const HARNESS: &str = r#"
exec 9>&1 >&2
command_not_found_handle() { IFS=' '; printf '%s\0' "$1" "$*" >&9; }
sh() { [[ $1 == -c && $2 != -* ]] && eval -- "$2"; }
sudo() { "$@"; }
PATH=$PWD/nothing FUNCNEST=4
for builtin in $(compgen -b); do
  case $builtin in enable | eval | printf | trap) ;; *) enable -n "$builtin" ;; esac
done
enable -n enable
eval -- "$LINE"
"#;

pub fn line(input: &[u8]) -> Option<()> {
    let pieces = input.iter().take(24).map(|byte| PIECES[usize::from(*byte) % PIECES.len()]);
    let text = String::from_iter(pieces);
    let line = Line::parse(&text);
    (!line.is_obscure || line.plain.is_some()).then_some(())?;
    let folder = tempfile::tempdir_in(HOME.path()).unwrap();
    let mut bash = Command::new("bash");
    bash.args(["--norc", "-c", HARNESS]).env_clear().env("LINE", &text).current_dir(&folder);
    let output = bash.stdin(Stdio::null()).stderr(Stdio::null()).output().unwrap();
    let output = String::from_utf8_lossy(&output.stdout);
    let fields = Vec::from_iter(output.split_terminator('\0'));
    let ran = fields.as_chunks::<2>().0;
    let context = format!("{text:?} ran {ran:?}, seen as {:?} {:?}", line.spellings, line.plain);
    let expands =
        text.contains(['$', '`', '*', '?', '[', '{']) || text.contains("<(") || text.contains("<<");
    // `[` only tests, and the grammar takes it for syntax.
    for [program, command] in ran.iter().filter(|[program, _]| !line.is_obscure && program != &"[")
    {
        let is_seen = |spelling: &String| match expands {
            true => spelling.starts_with(program.trim_end()),
            false => spelling == command.trim_end(),
        };
        assert!(line.spellings.iter().any(is_seen), "a command is hidden: {context}");
    }
    let runs_its_arguments = ["eval", "sh", "trap"].iter().any(|name| text.contains(name));
    let plain = line.plain.filter(|_| !runs_its_arguments)?;
    assert!(ran.len() <= plain.len(), "it runs more than it says: {context}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "it writes a file: {context}");
    Some(())
}
