//! A batch through the planner alone, to learn its cost before any weights load.

use super::Batch;
use super::job::Job;
use crate::cost::Prices;
use crate::instruments::{Rehearsal, StepShape};
use crate::plan::Sequence;
use crate::{Request, Result};

impl Batch<'_> {
    /// With every generation as short as it can be, and as long.
    pub fn rehearse(mut self) -> Result<[Rehearsal; 2]> {
        let (prices, mut bounds) = (Prices::new(&self.tokenizer.config), [(); 2].map(|()| Rehearsal::default()));
        for (range, _) in std::mem::take(&mut self.windows) {
            let jobs = self.window_jobs(range.clone())?;
            for (rehearsal, shortest) in bounds.iter_mut().zip([true, false]) {
                let mut sequences: Vec<Sequence> = Vec::new();
                for (request, jobs) in self.requests[range.clone()].iter().zip(&jobs) {
                    let fixed = matches!(request, Request::Generate(own) if own.ignore_eos && own.stop.is_empty());
                    for job in jobs {
                        let whole = job.sequence();
                        let growth = if shortest && !fixed { 0 } else { whole.growth };
                        if !matches!(job, Job::Score { option: Some(_), .. }) {
                            rehearsal.alone += prices.alone(whole.tokens.len() + growth, whole.read + growth);
                        }
                        sequences.push(Sequence { growth, ..whole });
                    }
                }
                let mut scheduler = self.limits.scheduler(&sequences);
                while let Some(step) = scheduler.step() {
                    for read in step.reads.iter().flatten() {
                        let Sequence { tokens, growth, .. } = sequences[read.sequence];
                        scheduler.reply(read.sequence, (read.position + 1 < tokens.len() + growth).then_some(0));
                    }
                    let shape = StepShape::of(&step);
                    rehearsal.computed += prices.step(&shape);
                    rehearsal.steps.push(shape);
                }
            }
        }
        Ok(bounds)
    }
}
