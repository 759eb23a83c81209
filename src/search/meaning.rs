//! What the model makes of a catalog, and of one query against it.

use super::vectors::Vector;

/// A word with no bearing on the sentence still counts this much.
const LEAST_SALIENCE: f32 = 0.5;
/// Keeps the centre of a small vocabulary from lying on its few words.
const CENTRE_PRIOR: f32 = 20.0;

pub struct Meaning {
    tools: Vec<Vector>,
    /// In the order of the vocabulary. None for a word that is only matched by its letters.
    words: Vec<Option<Centred>>,
    centre: Vector,
}

/// All single words' vectors lean one way, so they are compared from their common centre.
struct Centred {
    vector: Vector,
    with_centre: f32,
    distance: f32,
}

impl Centred {
    fn new(vector: Vector, centre: &Vector) -> Self {
        let with_centre = vector.dot(centre) - centre.dot(centre) / 2.0;
        Self { distance: (1.0 - 2.0 * with_centre).max(0.01).sqrt(), with_centre, vector }
    }

    fn cosine(&self, other: &Self) -> f32 {
        (self.vector.dot(&other.vector) - self.with_centre - other.with_centre)
            / (self.distance * other.distance)
    }
}

impl Meaning {
    pub fn new(tools: Vec<Vector>, words: Vec<Option<Vector>>) -> Self {
        let (mut sum, count) = (Vec::new(), words.iter().flatten().count() as f32 + CENTRE_PRIOR);
        for vector in words.iter().flatten() {
            sum.resize(vector.values().count(), 0.0);
            sum.iter_mut().zip(vector.values()).for_each(|(sum, value)| *sum += value / count);
        }
        let centre = Vector::new(&sum);
        let words = words.into_iter().map(|vector| Some(Centred::new(vector?, &centre))).collect();
        Self { tools, words, centre }
    }

    /// `words` are in the order of the query's.
    pub fn sense(&self, sentence: Vector, words: Vec<Option<Vector>>) -> Sense<'_> {
        let words: Vec<_> =
            words.into_iter().map(|vector| Some(Centred::new(vector?, &self.centre))).collect();
        let bearing = |word: &Centred| {
            (word.vector.dot(&sentence) - self.centre.dot(&sentence)) / word.distance
        };
        let salience = words
            .iter()
            .map(|word| LEAST_SALIENCE + word.as_ref().map_or(0.0, bearing).max(0.0))
            .collect();
        Sense { meaning: self, sentence, words, salience }
    }
}

pub struct Sense<'a> {
    meaning: &'a Meaning,
    sentence: Vector,
    words: Vec<Option<Centred>>,
    salience: Vec<f32>,
}

impl Sense<'_> {
    pub fn closeness(&self, tool: usize) -> f32 {
        self.sentence.dot(&self.meaning.tools[tool])
    }

    /// How much a word of the query has to do with the whole of it.
    pub fn salience(&self, query_word: usize) -> f32 {
        self.salience[query_word]
    }

    pub fn likeness(&self, query_word: usize, word: u32) -> f32 {
        let pair = self.words[query_word].as_ref().zip(self.meaning.words[word as usize].as_ref());
        pair.map_or(0.0, |(a, b)| a.cosine(b).max(0.0))
    }
}
