//! What there is to search for, in the few bytes of `tool_search`'s description.

use crate::hub::entry::Entry;
use crate::hub::view::View;
use crate::supervisor::Kind;
use std::collections::BTreeMap;

/// Some editors cut a description at 2 KB.
const BUDGET: usize = 1750;
/// What a server's line needs beyond its name: `: `, `+123` and its end.
const OVERHEAD: usize = 8;

/// By server, in the order of their names.
pub fn tools_by_server(view: &View) -> BTreeMap<&str, Vec<String>> {
    by_server(view, view.listed(Kind::Tools))
}

fn by_server<'a>(
    view: &'a View,
    tools: impl Iterator<Item = &'a Entry>,
) -> BTreeMap<&'a str, Vec<String>> {
    let mut servers = BTreeMap::<_, Vec<_>>::new();
    for entry in tools {
        let own = entry.name.rsplit_once("__").map_or(&*entry.name, |(_, own)| own);
        servers.entry(&*view.sources[entry.source].server.name).or_default().push(own.into());
    }
    servers
}

/// Every server comes before any tool, and each gets a tool before any gets a second.
pub fn directory(view: &View) -> String {
    let servers = by_server(view, view.listed(Kind::Tools).filter(|entry| !entry.is_always_listed));
    let heading = format!(
        "{} tools on {} servers:",
        servers.values().map(Vec::len).sum::<usize>(),
        servers.len()
    );
    let Some(mut room) = BUDGET.checked_sub(servers.keys().map(|name| name.len() + OVERHEAD).sum())
    else {
        return format!("{heading} {}", largest(&servers));
    };
    let mut shown = vec![0; servers.len()];
    for round in 0..BUDGET {
        for (count, tools) in
            shown.iter_mut().zip(servers.values()).filter(|(count, _)| **count == round)
        {
            if let Some(left) = tools.get(round).and_then(|tool| room.checked_sub(tool.len() + 1)) {
                (room, *count) = (left, round + 1);
            }
        }
    }
    let line = |((server, tools), shown): ((_, &Vec<String>), usize)| {
        let more = (shown < tools.len()).then(|| format!("+{}", tools.len() - shown));
        format!(
            "\n{server}: {}",
            Vec::from_iter(tools[..shown].iter().chain(&more).map(String::as_str)).join(" ")
        )
    };
    servers.iter().zip(shown).map(line).fold(heading, |text, line| text + &line)
}

/// As many names as fit.
fn largest(servers: &BTreeMap<&str, Vec<String>>) -> String {
    let (mut names, mut room) = (Vec::from_iter(servers.keys().copied()), Some(BUDGET - 50));
    names.sort_by_key(|name| std::cmp::Reverse(servers[name].len()));
    names.retain(|name| {
        room = room.and_then(|room| room.checked_sub(name.len() + 1));
        room.is_some()
    });
    names.sort_unstable();
    match servers.len() - names.len() {
        0 => names.join(" "),
        more => format!("{} and {more} more; an empty search lists them.", names.join(" ")),
    }
}
