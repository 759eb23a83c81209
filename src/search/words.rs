//! Text as the words that are searched.

use foldhash::HashSet;
use rust_stemmers::{Algorithm, Stemmer};
use std::sync::LazyLock;

/// A longer one is a hash or encoded data.
const MAX_WORD: usize = 40;

static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    let words = "a about am an and any are as at be by can could did do does for from has have help how i \
        if in into is it its like me my need of on or our please should so some that the there these this \
        those to want was we were what when where which who why will with would you your";
    words.split_whitespace().collect()
});

/// Chinese and Japanese put no spaces between words, and Korean joins endings to them.
pub fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// The parts of identifiers and of prose: `getHTTPStatus_v2` is `get`, `HTTP`, `Status` and `v2`.
pub fn parts(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|letter: char| !letter.is_alphanumeric());
    runs.flat_map(|mut run| {
        std::iter::from_fn(move || {
            let mut letters = run.char_indices().peekable();
            let (_, mut before) = letters.next()?;
            let mut end = run.len();
            while let Some((at, letter)) = letters.next() {
                // The `s` of `URLs` starts no word.
                let starts_word = || {
                    let mut lower = letters.clone().take_while(|(_, next)| next.is_lowercase());
                    lower.next().is_some_and(|(_, next)| next != 's' || lower.next().is_some())
                };
                let is_hump = letter.is_uppercase() && (!before.is_uppercase() || starts_word());
                if is_hump || is_unspaced(before) != is_unspaced(letter) {
                    end = at;
                    break;
                }
                before = letter;
            }
            let part;
            (part, run) = run.split_at(end);
            Some(part)
        })
    })
}

/// An identifier as a phrase.
pub fn phrase(identifier: &str) -> String {
    Vec::from_iter(parts(identifier)).join(" ")
}

/// Gives `take` each word in lower case, less stop words. Unspaced text comes as pairs of letters.
pub fn each_word(text: &str, mut take: impl FnMut(&str)) {
    let mut word = String::new();
    for part in parts(text) {
        if part.starts_with(is_unspaced) {
            // Each of these letters is three bytes long.
            (0..part.len().saturating_sub(3).max(1))
                .step_by(3)
                .for_each(|at| take(&part[at..part.len().min(at + 6)]));
        } else if part.len() <= MAX_WORD {
            word.clear();
            word.extend(part.chars().flat_map(char::to_lowercase));
            if !STOP_WORDS.contains(&*word) {
                take(&word);
            }
        }
    }
}

pub fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into()
}

/// What all spellings of a name share: `readFile`, `read_file` and `Read File`.
pub fn skeleton(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn identifiers_and_unspaced_text_are_split() {
        let mut words = Vec::new();
        each_word("getHTTPStatus_v2 of the URLs用必应搜", |word| words.push(word.to_owned()));
        assert_eq!(words.join(" "), "get http status v2 urls 用必 必应 应搜");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_letter_is_lost_or_added(text in "[aAsÉß1 _必한カ]{0,16}") {
            prop_assert_eq!(String::from_iter(parts(&text)), text.replace([' ', '_'], ""));
            each_word(&text, |word| assert!(!word.is_empty()));
        }
    }
}
