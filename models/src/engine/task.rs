//! A job under way.

use super::job::Job;
use super::sample::Dice;
use crate::{Alternative, Finish, Request, Result, Tokenizer};

pub struct Task<'a> {
    pub job: &'a Job,
    /// The index of its request in the window.
    pub request: usize,
    pub dice: Option<Dice>,
    /// One for each row read so far.
    pub picks: Vec<Pick>,
    pub generated: Vec<u32>,
    pub finish: Option<Finish>,
    pub done: bool,
}

/// The token that was scored or chosen at one position.
pub struct Pick {
    pub token: u32,
    pub logprob: f64,
    pub likeliest: bool,
    pub alternatives: Vec<Alternative>,
}

impl<'a> Task<'a> {
    pub fn new(job: &'a Job, index: usize, request: &Request) -> Self {
        let dice = match (job, request) {
            (Job::Generate { prompt, .. }, Request::Generate(request)) if request.sampling.temperature > 0.0 => {
                Some(Dice::new(&request.sampling, prompt))
            }
            _ => None,
        };
        Self { job, request: index, dice, picks: Vec::new(), generated: Vec::new(), finish: None, done: false }
    }

    /// The token that is scored at a position; a generation has none.
    pub fn target(&self, position: usize) -> Option<u32> {
        match self.job {
            Job::Score { scored, .. } => Some(scored.tokens[position + 1]),
            Job::Generate { .. } => None,
        }
    }

    pub fn record(&mut self, pick: Pick, request: &Request, tokenizer: &Tokenizer) -> Result<()> {
        let token = pick.token;
        self.picks.push(pick);
        let (Job::Generate { max_tokens, .. }, Request::Generate(request)) = (self.job, request) else {
            self.done = self.picks.len() == self.job.sequence().read;
            return Ok(());
        };
        self.generated.push(token);
        let out_of_tokens = (self.generated.len() == *max_tokens).then_some(Finish::Length);
        self.finish = tokenizer.finish(&self.generated, &request.stop, request.ignore_eos)?.or(out_of_tokens);
        self.done = self.finish.is_some();
        Ok(())
    }
}
