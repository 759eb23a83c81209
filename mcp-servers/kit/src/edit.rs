//! Exact replacement that leaves every other byte of a file as it was.

use crate::place::MAX_UPDATED;
use anyhow::{Result, ensure};
use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
pub struct Replacement {
    /// Must match exactly once, unless `replace_all`.
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

impl Replacement {
    /// Gives the new content and the number of changes. LF and CRLF match each other, and new
    /// lines end as the line that they join does.
    pub fn apply(&self, content: &[u8]) -> Result<(Vec<u8>, usize)> {
        let [old, new] =
            [&self.old_string, &self.new_string].map(|text| text.replace("\r\n", "\n"));
        ensure!(!old.is_empty(), "`old_string` is empty");
        ensure!(old != new, "the two strings are the same, but for any line ends, which are kept");
        let (plain, returns) = without_returns(content);
        let finder = memmem::Finder::new(&old);
        let starts: Vec<_> = finder.find_iter(&plain).collect();
        ensure!(
            !starts.is_empty(),
            "`old_string` is not in the file; read it again, and copy the text with its white space"
        );
        // Matches that overlap are two choices as well.
        let is_unique = finder.find(&plain[starts[0] + 1..]).is_none();
        ensure!(
            is_unique || self.replace_all,
            "`old_string` is in the file {} times; include more of the text around it, or set `replace_all`",
            starts.len().max(2)
        );
        let line_ends: Vec<_> = memchr::memchr_iter(b'\n', &plain).collect();
        let in_content = |at: usize| at + returns.partition_point(|line_end| *line_end < at);
        let new_with_returns = new.replace('\n', "\r\n");
        let (mut edited, mut copied) = (Vec::with_capacity(content.len()), 0);
        for &start in &starts {
            let line_end = line_ends.get(line_ends.partition_point(|end| *end < start));
            let has_return =
                line_end.or(line_ends.last()).is_some_and(|end| returns.binary_search(end).is_ok());
            edited.extend(&content[copied..in_content(start)]);
            edited.extend(if has_return { &new_with_returns } else { &new }.bytes());
            copied = in_content(start + old.len());
            let size = edited.len() + content.len() - copied;
            ensure!(size as u64 <= MAX_UPDATED, "it would grow past {} MiB", MAX_UPDATED >> 20);
        }
        edited.extend(&content[copied..]);
        Ok((edited, starts.len()))
    }
}

/// The content with CRLF as LF, and where in it those LFs are.
fn without_returns(content: &[u8]) -> (Vec<u8>, Vec<usize>) {
    let (mut plain, mut returns, mut copied) = (Vec::new(), Vec::new(), 0);
    for at in memmem::find_iter(content, "\r\n") {
        plain.extend(&content[copied..at]);
        returns.push(plain.len());
        copied = at + 1;
    }
    plain.extend(&content[copied..]);
    (plain, returns)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_crlf_file_is_edited_as_its_lf_twin_would_be(
            text in "[abé\n]{0,24}\n", old in "[ab\n]{1,2}", new in "[ac\n]{0,3}"
        ) {
            let crlf = |text: &str| text.replace('\n', "\r\n").into_bytes();
            let expected = (text.contains(&old) && old != new).then(|| text.replace(&old, &new));
            let edit = Replacement { old_string: old, new_string: new, replace_all: true };
            let edited = |content: &[u8]| edit.apply(content).ok().map(|(content, _)| content);
            prop_assert_eq!(edited(&crlf(&text)), expected.as_deref().map(crlf));
            prop_assert_eq!(edited(text.as_bytes()), expected.map(String::into_bytes));
        }
    }
}
