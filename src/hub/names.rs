//! The names under which tools and prompts are offered: `SERVER__TOOL`, made safe for any model.

use crate::config::digest;
use foldhash::HashMap;

/// Editors add a prefix of their own, and some models allow only 64 characters.
const MAX_LENGTH: usize = 48;
const HASH_LENGTH: usize = 8;
/// However long the tool's name, this much of the prefix is kept.
const KEPT_PREFIX: usize = 12;

pub struct Claim<'a> {
    pub server: &'a str,
    pub prefix: &'a str,
    pub name: &'a str,
}

impl Claim<'_> {
    /// The name before any shortening. Rules match this too.
    pub fn full_name(&self) -> String {
        join(self.prefix, self.name)
    }

    fn hashed_name(&self) -> String {
        let room = MAX_LENGTH - HASH_LENGTH - 1;
        let (mut prefix, name) = (sanitize(self.prefix), sanitize(self.name));
        prefix.truncate(room.saturating_sub(name.len() + 2).max(KEPT_PREFIX));
        let mut stem = join(&prefix, &name);
        stem.truncate(room);
        format!("{stem}_{}", &digest(&(self.server, self.name))[..HASH_LENGTH])
    }
}

fn join(prefix: &str, name: &str) -> String {
    if prefix.is_empty() || prefix == name { name.into() } else { [prefix, "__", name].concat() }
}

pub fn sanitize(text: &str) -> String {
    text.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
}

/// One name for each claim. When claims clash, all of them get a hash: if one kept the plain name,
/// a server that joined later could take over calls meant for another.
pub fn assign(claims: &[Claim]) -> Vec<String> {
    let plain: Vec<_> = claims.iter().map(|claim| sanitize(&claim.full_name())).collect();
    let mut counts = HashMap::<&str, usize>::default();
    plain.iter().for_each(|name| *counts.entry(name).or_default() += 1);
    let name = |(claim, plain): (&Claim, &String)| match counts[plain.as_str()] {
        1 if plain.len() <= MAX_LENGTH => plain.clone(),
        _ => claim.hashed_name(),
    };
    claims.iter().zip(&plain).map(name).collect()
}

/// Whether `name` looks like one of this prefix's. It decides which server to wake or to blame
/// for an unknown name, and never where a call goes.
pub fn suggests(name: &str, prefix: &str) -> bool {
    let prefix = sanitize(prefix);
    let is_shortened =
        |(start, _): (&str, &str)| start.len() >= KEPT_PREFIX && prefix.starts_with(start);
    let rest = name.strip_prefix(&prefix).filter(|_| !prefix.is_empty());
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
        || name.split_once("__").is_some_and(is_shortened)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    fn names<'a>(pairs: impl IntoIterator<Item = &'a (String, String)>) -> Vec<String> {
        let claim = |(server, name): &'a (String, String)| Claim { server, prefix: server, name };
        assign(&pairs.into_iter().map(claim).collect::<Vec<_>>())
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn names_are_valid_distinct_and_independent_of_order(
            pairs in prop::collection::btree_set(("(x{40})?[a_. é]{1,3}", "(y{50})?[a_./]{1,3}"), 1..40)
        ) {
            let assigned = names(&pairs);
            for name in &assigned {
                prop_assert!((1..=MAX_LENGTH).contains(&name.len()) && *name == sanitize(name));
            }
            prop_assert_eq!(BTreeSet::from_iter(&assigned).len(), pairs.len());
            prop_assert!(names(pairs.iter().rev()).iter().rev().eq(&assigned));
        }
    }
}
