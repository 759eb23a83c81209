//! Picks part of raw JSON, so that no number in it is rounded.
//!
//! A path is `$.a.b[0]`, with `[-1]`, `[2:5]`, `[*]`, `["a b"]` and `..name`, or a JSON Pointer.

use crate::wire::{MAX_FRAME, Raw};
use anyhow::{Context, Result, bail, ensure};

/// Each level is parsed again for each of its ancestors.
const MAX_DESCENT: usize = 64;
const MAX_STEPS: usize = 128;

#[derive(Debug, PartialEq)]
enum Step {
    /// A member's name, or an item's index.
    Key(String),
    Slice(Option<i64>, Option<i64>),
    Every,
    /// This value and all that are inside it.
    Descend,
}

pub fn select(json: &Raw, path: &str) -> Result<Raw> {
    let steps = parse(path.trim())
        .filter(|steps| steps.len() <= MAX_STEPS)
        .with_context(|| format!("`{path}` is not a path such as $.items[0:5].name"))?;
    let mut values = vec![json.clone()];
    for step in &steps {
        let next: Vec<_> = values.iter().flat_map(|value| take(value, step)).collect();
        if let (Step::Key(key), [], Some(last)) = (step, &next[..], values.first()) {
            bail!("there is no `{key}` in {}", outline(last));
        }
        values = next;
    }
    ensure!(values.iter().map(Raw::size).sum::<usize>() <= MAX_FRAME, "the path picks too much");
    let is_one = steps.iter().all(|step| matches!(step, Step::Key(_)));
    Ok(if is_one { values.swap_remove(0) } else { Raw::array(&values) })
}

fn outline(value: &Raw) -> String {
    match (value.object(), value.items()) {
        (Some(members), _) => format!(
            "an object with: {}",
            Vec::from_iter(members.iter().take(50).map(|(key, _)| key)).join(", ")
        ),
        (_, Some(items)) => format!("a list of {}", items.len()),
        _ => format!("{:.100}", value.text()),
    }
}

fn take(value: &Raw, step: &Step) -> Vec<Raw> {
    let items = value.items().unwrap_or_default();
    let place =
        |index: i64| if index < 0 { index.saturating_add(items.len() as i64) } else { index };
    let bounded = |index: i64| place(index).clamp(0, items.len() as i64) as usize;
    match step {
        Step::Key(key) if value.is_object() => Vec::from_iter(value.member(key)),
        Step::Key(index) => Vec::from_iter(
            index
                .parse()
                .ok()
                .and_then(|index| items.get(usize::try_from(place(index)).ok()?))
                .cloned(),
        ),
        Step::Slice(start, end) => items
            .get(bounded(start.unwrap_or(0))..bounded(end.unwrap_or(i64::MAX)))
            .unwrap_or_default()
            .into(),
        Step::Every => value
            .object()
            .map_or(items, |members| members.iter().map(|(_, member)| member.clone()).collect()),
        Step::Descend => {
            let (mut found, mut waiting) = (Vec::new(), vec![(value.clone(), 0)]);
            while let Some((value, depth)) = waiting.pop() {
                let inside =
                    if depth < MAX_DESCENT { take(&value, &Step::Every) } else { Vec::new() };
                waiting.extend(inside.into_iter().rev().map(|inner| (inner, depth + 1)));
                found.push(value);
            }
            found
        }
    }
}

fn parse(path: &str) -> Option<Vec<Step>> {
    if let Some(pointer) = path.strip_prefix('/') {
        return Some(
            pointer
                .split('/')
                .map(|key| Step::Key(key.replace("~1", "/").replace("~0", "~")))
                .collect(),
        );
    }
    let (mut rest, mut steps) = (path.strip_prefix('$').unwrap_or(path), Vec::new());
    while !rest.trim_start_matches('.').is_empty() {
        // A second descent would visit each value once for each of its ancestors.
        if rest.starts_with("..") {
            (!steps.contains(&Step::Descend)).then(|| steps.push(Step::Descend))?;
        }
        rest = rest.trim_start_matches('.');
        let (step, after) = match (rest.strip_prefix('['), rest.chars().nth(1)) {
            (Some(inside), Some(quote @ ('"' | '\''))) => {
                let (key, after) = inside[1..].split_once(quote)?;
                (Step::Key(key.into()), after.strip_prefix(']')?)
            }
            (Some(inside), _) => inside
                .split_once(']')
                .and_then(|(inside, after)| Some((bracketed(inside.trim())?, after)))?,
            (None, _) => {
                let (key, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                (if key == "*" { Step::Every } else { Step::Key(key.into()) }, after)
            }
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

fn bracketed(inside: &str) -> Option<Step> {
    let bound = |text: &str| {
        Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose().ok()
    };
    match inside.split_once(':') {
        Some((start, end)) => Some(Step::Slice(bound(start)?, bound(end)?)),
        None if inside == "*" || inside.is_empty() => Some(Step::Every),
        None => inside.parse::<i64>().ok().map(|_| Step::Key(inside.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const JSON: Raw = Raw::literal(r#"{"a":[{"n":1.10},{"n":1e400},{"m":{"n":3}}],"b c":"d"}"#);

    #[test]
    fn each_kind_of_step_picks_what_it_names() {
        for (path, expected) in [
            ("$.a[0].n", "1.10"),
            ("a.1.n", "1e400"),
            ("/a/2/m", r#"{"n":3}"#),
            (".a[-1].m.*", "[3]"),
            ("$.a[:2].n", "[1.10,1e400]"),
            ("$..n", "[1.10,1e400,3]"),
            ("$['b c']", r#""d""#),
            ("$", JSON.text()),
        ] {
            assert_eq!(select(&JSON, path).unwrap().text(), expected);
        }
        let deep = Raw::parse(&("[".repeat(10_000) + &"]".repeat(10_000))).unwrap();
        assert_eq!(
            select(&deep, "$..n").unwrap_err().to_string(),
            "there is no `n` in a list of 1"
        );
        assert_eq!(
            select(&JSON, "x").unwrap_err().to_string(),
            "there is no `x` in an object with: a, b c"
        );
    }

    #[test]
    fn a_key_is_found_however_it_is_escaped() {
        let json = Raw::literal(r#"{"caf\u00e9":1,"a\/b":2,"c\"d":3,"":4,"é":5}"#);
        for (path, expected) in [("café", "1"), ("['a/b']", "2"), ("/c\"d", "3"), ("/", "4")] {
            assert_eq!(select(&json, path).unwrap().text(), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_path_gives_json_or_an_error(path in r#"[$.\[\]:*'an01é/-]{0,10}"#) {
            if let Ok(part) = select(&JSON, &path) {
                prop_assert!(Raw::parse(part.text()).is_ok());
            }
        }
    }
}
