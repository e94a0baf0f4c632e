//! Runs each trial in several processes at once. This process is the first of them.

use std::io;

use anyhow::Result;
use idlease_bench::{Contender, Outcome, Plan, recorder};
use idlease_client::Client;

use super::mode::Job;
use crate::child::{self, Child, Replies};

pub struct Processes {
    contenders: Vec<Contender>,
    workers: Vec<(Child, Replies)>,
}

impl Processes {
    /// Returns once every process has opened its sequences.
    pub fn start(job: &Job, client: &Client, count: usize) -> Result<Processes> {
        let contenders = job.contenders(client)?;
        let spawn = |_| Child::spawn("load-worker", job);
        let mut workers: Vec<_> = (1..count).map(spawn).collect::<Result<_>>()?;
        workers.iter_mut().try_for_each(|(_, replies)| child::expect(replies))?;
        Ok(Processes { contenders, workers })
    }

    /// Runs the job's mode at index `mode`.
    pub fn run(&mut self, mode: usize, plan: Plan) -> Result<Outcome> {
        for (worker, _) in &mut self.workers {
            child::send(&mut worker.input, &(mode, plan))?;
        }
        let mut all = self.contenders[mode].run(&plan)?;
        for (_, replies) in &mut self.workers {
            all.merge(child::expect(replies)?);
        }
        Ok(all)
    }
}

/// The life of a worker.
pub fn serve() -> Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    let job: Job = child::expect(&mut input)?;
    recorder::install(None)?;
    let contenders = job.contenders(&job.connect()?)?;
    child::send(&mut output, &())?;
    while let Some((mode, plan)) = child::receive::<(usize, Plan)>(&mut input)? {
        child::send(&mut output, &contenders[mode].run(&plan)?)?;
    }
    Ok(())
}
