//! Getting each request's response, from the cache or the model, and putting them in the records.

use std::collections::HashMap;
use std::ops::ControlFlow;

use anyhow::{Context, Result, bail};
use hepta_models::instruments::Lengths;
use hepta_models::{Generation, Model, Request, Response, Score, Sink, Text, Work};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::cache::{Cache, Key};
use super::plan::{Item, Plan};
use super::{ModelIdentity, Progress};
use crate::adapt::Method;
use crate::metrics::{Completion, Outcome, Record};
use crate::text::{hash_of, regex};

/// A batch of records, with the responses known so far and the distinct requests still to ask.
pub struct Pending {
    records: Vec<(Record, Vec<Key>)>,
    known: HashMap<Key, Response>,
    missing: Vec<Request>,
    /// For each missing request, its key and the first record that needs it.
    askers: Vec<(Key, usize)>,
}

#[derive(Serialize, Deserialize)]
pub struct Answered {
    pub record: Record,
    /// Of each sequence in the model's cost.
    pub lengths: Vec<Lengths>,
}

fn key(model: &ModelIdentity, request: &Request) -> Key {
    hash_of(&(&model.weights, model.description.as_ref().map(|description| &description.fingerprint), request))
}

/// Roughly the tokens to compute, for the time estimate.
pub fn rough_work(items: &[Item], model: &ModelIdentity, cache: &Cache) -> Result<f64> {
    let mut missing = Vec::new();
    for request in items.iter().flat_map(|item| &item.requests) {
        if cache.get::<IgnoredAny>(&key(model, request))?.is_none() {
            missing.push(request);
        }
    }
    Ok(estimate_tokens(&missing))
}

impl Pending {
    pub fn new(items: Vec<Item>, model: &ModelIdentity, cache: &Cache) -> Result<Self> {
        let (mut records, mut known, mut missing) = (Vec::new(), HashMap::new(), indexmap::IndexMap::new());
        for Item { record, requests } in items {
            let mut keys = Vec::new();
            for request in requests {
                let key = key(model, &request);
                match cache.get(&key)? {
                    Some(response) => drop(known.insert(key, response)),
                    None => drop(missing.entry(key).or_insert((request, records.len()))),
                }
                keys.push(key);
            }
            records.push((record, keys));
        }
        let (askers, missing) = missing.into_iter().map(|(key, (request, asker))| ((key, asker), request)).unzip();
        Ok(Self { records, known, missing, askers })
    }

    pub fn missing(&self) -> &[Request] {
        &self.missing
    }

    pub fn cached(&self) -> usize {
        self.known.len()
    }

    /// Names the instance behind an error about one of the missing requests.
    pub fn blame(&self, error: hepta_models::Error) -> anyhow::Error {
        let Some(index) = error.request() else { return error.into() };
        let Record { id, perturbation, .. } = &self.records[self.askers[index].1].0;
        let variant = perturbation.map(|perturbation| format!(" under {}", perturbation.name())).unwrap_or_default();
        anyhow::Error::from(error).context(format!("instance {id}{variant}"))
    }

    pub fn answer(
        mut self,
        plan: &Plan,
        model: &mut dyn Model,
        cache: &mut Cache,
        progress: &mut Progress,
    ) -> Result<(Vec<Answered>, Work)> {
        let mut sink = Collector { askers: &self.askers, known: &mut self.known, cache, progress, failure: None };
        let work = model.answer(&self.missing, &mut sink);
        // What was answered before a failure is kept for the next attempt.
        sink.failure.map_or_else(|| sink.cache.flush(), Err)?;
        let work = work.map_err(|error| self.blame(error))?;
        let mut answered = Vec::with_capacity(self.records.len());
        for (mut record, keys) in self.records {
            let responses = keys.iter().map(|key| self.known.get(key).context("the model left a request unanswered"));
            let responses = responses.collect::<Result<Vec<_>>>()?;
            if record.was_asked() {
                fill(&mut record, &responses, plan)?;
            }
            answered.push(Answered { record, lengths: responses.into_iter().flat_map(Lengths::of).collect() });
        }
        Ok((answered, work))
    }
}

struct Collector<'a> {
    askers: &'a [(Key, usize)],
    known: &'a mut HashMap<Key, Response>,
    cache: &'a mut Cache,
    progress: &'a mut Progress,
    failure: Option<anyhow::Error>,
}

impl Sink for Collector<'_> {
    fn response(&mut self, index: usize, response: Response) -> ControlFlow<()> {
        let key = self.askers[index].0;
        self.failure = self.cache.put(key, &response).err();
        self.known.insert(key, response);
        if self.failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn progress(&mut self, done: f64) {
        self.progress.advance(done);
    }
}

/// Counts a shared prefix once, four bytes as a token, and a generation as half its limit.
fn estimate_tokens(requests: &[&Request]) -> f64 {
    fn parts(text: &Text) -> (&str, usize) {
        match text {
            Text::Plain(text) => (text, 0),
            Text::Chat(turns) => (turns.last().map_or("", |turn| &turn.content), 0),
            Text::Tokens(tokens) => ("", tokens.len()),
        }
    }
    let (mut prompts, mut tokens) = (Vec::new(), 0);
    for request in requests {
        let (prompt, rest) = match request {
            Request::Generate(request) => (&request.prompt, request.max_tokens.div_ceil(2)),
            Request::Score(request) => (
                &request.context,
                request.continuations.iter().map(parts).map(|(text, ids)| text.len() / 4 + ids).sum(),
            ),
        };
        prompts.push(parts(prompt).0);
        tokens += parts(prompt).1 + rest;
    }
    prompts.sort_unstable();
    let unshared = |(before, prompt): (&&str, &&str)| {
        prompt.len() - before.bytes().zip(prompt.bytes()).take_while(|(a, b)| a == b).count()
    };
    (tokens + std::iter::once(&"").chain(&prompts).zip(&prompts).map(unshared).sum::<usize>() / 4) as f64
}

fn fill(record: &mut Record, responses: &[&Response], plan: &Plan) -> Result<()> {
    let (mut generations, mut scores): (Vec<&Generation>, Vec<&[Score]>) = Default::default();
    for response in responses {
        match response {
            Response::Generation(generation) => generations.push(generation),
            Response::Scores(each) => scores.push(each),
        }
    }
    let all_scores = || scores.iter().copied().flatten();
    record.cost = Some(responses.iter().map(|response| response.cost()).sum());
    record.prompt_tokens = generations
        .iter()
        .map(|each| each.prompt_tokens)
        .chain(all_scores().map(|each| each.context_tokens))
        .next()
        .unwrap_or(0);
    record.output_tokens = generations.iter().map(|generation| generation.output_tokens).sum();
    record.spanning_tokens = all_scores().filter(|score| score.spans_join).count();
    let logprobs = |scores: &&[Score]| scores.iter().map(|score| score.logprob).collect();
    let prompt = &plan.scenario.prompt;
    record.outcome = match (prompt.method, &generations[..], &scores[..]) {
        (Method::Generation, [_, ..], []) => {
            generations.sort_by(|a, b| b.logprob.total_cmp(&a.logprob));
            let completion = |generation: &&Generation| Completion {
                text: generation.text.clone(),
                logprob: Some(generation.total_logprob),
                tokens: generation.output_tokens,
                finish: Some(generation.finish),
                ..Completion::default()
            };
            Outcome::Generated { completions: generations.iter().map(completion).collect() }
        }
        (Method::Joint, [only], []) => {
            let labels = prompt.labels(record.references.len())?;
            Outcome::Joint { text: only.text.clone(), labels, logprobs: only.option_logprobs.clone() }
        }
        (Method::SeparateOriginal | Method::SeparateCalibrated, [], [own, baseline @ ..]) => Outcome::Separate {
            logprobs: logprobs(own),
            tokens: own.iter().map(|score| score.scored_tokens).collect(),
            baselines: baseline.first().map(logprobs),
        },
        (Method::LanguageModeling, [], _) => {
            // A scenario that cleans its text can have the original counted instead.
            let text = record.extra.remove("original");
            let text = text.as_ref().and_then(|text| text.as_str()).unwrap_or(&record.input);
            Outcome::Likelihood {
                logprob: all_scores().map(|score| score.logprob).sum(),
                tokens: all_scores().map(|score| score.scored_tokens).sum(),
                bytes: text.len(),
                words: regex!(r"\s+").split(text).count(),
            }
        }
        _ => bail!("the model gave the wrong kind of response for instance {}", record.id),
    };
    Ok(())
}
