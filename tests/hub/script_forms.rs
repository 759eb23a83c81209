//! Each form of script becomes a typed tool, and arguments reach it as data.

use crate::support::*;

const HEADER: &str = r#"#!/usr/bin/env bash
# Greets someone.
#
# @param {string} name Who to greet,
#   in full
# @param {integer} [times=2] How often
# @param {'a'|'b'} [style]
# @param {string[]} [dry-run]
# @readonly
printf '%s|%s|%s|' "$ARG_NAME" "$ARG_TIMES" "${ARG_DRY_RUN-unset}"
cat
"#;

#[test]
fn a_header_gives_the_schema_and_arguments_come_as_variables_and_on_stdin() {
    let hub = Hub::new();
    hub.script("greet.sh", HEADER);
    let mut editor = hub.editor();
    let expected = json!({
        "name": "greet",
        "description": "Greets someone.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "name": {"type": "string", "description": "Who to greet, in full"},
                "times": {"type": "integer", "description": "How often", "default": 2},
                "style": {"type": "string", "enum": ["a", "b"]},
                "dry-run": {"type": "array", "items": {"type": "string"}},
            },
            "required": ["name"],
            "additionalProperties": false,
        },
        "annotations": {"readOnlyHint": true},
    });
    assert_eq!(editor.definition("greet"), expected);
    let said = editor.says("greet", json!({"name": TRICKY, "style": null}));
    assert_eq!(said, format!("{TRICKY}|2|unset|{}", json!({"name": TRICKY, "times": 2})));
    assert!(!hub.has("project/pwned"));
    let wrong = editor.fails("greet", json!({"times": "x", "nmae": 1}));
    assert_has(wrong, &["`times`", "\"name\" is a required", "nmae"]);
    assert_has(editor.fails("greet", json!({"name": "x".repeat(200_000)})), &["ARG_NAME"]);
}

const ARGPARSE: &str = r#"
"""Keeps things."""
import argparse, json
from pathlib import Path

LEVELS = {"low": 1, "high": 2}

def common(parser, short):
    parser.add_argument(short, "--verbose", action="count", default=0)

def build():
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--level", choices=sorted(LEVELS), default="low", help="(%(default)s)")
    parser = argparse.ArgumentParser(description=__doc__)
    common(parser, "-v")
    commands = parser.add_subparsers(dest="command")
    add = commands.add_parser("add", help="Add a thing.", parents=[shared])
    add.add_argument("title")
    add.add_argument("files", nargs="*", type=Path)
    add.add_argument("-n", dest="count", type=int, required=True)
    add.add_argument("--tag", action="append")
    add.add_argument("--size", nargs=2, type=float)
    group = add.add_mutually_exclusive_group()
    group.add_argument("--no-cache", dest="cache", action="store_false")
    add.add_argument("--color", action=argparse.BooleanOptionalAction)
    for name in ("show", "drop"):
        one = commands.add_parser(name, help=f"{name} things")
        one.add_argument("first", nargs="?")
        one.add_argument("second", nargs="?")
    return parser

if __name__ == "__main__":
    open("ran", "w")
    print(json.dumps(vars(build().parse_args()), default=str))
"#;

#[test]
fn an_argparse_script_is_read_without_running_and_called_by_argv() {
    let hub = Hub::new();
    hub.script("things.py", ARGPARSE);
    let mut editor = hub.editor();
    assert_eq!(editor.tools(), ["things__add", "things__show", "things__drop"]);
    assert!(!hub.has("project/ran") && !hub.home.join("scratch/ran").exists());
    let add = editor.definition("things__add");
    assert_eq!(add["description"], "Add a thing.");
    assert_eq!(add["inputSchema"]["required"], json!(["title", "count"]));
    assert_eq!(
        add["inputSchema"]["properties"]["level"],
        json!({"type": "string", "enum": ["low", "high"], "description": "(low)", "default": "low"})
    );
    let given = json!({
        "verbose": 2, "level": "high", "title": TRICKY, "files": ["-rf", "b c"], "count": -3,
        "tag": ["--help", ""], "size": [-1.5, 2], "color": false,
    });
    let parsed = editor.data("things__add", with(given.clone(), json!({"no_cache": true})));
    assert_eq!(parsed, with(given, json!({"command": "add", "cache": false, "size": [-1.5, 2.0]})));
    assert_eq!(editor.data("things__drop", json!({}))["command"], "drop");
    assert_has(editor.fails("things__show", json!({"second": "x"})), &["first"]);
    assert_has(editor.fails("things__show", json!({"first": "a", "second": "--"})), &["option"]);
}

const FUNCTIONS: &str = r#"
from __future__ import annotations
import asyncio, enum, os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Optional

print("loading")
calls = 0

class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"

@dataclass
class Point:
    x: float
    colour: Colour = Colour.RED
    near: list[Point] = field(default_factory=list)

def describe(points: list[Point], mode: Literal["a", "b"] = "a", limit: Optional[int] = None,
             weights: dict[str, float] | None = None) -> dict:
    """Describes points.

    Args:
        points: The points,
            in order.
        limit (int): At most this many.

    @readonly
    """
    print('{"jsonrpc": "2.0", "id": 1, "result": {}}')
    os.write(1, b"raw")
    return {"first": points[0], "name": points[0].colour.name, "mode": mode, "limit": limit}

async def count(step: int, /) -> int:
    """Counts.

    :param step: By how much.
    """
    global calls
    await asyncio.sleep(0)
    calls += step
    return calls

def fail(path: Path) -> None:
    raise ValueError(path.name)

def talk(text: str) -> None:
    print(text)

def untyped(x): ...
def _private(x: int) -> int: ...
"#;

#[test]
fn typed_python_functions_are_tools_in_a_warm_worker() {
    let hub = Hub::new();
    hub.script("geo.py", FUNCTIONS);
    // Neither a fellow tool nor the workspace can stand in for a module.
    hub.script("json.py", "def shadow() -> None: ...\nraise SystemExit");
    hub.write("project/json.py", "raise SystemExit");
    let mut editor = hub.editor();
    assert_eq!(
        editor.tools(),
        ["geo__describe", "geo__count", "geo__fail", "geo__talk", "json__shadow"]
    );
    let describe = editor.definition("geo__describe");
    let properties = &describe["inputSchema"]["properties"];
    assert_eq!(describe["description"], "Describes points.");
    assert_eq!(describe["annotations"]["readOnlyHint"], true);
    assert_eq!(
        properties["limit"],
        json!({"type": "integer", "description": "At most this many."})
    );
    assert_eq!(properties["points"]["description"], "The points, in order.");
    assert_eq!(properties["points"]["items"]["required"], json!(["x"]));
    assert_eq!(properties["weights"]["additionalProperties"], json!({"type": "number"}));

    let point = json!({"x": 1, "colour": "blue", "near": [{"x": 2}]});
    let result = editor.data("geo__describe", json!({"points": [point], "limit": null}));
    let first = json!({"x": 1, "colour": "blue", "near": [{"x": 2, "colour": "red", "near": []}]});
    assert_eq!(result, json!({"first": first, "name": "BLUE", "mode": "a", "limit": null}));
    assert_has(
        editor.fails("geo__describe", json!({"points": [{"x": 1, "colour": "x"}]})),
        &["points/0/colour"],
    );
    assert_eq!(editor.says("geo__count", json!({"step": 2})), "2");
    assert_has(editor.fails("geo__fail", json!({"path": "a/b"})), &["geo.py", "ValueError: b"]);
    assert_eq!(editor.data("geo__count", json!({"step": 3})), json!({"result": 5}));
    assert_eq!(editor.says("geo__talk", json!({"text": TRICKY})), TRICKY);
    assert_has(editor.fails("geo__count", json!({"step": 1e30})), &["lose digits"]);
}

#[test]
fn exported_javascript_functions_are_tools() {
    let hub = Hub::new();
    hub.script(
        "modern.mjs",
        r#"
/**
 * Joins words.
 * @param {string[]} words The words
 * @param {object} [options]
 * @param {'-'|'+'} [options.glue] Between them
 */
export async function join(words, { glue = "-" } = {}) {
  console.log("noise");
  return words.join(glue);
}
/** Adds. @param {...number} terms */
const sum = (...terms) => ({ total: terms.reduce((a, b) => a + b) });
export { sum as add };
export const undocumented = () => 1;
"#,
    );
    let common = "/** Fails.\n * @param {string} why */\nfunction fail(why) { throw new Error(why); }\nmodule.exports = { fail };";
    hub.script("common.js", common);
    let mut editor = hub.editor();
    assert_eq!(editor.tools(), ["common__fail", "modern__join", "modern__add"]);
    let glue = json!({"type": "string", "enum": ["-", "+"], "description": "Between them", "default": "-"});
    assert_eq!(editor.definition("modern__join")["inputSchema"]["properties"]["glue"], glue);
    assert_eq!(
        editor.says("modern__join", json!({"words": ["a", TRICKY], "glue": "+"})),
        format!("a+{TRICKY}")
    );
    assert_eq!(editor.data("modern__add", json!({"terms": [1, 2]})), json!({"total": 3}));
    assert_has(editor.fails("common__fail", json!({"why": "no"})), &["Error: no", "common.js:3"]);
}

fn manifest(command: Value) -> String {
    let properties =
        json!({"a": {"type": "string"}, "all": {"type": "boolean"}, "n": {"default": 1}});
    json!({"description": "Runs.", "inputSchema": {"properties": properties}, "command": command})
        .to_string()
}

#[test]
fn a_manifest_runs_its_main_file_or_fills_whole_arguments() {
    let hub = Hub::new();
    hub.script("main/tool.json", manifest(Value::Null));
    hub.script("main/run.sh", "cat");
    hub.script(
        "own/tool.json",
        manifest(json!(["bash", "show.sh", "{a}", "{all:-A}", "--n={n}", "{}"])),
    );
    hub.script("own/show.sh", r#"printf '[%s]' "$@""#);
    hub.script("bare/tool.json", manifest(json!(["ls", "{a}"])));
    hub.script("ended/tool.json", manifest(json!("ls -- {a}")));
    hub.script("input/tool.json", manifest(json!(["readlink", "/proc/self/fd/0", "{all:-n}"])));
    hub.write("project/-l", "");
    let mut editor = hub.editor();
    assert_eq!(editor.says("input", json!({"a": "", "all": true})), "/dev/null");
    assert_eq!(editor.data("main", json!({"a": TRICKY})), json!({"a": TRICKY, "n": 1}));
    assert_eq!(
        editor.says("own", json!({"a": TRICKY, "all": true})),
        format!("[{TRICKY}][-A][--n=1][{{}}]")
    );
    assert_eq!(editor.says("own", json!({"all": false, "n": [2, 3]})), "[--n=2][--n=3][{}]");
    assert_has(editor.fails("bare", json!({"a": "-l"})), &["take it for an option"]);
    assert_eq!(editor.says("ended", json!({"a": "-l"})), "-l");
}

#[test]
fn an_argument_never_takes_the_place_or_the_meaning_of_another() {
    let hub = Hub::new();
    hub.script("data/tool.json", manifest(json!(["sort", "words.txt", "{a}"])));
    hub.script("data/words.txt", "");
    hub.script("parser/tool.json", manifest(json!(["python3", "own.py", "{a}"])));
    hub.script("parser/own.py", "import argparse");
    hub.script("places/tool.json", manifest(json!(["printf", "%s", "{a}", "{n}"])));
    let mut editor = hub.editor();
    for tool in ["data", "parser"] {
        assert_has(editor.fails(tool, json!({"a": "--version"})), &["take it for an option"]);
    }
    assert_has(editor.fails("places", json!({"n": 2})), &["would be taken for `a`"]);
}

#[test]
fn functions_get_exactly_what_was_sent() {
    let hub = Hub::new();
    let busy = "class A: x = A.x\nA.x\nfor a in range(99):\n for b in range(99):\n  for c in range(99): pass";
    let functions = "from pathlib import Path\n\
        def show(a: int = 1, b: 'list[int] | list[str]' = [], /, c: 'int | Path' = 0) -> str: return repr([a, b, c])\n\
        def odd() -> list: return [float('nan')]\n\
        def long() -> None: print(list(range(20000)))";
    hub.script("p.py", functions);
    hub.script("circle.py", format!("{busy}\ndef f() -> int: ..."));
    hub.script("two.mjs", "/** Reads.\n * @readonly */\nexport function get() {}\n/** Wipes. */\nexport function wipe() {}");
    hub.script("whole.js", "/** @param {number} [n=3] */\nmodule.exports = (n) => n;");
    let mut editor = hub.editor();
    assert_eq!(
        editor.says("p__show", json!({"b": ["007"], "c": "007"})),
        "[1, ['007'], PosixPath('007')]"
    );
    assert_eq!(editor.get("p__odd"), r#"["NaN"]"#);
    assert_eq!(editor.data("p__long", json!({}))["result"][19_999], 19_999);
    assert!(
        editor.has_tool("circle__f") && editor.definition("two__wipe")["annotations"].is_null()
    );
    assert_eq!(editor.get("whole"), "3");
}

#[test]
fn files_as_people_save_them_work_like_clean_ones() {
    let hub = Hub::new();
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    hub.script("grüße dich.SH", saved(HEADER));
    hub.script("things.py", saved(ARGPARSE));
    hub.script("geo.py", saved(FUNCTIONS));
    hub.script("node.js", saved("#!/usr/bin/env node\n// Says.\n// @param {string} a\nconsole.log(process.env.ARG_A);\n"));
    hub.script(
        "dir/Tool.JSON",
        saved("// Mine\n{\"Description\": \"x\",\n\"COMMAND\": [\"echo\", \"hi\",],}"),
    );
    let mut editor = hub.editor();
    assert_eq!(
        editor.says("gr__e_dich", json!({"name": "x"})),
        r#"x|2|unset|{"name":"x","times":2}"#
    );
    assert_eq!(editor.data("things__show", json!({}))["command"], "show");
    assert_eq!(editor.says("geo__count", json!({"step": 2})), "2");
    assert_eq!(
        (editor.says("node", json!({"a": "b"})), editor.get("dir")),
        ("b".into(), "hi".into())
    );
}

#[test]
fn a_script_that_cannot_be_understood_is_reported_with_its_line_and_the_others_load() {
    let hub = Hub::of(&[("taken", "good")]);
    let dynamic = "import argparse, os\np = argparse.ArgumentParser()\np.add_argument(os.name)\np.parse_args()";
    let deep = format!("x = {}", "(".repeat(100_000));
    let cases = [
        ("bare.sh", "echo", "bare.sh:1: it has no description"),
        ("type.sh", "# A.\n# @param {strnig} a", "type.sh:2: `strnig` is not a type"),
        ("slip.sh", "# A.\n# @sanbox", "did you mean `@sandbox`"),
        ("syntax.py", "x = 1\ndef f(:", "syntax.py:2: this is not valid Python"),
        ("untyped.py", "\ndef f(a): ...", "untyped.py:2: `f` does not give the type of `a`"),
        ("dynamic.py", dynamic, "dynamic.py:3: this argument's name is known only when"),
        ("deep.py", &deep, "nests more than 200 deep"),
        ("chain.py", &format!("x = a{}", ".b".repeat(100_000)), "chains more than"),
        (
            "imports.py",
            "import argparse, own\np = argparse.ArgumentParser()\nown.more(p)\np.parse_args()",
            "imports.py:3: what `more` adds",
        ),
        ("places.sh", "# A.\nrm -r \"build/$1\"", "places.sh:2: it reads arguments"),
        ("pipe/tool.json", r#"{"command": "ls | wc"}"#, "not run by a shell"),
        ("plain.mjs", "\nexport function f() {}", "plain.mjs:2: `f` has no JSDoc"),
        ("key/tool.json", "{\n\"sandboxx\": true}", "tool.json:2: `sandboxx` is not known"),
        ("inject/tool.json", &manifest(json!(["sh", "-c", "echo {a}"])), "inside other text"),
        (
            "schema/tool.json",
            r#"{"command": "ls", "inputSchema": {"required": 1}}"#,
            "`inputSchema` is not valid",
        ),
        ("taken.sh", "# A.", "the settings have a server called `taken`"),
        ("good.zsh", "# A.", "`good.sh` has the same name"),
    ];
    cases.iter().for_each(|(name, text, _)| _ = hub.script(name, text));
    hub.script("good.sh", "# Says hello.\necho hello");
    for ignored in ["README.md", "_helper.py", ".good.sh.swp", "good.sh~"] {
        hub.script(ignored, "(");
    }
    let warnings = hub.warnings();
    assert_has(&warnings, &cases.map(|(.., expected)| expected));
    assert_eq!(warnings.matches("warning: ").count(), cases.len(), "{warnings}");
    assert_eq!(warnings.matches("\nhint: ").count(), cases.len(), "{warnings}");
    assert_eq!(hub.editor().get("good"), "hello");
    assert_has(hub.fails(&["call", "type"]), &["type.sh:2"]);
}
