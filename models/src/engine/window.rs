//! Drives one window of requests through the scheduler and the decoder.

use std::ops::{ControlFlow, Range};

use rayon::prelude::*;

use super::Limits;
use super::job::{Job, alternatives};
use super::sample::{self, Dice};
use crate::arch::Forward;
use crate::backend::{Query, Readout};
use crate::cost::Prices;
use crate::instruments::StepShape;
use crate::plan::{Read, Scheduler, Sequence};
use crate::{Alternative, Cost, Error, Finish, Generation, Request, Response, Result, Score, Sink, Tokenizer};

/// A job under way.
struct Task<'a> {
    job: &'a Job,
    /// The index of its request in the window.
    request: usize,
    dice: Option<Dice>,
    /// One for each row read so far.
    picks: Vec<Pick>,
    generated: Vec<u32>,
    finish: Option<Finish>,
}

/// The token that was scored or chosen at one position.
struct Pick {
    token: u32,
    logprob: f64,
    likeliest: bool,
    alternatives: Vec<Alternative>,
}

pub struct Window<'a> {
    tokenizer: &'a Tokenizer,
    prices: Prices,
    requests: &'a [Request],
    /// The index in the batch of the window's first request.
    offset: usize,
    tasks: Vec<Task<'a>>,
    /// Each request's tasks, and how many of them are unfinished.
    parts: Vec<(Range<usize>, usize)>,
}

impl<'a> Window<'a> {
    pub fn new(tokenizer: &'a Tokenizer, requests: &'a [Request], offset: usize, jobs: &'a [Vec<Job>]) -> Self {
        let (mut tasks, mut parts) = (Vec::new(), Vec::new());
        for (request, jobs) in jobs.iter().enumerate() {
            parts.push((tasks.len()..tasks.len() + jobs.len(), jobs.len()));
            tasks.extend(jobs.iter().map(|job| {
                let dice = match (job, &requests[request]) {
                    (Job::Generate { prompt, .. }, Request::Generate(request))
                        if request.sampling.temperature > 0.0 =>
                    {
                        Some(Dice::new(&request.sampling, prompt))
                    }
                    _ => None,
                };
                Task { job, request, dice, picks: Vec::new(), generated: Vec::new(), finish: None }
            }));
        }
        Self { tokenizer, prices: Prices::new(&tokenizer.config), requests, offset, tasks, parts }
    }

    /// Reports progress across `share`, and adds each step's cost to `computed`.
    pub fn run(
        mut self,
        decoder: &mut dyn Forward,
        limits: Limits,
        sink: &mut dyn Sink,
        share: Range<f64>,
        computed: &mut Cost,
    ) -> Result<ControlFlow<()>> {
        let sequences: Vec<Sequence> = self.tasks.iter().map(|task| task.job.sequence()).collect();
        let mut scheduler = limits.scheduler(&sequences);
        let mut estimate = Estimate::new(&scheduler, &sequences, self.prices.read_share());

        while let Some(step) = scheduler.step() {
            let queries: Vec<Query> = step.reads.iter().map(|reads| self.query(reads)).collect();
            let readouts = decoder.forward(&step, &queries)?;
            *computed += self.prices.step(&StepShape::of(&step));
            estimate.advance(step.len(), step.reads.len());

            let picks: Vec<Result<Vec<Pick>>> =
                step.reads.par_iter().zip(&readouts).map(|(reads, readout)| self.picks(reads, readout)).collect();
            for (reads, picks) in step.reads.iter().zip(picks) {
                for (read, pick) in reads.iter().zip(picks?) {
                    let (token, sequence) = (pick.token, sequences[read.sequence]);
                    let finished = self.record(read.sequence, pick)?;
                    scheduler.reply(read.sequence, (!finished).then_some(token));
                    let task = &self.tasks[read.sequence];
                    if matches!(task.job, Job::Generate { .. }) {
                        sink.token(self.offset + task.request);
                    }
                    if finished {
                        estimate.finish(sequence.growth, task.generated.len().saturating_sub(1));
                        if self.deliver(task.request, sink)?.is_break() {
                            return Ok(ControlFlow::Break(()));
                        }
                    }
                }
            }
            sink.progress(share.start + (share.end - share.start) * estimate.fraction());
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The token that a read scores; a generation has none.
    fn target(&self, read: &Read) -> Option<u32> {
        match self.tasks[read.sequence].job {
            Job::Score { scored, .. } => Some(scored.tokens[read.position + 1]),
            Job::Generate { .. } => None,
        }
    }

    fn alternatives_wanted(&self, task: &Task) -> usize {
        match task.job {
            Job::Score { option: Some(_), .. } => 0,
            _ => alternatives(&self.requests[task.request]),
        }
    }

    fn query(&self, reads: &[Read]) -> Query {
        let mut tasks = reads.iter().map(|read| &self.tasks[read.sequence]);
        Query {
            targets: reads.iter().filter_map(|read| self.target(read)).collect(),
            whole: tasks.any(|task| task.dice.is_some() || self.alternatives_wanted(task) > 0),
        }
    }

    fn picks(&self, reads: &[Read], readout: &Readout) -> Result<Vec<Pick>> {
        let mut target_logits = readout.target_logits.iter().copied();
        let pick = |read: &Read| {
            let task = &self.tasks[read.sequence];
            let not_finite = Error::NotFinite { index: self.offset + task.request };
            if !readout.log_total.is_finite() {
                return Err(not_finite);
            }
            let scored = self.target(read).and_then(|token| Some((token, target_logits.next()?)));
            let (token, logit) = match (scored, task.dice, &self.requests[task.request]) {
                (Some(scored), ..) => scored,
                (None, Some(dice), Request::Generate(request)) => {
                    let roll = dice.roll(read.position);
                    let token = sample::draw(&readout.logits, readout.best_logit, &request.sampling, roll);
                    (token, readout.logits[token as usize])
                }
                _ => (readout.best, readout.best_logit),
            };
            if !logit.is_finite() {
                return Err(not_finite);
            }
            let alternatives = self.alternatives(readout, self.alternatives_wanted(task))?;
            Ok(Pick { token, logprob: readout.logprob(logit), likeliest: token == readout.best, alternatives })
        };
        reads.iter().map(pick).collect()
    }

    fn alternatives(&self, readout: &Readout, count: usize) -> Result<Vec<Alternative>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let alternative = |token: u32| {
            let logprob = readout.logprob(readout.logits[token as usize]);
            Ok(Alternative { token, text: self.tokenizer.decode_output(&[token])?, logprob })
        };
        sample::likeliest(&readout.logits, count).into_iter().map(alternative).collect()
    }

    /// Returns whether the task is now finished.
    fn record(&mut self, task: usize, pick: Pick) -> Result<bool> {
        let task = &mut self.tasks[task];
        let token = pick.token;
        task.picks.push(pick);
        let (Job::Generate { max_tokens, .. }, Request::Generate(request)) = (task.job, &self.requests[task.request])
        else {
            return Ok(task.picks.len() == task.job.sequence().read);
        };
        task.generated.push(token);
        let out_of_tokens = (task.generated.len() == *max_tokens).then_some(Finish::Length);
        task.finish = self.tokenizer.finish(&task.generated, &request.stop, request.ignore_eos)?.or(out_of_tokens);
        Ok(task.finish.is_some())
    }

    /// Notes that one of a request's tasks has finished, and hands over its response after the last.
    fn deliver(&mut self, request: usize, sink: &mut dyn Sink) -> Result<ControlFlow<()>> {
        let (range, unfinished) = &mut self.parts[request];
        *unfinished -= 1;
        if *unfinished > 0 {
            return Ok(ControlFlow::Continue(()));
        }
        let range = range.clone();
        let response = self.response(&self.requests[request], &self.tasks[range.clone()])?;
        self.tasks[range].iter_mut().for_each(|task| task.picks = Vec::new());
        Ok(sink.response(self.offset + request, response))
    }

    fn response(&self, request: &Request, tasks: &[Task]) -> Result<Response> {
        let total = |picks: &[Pick]| picks.iter().fold(0.0, |sum, pick| sum + pick.logprob);
        let listed = |picks: &[Pick]| {
            picks.iter().map(|pick| pick.alternatives.clone()).filter(|listed| !listed.is_empty()).collect()
        };
        let Request::Generate(request) = request else {
            let score = |Task { job, picks, .. }: &Task| {
                let fed = job.positions();
                Score {
                    logprob: total(picks),
                    greedy: picks.iter().all(|pick| pick.likeliest),
                    context_tokens: fed + 1 - picks.len(),
                    scored_tokens: picks.len(),
                    spans_join: matches!(job, Job::Score { scored, .. } if scored.spans_join),
                    top_logprobs: listed(picks),
                    cost: self.prices.alone(fed, picks.len()),
                }
            };
            return Ok(Response::Scores(tasks.iter().map(score).collect()));
        };
        let option_logprob = |index: usize| {
            let spellings =
                tasks.iter().filter(|task| matches!(task.job, Job::Score { option, .. } if *option == Some(index)));
            spellings.map(|task| total(&task.picks)).fold(f64::NEG_INFINITY, log_add)
        };
        let Task { job, picks, generated, finish, .. } = &tasks[0];
        let finish = finish.unwrap_or_default();
        let (text, kept) = self.tokenizer.answer(generated, &request.stop, finish)?;
        let prompt_tokens = job.sequence().tokens.len();
        Ok(Response::Generation(Generation {
            text,
            finish,
            logprob: total(&picks[..kept]),
            total_logprob: total(picks),
            prompt_tokens,
            output_tokens: generated.len(),
            option_logprobs: (0..request.options.len()).map(option_logprob).collect(),
            top_logprobs: listed(picks),
            cost: self.prices.alone(prompt_tokens + generated.len() - 1, generated.len()),
        }))
    }
}

/// ln(e^a + e^b).
fn log_add(a: f64, b: f64) -> f64 {
    a.max(b) + libm::log1p(libm::exp(a.min(b) - a.max(b)))
}

/// How much of a window's work is done, in plain rows.
struct Estimate {
    read_share: f64,
    done: f64,
    tree: f64,
    /// The rows that all generations may feed.
    allowed: f64,
    /// The rows that the finished generations were allowed, and those that they fed.
    finished: (f64, f64),
}

impl Estimate {
    fn new(scheduler: &Scheduler, sequences: &[Sequence], read_share: f64) -> Self {
        let (rows, reads) = scheduler.rows_and_reads_left();
        let allowed = sequences.iter().map(|sequence| sequence.growth as f64).sum();
        Self { read_share, done: 0.0, tree: rows as f64 + reads as f64 * read_share, allowed, finished: (0.0, 0.0) }
    }

    fn advance(&mut self, rows: usize, reads: usize) {
        self.done += rows as f64 + reads as f64 * self.read_share;
    }

    fn finish(&mut self, allowed: usize, fed: usize) {
        self.finished = (self.finished.0 + allowed as f64, self.finished.1 + fed as f64);
    }

    /// Short answers finish first, so those still running are taken to be longer than the mean so far.
    fn fraction(&self) -> f64 {
        let (allowed, fed) = self.finished;
        let open = self.allowed - allowed;
        let expected = fed + open * (fed + 0.5 * open) / self.allowed.max(1.0);
        (self.done / (self.tree + expected * (1.0 + self.read_share))).min(1.0)
    }
}
