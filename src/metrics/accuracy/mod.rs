//! Accuracy. A metric under HELM's name has HELM's value, quirks included, and brings its sound twin along.

mod bleu;
mod corpus;
mod latex;
mod matching;
mod parse;
mod porter;
mod rouge;
mod scoring;
mod sound;
#[cfg(test)]
mod tests;
mod treebank;

use anyhow::Result;
use indexmap::IndexSet;

use self::corpus::Corpus;
pub use self::latex::last_boxed;
pub use self::parse::label_key;
pub use self::scoring::score;
pub use self::sound::is_number;
pub use self::treebank::word_tokens;
use super::measure::{Cluster, Measure};
use super::{Direction, Family};
use crate::adapt::Method;
use crate::error::{bad_input, refuse, unknown};
use crate::scenario::Metrics;
use crate::stats::Range;

/// Takes a reference, then a prediction.
type Compare = fn(&str, &str) -> f64;

#[derive(Clone, Copy)]
enum Kind {
    /// Right or wrong.
    Match(Compare),
    Overlap(Compare),
    /// Whether the option or label read from the output is right.
    Parsed,
    /// Whether the likeliest option is right: by log-probability, or by that for each character.
    Likeliest {
        per_character: bool,
    },
    Corpus(Corpus),
}

pub struct Metric {
    pub name: &'static str,
    kind: Kind,
    /// The sound variant of one of HELM's metrics.
    pub twin: Option<&'static str>,
}

const fn metric(name: &'static str, kind: Kind) -> Metric {
    Metric { name, kind, twin: None }
}

const fn quirky(name: &'static str, kind: Kind, twin: &'static str) -> Metric {
    Metric { name, kind, twin: Some(twin) }
}

pub static CATALOGUE: &[Metric] = &[
    metric("exact_match", Kind::Match(matching::exact)),
    quirky("quasi_exact_match", Kind::Match(matching::quasi_exact), "normalized_match"),
    quirky("quasi_leave_articles_exact_match", Kind::Match(matching::quasi_with_articles), "normalized_match"),
    quirky("prefix_exact_match", Kind::Match(matching::prefix), "word_prefix_match"),
    quirky("quasi_prefix_exact_match", Kind::Match(matching::quasi_prefix), "word_prefix_match"),
    metric("exact_match_indicator", Kind::Match(matching::last_word)),
    quirky("final_number_exact_match", Kind::Match(matching::final_number), "numeric_match"),
    quirky("f1_score", Kind::Overlap(matching::set_f1), "token_f1"),
    metric("exact_set_match", Kind::Match(matching::exact_set)),
    metric("iou_set_match", Kind::Overlap(matching::iou_set)),
    metric("f1_set_match", Kind::Overlap(matching::f1_set)),
    metric("math_equiv", Kind::Match(latex::equivalent)),
    quirky("math_equiv_chain_of_thought", Kind::Match(latex::equivalent_in_boxes), "boxed_match"),
    quirky(
        "rouge_1",
        Kind::Overlap(|gold, output| rouge::ngrams(rouge::ascii_stems, 1, gold, output)),
        "unicode_rouge_1",
    ),
    quirky(
        "rouge_2",
        Kind::Overlap(|gold, output| rouge::ngrams(rouge::ascii_stems, 2, gold, output)),
        "unicode_rouge_2",
    ),
    quirky(
        "rouge_l",
        Kind::Overlap(|gold, output| rouge::subsequence(rouge::ascii_stems, gold, output)),
        "unicode_rouge_l",
    ),
    quirky("bleu_1", Kind::Overlap(|gold, output| bleu::single_order(1, gold, output)), "sentence_bleu"),
    quirky("bleu_4", Kind::Overlap(|gold, output| bleu::single_order(4, gold, output)), "sentence_bleu"),
    metric("normalized_match", Kind::Match(sound::normalized)),
    metric("word_prefix_match", Kind::Match(sound::word_prefix)),
    metric("contains_match", Kind::Match(sound::contains)),
    metric("numeric_match", Kind::Match(sound::numeric)),
    metric("boxed_match", Kind::Match(latex::boxed)),
    metric("token_f1", Kind::Overlap(|gold, output| rouge::ngrams(sound::content_tokens, 1, gold, output))),
    metric("unicode_rouge_1", Kind::Overlap(|gold, output| rouge::ngrams(rouge::unicode_stems, 1, gold, output))),
    metric("unicode_rouge_2", Kind::Overlap(|gold, output| rouge::ngrams(rouge::unicode_stems, 2, gold, output))),
    metric("unicode_rouge_l", Kind::Overlap(|gold, output| rouge::subsequence(rouge::unicode_stems, gold, output))),
    metric("sentence_bleu", Kind::Overlap(bleu::sentence)),
    metric("choice_match", Kind::Parsed),
    metric("label_match", Kind::Parsed),
    metric("acc", Kind::Likeliest { per_character: false }),
    metric("acc_norm", Kind::Likeliest { per_character: true }),
    metric("bleu", Kind::Corpus(Corpus::Bleu)),
    metric("chrf", Kind::Corpus(Corpus::Chrf)),
    metric("classification_macro_f1", Kind::Corpus(Corpus::MacroF1)),
    metric("classification_micro_f1", Kind::Corpus(Corpus::MicroF1)),
    metric("classification_weighted_f1", Kind::Corpus(Corpus::WeightedF1)),
    metric("label_macro_f1", Kind::Corpus(Corpus::ParsedMacroF1)),
    metric("bits_per_byte", Kind::Corpus(Corpus::BitsPerByte)),
    metric("perplexity", Kind::Corpus(Corpus::Perplexity)),
    metric("word_perplexity", Kind::Corpus(Corpus::WordPerplexity)),
    metric("byte_perplexity", Kind::Corpus(Corpus::BytePerplexity)),
    metric("logprob_per_byte", Kind::Corpus(Corpus::LogprobPerByte)),
];

/// The share of outputs from which no answer could be read.
const UNPARSED: &str = "unparsed";

fn find(name: &str) -> Option<&'static Metric> {
    CATALOGUE.iter().find(|metric| metric.name == name)
}

impl Metric {
    fn fits(&self, method: Method, metrics: &Metrics) -> bool {
        match self.kind {
            Kind::Corpus(corpus) if corpus.is_likelihood() => method == Method::LanguageModeling,
            _ if method == Method::LanguageModeling => false,
            Kind::Likeliest { per_character } => method.is_separate() || method == Method::Joint && !per_character,
            _ if method.is_separate() => self.name == "exact_match",
            Kind::Parsed if self.name == "choice_match" => method == Method::Joint,
            Kind::Parsed | Kind::Corpus(Corpus::ParsedMacroF1) => !metrics.labels.is_empty(),
            _ => true,
        }
    }
}

/// Checks a scenario's metrics, and completes them with the method's usual ones and with the sound twins.
pub fn resolve(metrics: &Metrics, method: Method) -> Result<Metrics> {
    if let Some(pattern) = &metrics.extract {
        regex::Regex::new(pattern)
            .map_err(|error| bad_input(format!("the pattern to extract is not valid: {error}")))?;
    }
    let usual: &[&str] = match method {
        _ if !metrics.accuracy.is_empty() => &[],
        Method::Generation if metrics.labels.is_empty() => &["normalized_match", "token_f1"],
        Method::Generation => &["label_match", "label_macro_f1"],
        Method::Joint => &["exact_match", "quasi_exact_match", "prefix_exact_match", "quasi_prefix_exact_match", "acc"],
        Method::SeparateOriginal | Method::SeparateCalibrated => &["exact_match", "acc", "acc_norm"],
        Method::LanguageModeling => {
            &["bits_per_byte", "perplexity", "word_perplexity", "byte_perplexity", "logprob_per_byte"]
        }
    };
    let mut names: IndexSet<&str> = metrics.accuracy.iter().map(String::as_str).chain(usual.iter().copied()).collect();
    for name in names.clone() {
        let metric = find(name).ok_or_else(|| unknown("metric", name, CATALOGUE.iter().map(|metric| metric.name)))?;
        if !metric.fits(method, metrics) {
            refuse!("the metric {name} does not apply to this task, whose method is {method}");
        }
        names.extend(if method == Method::Joint { Some("choice_match") } else { metric.twin });
    }
    Ok(Metrics { accuracy: names.into_iter().map(str::to_owned).collect(), ..metrics.clone() })
}

pub fn measures<'a>(clusters: &[Cluster<'a>], metrics: &Metrics) -> Vec<Measure<'a>> {
    let stored = |name: &str, direction| {
        Measure::mean((name, Family::Accuracy, direction, Range::Unit), clusters, |record| {
            record.scores.get(name).copied()
        })
    };
    let listed = metrics.accuracy.iter().map(|name| match find(name).map(|metric| metric.kind) {
        Some(Kind::Corpus(corpus)) => corpus.measure(name, clusters, metrics),
        _ => stored(name, Direction::Higher),
    });
    let keys = clusters.iter().flatten().flat_map(|record| record.scores.keys());
    let further: IndexSet<&String> = keys.filter(|key| !metrics.accuracy.contains(key)).collect();
    let direction = |name: &str| if name == UNPARSED { Direction::Lower } else { Direction::Higher };
    listed.chain(further.into_iter().map(|name| stored(name, direction(name)))).collect()
}
