//! What a search asks for.

use super::index::Index;
use super::words::{self, each_word, skeleton};

/// How much of a query is read, in bytes, and how many of its distinct words.
const MAX_LENGTH: usize = 4000;
const MAX_WORDS: usize = 64;

const MAX_LEAD: usize = 80;

pub struct Query<'a> {
    pub text: &'a str,
    pub words: Vec<QueryWord>,
}

pub struct QueryWord {
    pub text: String,
    pub term: Option<u32>,
    /// Greater if it is rare, or repeated.
    pub weight: f32,
}

impl<'a> Query<'a> {
    pub fn new(text: &'a str, index: &Index) -> Self {
        let (text, mut words) =
            (text[..text.floor_char_boundary(MAX_LENGTH)].trim(), Vec::<QueryWord>::new());
        each_word(text, |word| match words.iter_mut().find(|known| known.text == word) {
            Some(known) => known.weight += index.rarity(known.term),
            None => {
                let term = index.term(word);
                words.push(QueryWord { text: word.into(), term, weight: index.rarity(term) });
            }
        });
        words.truncate(MAX_WORDS);
        Self { text, words }
    }

    /// As the model is given it.
    pub fn sentence(&self) -> String {
        let spelt_out =
            |word: &str| if is_identifier(word) { words::phrase(word) } else { word.into() };
        Vec::from_iter(self.text.split_whitespace().map(spelt_out)).join(" ")
    }

    /// The first clause after a label such as "files:". An agent that offers alternatives says there
    /// what it wants most. None if it is long.
    pub fn lead(&self) -> Option<&'a str> {
        let (_, request) = self.text.split_once(": ")?;
        let end =
            [" or ", " + ", ", ", ". ", "? "].iter().filter_map(|mark| request.find(mark)).min();
        Some(&request[..end.unwrap_or(request.len())]).filter(|lead| lead.len() < MAX_LEAD)
    }

    /// The tools that it names outright, in a group for each name.
    pub fn named<'i>(&self, index: &'i Index) -> Vec<(&'a str, &'i [usize])> {
        // A plain word in a sentence, such as "search", is not meant as a name.
        let is_list = self.text.split([',', '\n']).all(|item| !item.trim().contains(' '));
        let words = self
            .text
            .split([' ', ',', ':', ';', '\n'])
            .map(|word| word.trim_matches(|letter: char| !letter.is_alphanumeric()));
        let names =
            [self.text].into_iter().chain(words.filter(|word| is_list || is_identifier(word)));
        names.filter_map(|name| Some((name, &index.by_name.get(&skeleton(name))?[..]))).collect()
    }
}

fn is_identifier(word: &str) -> bool {
    let is_camel = word.starts_with(char::is_lowercase) && word.contains(char::is_uppercase);
    (is_camel || word.contains(['_', '-'])) && !word.contains('/')
}
