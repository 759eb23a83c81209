//! One catalog, analysed for searching, and BM25F over it.

use super::words::{self, each_word, phrase, skeleton};
use crate::wire::Raw;
use foldhash::HashMap;

/// The name, the server, the description, and the parameters' names and descriptions.
const FIELD_WEIGHTS: [f32; 5] = [3.0, 2.0, 1.0, 0.5, 0.2];
const SATURATION: f32 = 2.0;
const LENGTH_PENALTY: f32 = 0.5;
/// How much of a field is read, in bytes.
const MAX_FIELD: usize = 8000;
/// How much of a description the model is given, in characters.
const EMBEDDED: usize = 400;
/// How many of a tool's words are matched one by one: of its text, and of its parameters' names.
const MATCHED: (usize, usize) = (60, 20);
/// How many of the first words stand for what a tool does.
const GIST: usize = 16;

pub struct Document {
    /// As callers know it.
    pub name: String,
    pub server: String,
    pub own_name: String,
    pub description: String,
    pub schema: Option<Raw>,
    pub is_read_only: bool,
}

pub struct Tool {
    pub name: String,
    pub server: String,
    /// What its vector is made from.
    pub text: String,
    /// The same for tools that differ only in their server.
    pub kind: usize,
    /// These are indexes into the vocabulary.
    pub name_words: Vec<u32>,
    pub server_words: Vec<u32>,
    pub gist: Vec<u32>,
    pub words: Vec<u32>,
}

pub struct Word {
    pub text: String,
    pub term: u32,
}

#[derive(Default)]
pub struct Index {
    pub tools: Vec<Tool>,
    pub vocabulary: Vec<Word>,
    by_word: HashMap<String, u32>,
    by_stem: HashMap<String, u32>,
    /// For each term, the tools that have it, and how much it counts in each.
    postings: Vec<Vec<(u32, f32)>>,
    /// By the skeletons of both their names.
    pub by_name: HashMap<String, Vec<usize>>,
}

impl Index {
    pub fn new(documents: impl Iterator<Item = Document>) -> Self {
        let (mut index, mut kinds, mut analysed) =
            (Self::default(), HashMap::default(), Vec::new());
        for document in documents {
            let (names, descriptions) = parameters(document.schema.as_ref());
            let fields = [
                &document.own_name,
                &document.server,
                &document.description,
                &names.join(" "),
                &descriptions,
            ];
            let fields =
                fields.map(|text| index.words_of(&text[..text.floor_char_boundary(MAX_FIELD)]));
            let [name, server, description, parameter_names, _] = &fields;
            let Document {
                server: server_name,
                own_name,
                description: text,
                schema,
                is_read_only,
                ..
            } = document;
            for key in distinct([skeleton(&document.name), skeleton(&own_name)]) {
                index.by_name.entry(key).or_default().push(index.tools.len());
            }
            let (matched, next_kind) =
                (name.iter().chain(server).chain(description).take(MATCHED.0), kinds.len());
            index.tools.push(Tool {
                text: format!(
                    "{} {}: {text:.EMBEDDED$} ({:.EMBEDDED$})",
                    phrase(&server_name),
                    phrase(&own_name),
                    names.join(", ")
                ),
                kind: *kinds.entry((own_name, text, schema, is_read_only)).or_insert(next_kind),
                name: document.name,
                server: server_name,
                name_words: distinct(name.iter().copied()),
                server_words: distinct(server.iter().copied()),
                gist: distinct(name.iter().chain(description).take(GIST).copied()),
                words: distinct(matched.chain(parameter_names.iter().take(MATCHED.1)).copied()),
            });
            analysed.push(fields);
        }
        index.post(&analysed);
        index
    }

    fn words_of(&mut self, text: &str) -> Vec<u32> {
        let mut found = Vec::new();
        each_word(text, |word| {
            found.push(self.by_word.get(word).copied().unwrap_or_else(|| self.learn(word)))
        });
        found
    }

    fn learn(&mut self, word: &str) -> u32 {
        let (id, next_term) = (self.vocabulary.len() as u32, self.by_stem.len() as u32);
        let term = *self.by_stem.entry(words::stem(word)).or_insert(next_term);
        self.vocabulary.push(Word { text: word.into(), term });
        self.by_word.insert(word.into(), id);
        id
    }

    fn post(&mut self, tools: &[[Vec<u32>; 5]]) {
        let mean_length = |field: usize| {
            tools.iter().map(|fields| fields[field].len()).sum::<usize>() as f32
                / tools.len() as f32
        };
        let mean_lengths: [f32; 5] = std::array::from_fn(mean_length);
        self.postings = vec![Vec::new(); self.by_stem.len()];
        for (fields, tool) in tools.iter().zip(0..) {
            for ((words, weight), mean) in fields.iter().zip(FIELD_WEIGHTS).zip(mean_lengths) {
                let worth =
                    weight / (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * words.len() as f32 / mean);
                for word in words {
                    let posting = &mut self.postings[self.vocabulary[*word as usize].term as usize];
                    match posting.last_mut() {
                        Some((last, count)) if *last == tool => *count += worth,
                        _ => posting.push((tool, worth)),
                    }
                }
            }
        }
        self.postings.iter_mut().flatten().for_each(|(_, count)| *count /= *count + SATURATION);
    }

    pub fn term(&self, word: &str) -> Option<u32> {
        self.by_stem.get(&words::stem(word)).copied()
    }

    /// How much a term tells. One that no tool has tells most.
    pub fn rarity(&self, term: Option<u32>) -> f32 {
        let count = term.map_or(0, |term| self.postings[term as usize].len()) as f32;
        (1.0 + (self.tools.len() as f32 - count + 0.5) / (count + 0.5)).ln()
    }

    /// For each tool, as a share of the best score.
    pub fn lexical_scores(&self, terms: impl Iterator<Item = u32>) -> Vec<f32> {
        let mut scores = vec![0.0; self.tools.len()];
        for term in distinct(terms) {
            let rarity = self.rarity(Some(term));
            self.postings[term as usize]
                .iter()
                .for_each(|(tool, count)| scores[*tool as usize] += rarity * count);
        }
        let best = scores.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        scores.iter_mut().for_each(|score| *score /= best);
        scores
    }
}

/// Their names as phrases, and all their descriptions.
fn parameters(schema: Option<&Raw>) -> (Vec<String>, String) {
    let properties =
        schema.and_then(|schema| schema.member("properties")?.object()).unwrap_or_default();
    let described = |(_, property): (_, &Raw)| {
        Some(property.member("description")?.string()?.into_owned() + " ")
    };
    (
        properties.iter().map(|(name, _)| phrase(name)).collect(),
        properties.iter().filter_map(described).collect(),
    )
}

/// In their order. For short lists.
fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}
