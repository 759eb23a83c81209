//! Orders a catalog's tools for one query.
//!
//! Exact names come first. The others are scored as wholes, by BM25F and by the model, and the best
//! of them again word by word: how much of the query each tool covers, and how much of its name,
//! server and gist the query covers. With the model a word also matches its near synonyms.

use super::index::{Index, Tool};
use super::meaning::Sense;
use super::query::{Query, QueryWord};
use super::words::{is_unspaced, skeleton};
use foldhash::HashMap;

/// How many kinds of tool are scored word by word.
const SHORTLIST: usize = 40;

/// The cosine of the whole texts has weight 1.
struct Weights {
    lexical_for_shortlist: f32,
    lexical: f32,
    query_covered: f32,
    name_covered: f32,
    server_covered: f32,
    gist_covered: f32,
}

const WITH_MODEL: Weights = Weights {
    lexical_for_shortlist: 0.2,
    lexical: 0.07,
    query_covered: 0.8,
    name_covered: 0.2,
    server_covered: 0.1,
    gist_covered: 0.15,
};
const WITHOUT_MODEL: Weights = Weights {
    lexical_for_shortlist: 1.0,
    lexical: 1.0,
    query_covered: 1.0,
    name_covered: 0.2,
    server_covered: 0.1,
    gist_covered: 0.2,
};

pub struct Hit {
    pub tool: usize,
    /// Other servers' tools of the same name and description.
    pub copies: Vec<usize>,
}

pub struct Ranking {
    pub hits: Vec<Hit>,
    /// Nothing matched, so these are the tools whose names are spelt most alike.
    pub is_guess: bool,
}

pub fn rank(
    index: &Index,
    query: &Query,
    sense: Option<&Sense>,
    server: Option<&str>,
    limit: usize,
) -> Ranking {
    let weights = if sense.is_some() { &WITH_MODEL } else { &WITHOUT_MODEL };
    let lexical = index.lexical_scores(query.words.iter().filter_map(|word| word.term));
    let is_wanted = |tool: &usize| server.is_none_or(|server| index.tools[*tool].server == server);
    let whole = |tool: usize| {
        weights.lexical_for_shortlist * lexical[tool]
            + sense.map_or(0.0, |sense| sense.closeness(tool))
    };
    let all = || (0..index.tools.len()).filter(is_wanted);
    let scored = all()
        .filter(|tool| sense.is_some() || lexical[*tool] > 0.0)
        .map(|tool| (whole(tool), tool));
    let mut shortlist = best_of_each_kind(index, scored.collect(), SHORTLIST.max(limit));
    let mut matcher = Matcher { index, query, sense, likeness: HashMap::default() };
    for (score, tool) in &mut shortlist {
        *score += (weights.lexical - weights.lexical_for_shortlist) * lexical[*tool]
            + matcher.score(&index.tools[*tool], weights);
    }
    sort(&mut shortlist);

    let mut order = Vec::new();
    for (name, tools) in query.named(index) {
        let exactness =
            |tool: usize| if index.tools[tool].name == name { f32::MAX } else { whole(tool) };
        let named = tools.iter().copied().filter(is_wanted).map(|tool| (exactness(tool), tool));
        order.push(best_of_each_kind(index, named.collect(), limit));
    }
    // Each name gets a place before any gets a second.
    let mut order: Vec<_> = (0..limit)
        .flat_map(|place| order.iter().filter_map(move |named| named.get(place)))
        .copied()
        .collect();
    let named = order.len();
    order.extend(shortlist);
    let is_guess = order.is_empty();
    if is_guess {
        order = best_of_each_kind(index, all().map(spelling(index, query.text)).collect(), limit);
    }
    let mut hits = Vec::<Hit>::new();
    for (place, (_, tool)) in order.into_iter().enumerate() {
        let kind = index.tools[tool].kind;
        let is_repeat =
            |hit: &Hit| hit.tool == tool || (place >= named && index.tools[hit.tool].kind == kind);
        if hits.len() < limit && !hits.iter().any(is_repeat) {
            hits.push(Hit {
                tool,
                copies: all()
                    .filter(|other| *other != tool && index.tools[*other].kind == kind)
                    .collect(),
            });
        }
    }
    Ranking { hits, is_guess }
}

fn sort(scored: &mut [(f32, usize)]) {
    scored.sort_unstable_by(by_merit);
}

fn by_merit(a: &(f32, usize), b: &(f32, usize)) -> std::cmp::Ordering {
    b.0.total_cmp(&a.0).then(a.1.cmp(&b.1))
}

fn best_of_each_kind(index: &Index, scored: Vec<(f32, usize)>, count: usize) -> Vec<(f32, usize)> {
    let mut by_kind = vec![None; index.tools.len()];
    for one in scored {
        let best = &mut by_kind[index.tools[one.1].kind];
        *best = best.filter(|best| by_merit(best, &one).is_le()).or(Some(one));
    }
    let mut best: Vec<_> = by_kind.into_iter().flatten().collect();
    if best.len() > count {
        best.select_nth_unstable_by(count, by_merit);
        best.truncate(count);
    }
    sort(&mut best);
    best
}

/// Scores a tool by the share of letter triples that its name and `text` have in common.
fn spelling(index: &Index, text: &str) -> impl Fn(usize) -> (f32, usize) {
    let wanted = skeleton(&text[..text.floor_char_boundary(100)]).into_bytes();
    move |tool| {
        let name = skeleton(&index.tools[tool].name).into_bytes();
        let shared =
            wanted.windows(3).filter(|triple| name.windows(3).any(|other| other == *triple));
        (shared.count() as f32 / (wanted.len() + name.len() + 1) as f32, tool)
    }
}

struct Matcher<'a> {
    index: &'a Index,
    query: &'a Query<'a>,
    sense: Option<&'a Sense<'a>>,
    /// For a word of the vocabulary, how like it each word of the query is, from 0 to 1.
    likeness: HashMap<u32, Vec<f32>>,
}

impl Matcher<'_> {
    fn score(&mut self, tool: &Tool, weights: &Weights) -> f32 {
        let mut covered = vec![0.0f32; self.query.words.len()];
        for word in &tool.words {
            covered
                .iter_mut()
                .zip(self.likeness(*word))
                .for_each(|(best, likeness)| *best = best.max(*likeness));
        }
        let importance = |(at, word): (usize, &QueryWord)| {
            word.weight * self.sense.map_or(1.0, |sense| sense.salience(at))
        };
        let query_covered = mean(self.query.words.iter().enumerate().map(importance).zip(covered));
        // A description in two languages is not half wrong for a query in one.
        let (vocabulary, has_unspaced) =
            (&self.index.vocabulary, self.query.text.contains(is_unspaced));
        let gist = tool.gist.iter().filter(|word| {
            has_unspaced || !vocabulary[**word as usize].text.starts_with(is_unspaced)
        });
        weights.query_covered * query_covered
            + weights.name_covered * self.covered(&tool.name_words)
            + weights.server_covered * self.covered(&tool.server_words)
            + weights.gist_covered * self.covered(gist)
    }

    fn covered<'w>(&mut self, words: impl IntoIterator<Item = &'w u32>) -> f32 {
        mean(words.into_iter().map(|word| {
            let rarity = self.index.rarity(Some(self.index.vocabulary[*word as usize].term));
            (rarity, self.likeness(*word).iter().copied().fold(0.0, f32::max))
        }))
    }

    fn likeness(&mut self, word: u32) -> &[f32] {
        let term = Some(self.index.vocabulary[word as usize].term);
        let of = |(at, other): (usize, &QueryWord)| match self.sense {
            _ if other.term == term => 1.0,
            Some(sense) => sense.likeness(at, word),
            None => 0.0,
        };
        self.likeness
            .entry(word)
            .or_insert_with(|| self.query.words.iter().enumerate().map(of).collect())
    }
}

/// Of pairs of a weight and a value.
fn mean(pairs: impl Iterator<Item = (f32, f32)>) -> f32 {
    let (total, sum) = pairs
        .fold((0.0, 0.0), |(total, sum), (weight, value)| (total + weight, sum + weight * value));
    sum / f32::max(total, f32::EPSILON)
}
