//! Leasing. Counters of one sequence that wait at the same moment share one run of `lease.lua`.

use std::{fmt::Write as _, sync::Arc};

use super::{LEASE, Router, keys};
use crate::{
    Error, Result,
    store::{Guard, LeaseReply, LeaseRequest, Leased, Proof, RunId, batcher::Work},
};

/// How many batches of one sequence are under way at once. This keeps both ends busy, and leaves
/// the connection short queues for the other sequences.
pub(super) const WORKERS: usize = 4;

pub(super) struct Leases {
    pub router: Arc<Router>,
    pub keys: keys::Keys,
}

impl Work for Leases {
    type Request = LeaseRequest;
    type Reply = LeaseReply;

    /// Keeps Redis busy for under a millisecond.
    const SIZE: usize = 64;

    fn url(&self) -> &str {
        self.router.url()
    }

    fn group(&self, request: &LeaseRequest) -> u16 {
        keys::slot(&request.counter.sequence)
    }

    async fn run(&self, requests: &[LeaseRequest]) -> Result<Vec<LeaseReply>> {
        let (mut keys, mut arguments) = (Vec::new(), Vec::new());
        for request in requests {
            let label = request.counter.label();
            keys.extend(self.keys.of(&request.counter, &label));
            let opening = request.opening.as_ref().map(|opening| opening.guard.encode());
            arguments.extend([label, terms(request), opening.unwrap_or_default()]);
        }
        let replies: Vec<Option<String>> = self.router.run(&LEASE, &keys, &arguments).await?;
        let unreadable = || Error::Unreadable(format!("the reply of {} to a lease", self.url()));
        if replies.len() != requests.len() {
            return Err(unreadable());
        }
        let read = |text: Option<String>| match text {
            Some(text) => reply(&text).ok_or_else(unreadable),
            None => Ok(LeaseReply::Refused),
        };
        replies.into_iter().map(read).collect()
    }
}

/// The request's conditions and sizes as words, with a dash for each that is absent.
fn terms(request: &LeaseRequest) -> String {
    let LeaseRequest { revision, last, limit, least, most, reserve, opening, .. } = request;
    let proof = match request.proof {
        Proof::Run(run) => [Some(run.0), None, None],
        Proof::Epochs(floor, primary) => [None, floor.map(|epoch| epoch.0), Some(primary.0)],
    };
    let numbers = [Some(revision.0)].into_iter().chain(proof);
    let numbers = numbers.chain([*last, *limit, *least, *most].map(Some)).chain([*reserve]);
    let opening = opening.iter().flat_map(|first| [first.replaces.0, first.at_least].map(Some));
    let mut text = String::with_capacity(200);
    text.push_str(request.lineage.as_deref().unwrap_or("-"));
    for number in numbers.chain(opening) {
        let _ = match number {
            Some(number) => write!(text, " {number}"),
            None => text.write_str(" -"),
        };
    }
    text
}

fn reply(text: &str) -> Option<LeaseReply> {
    let (value, rest) = text.split_once(' ')?;
    let after: i64 = value.parse().ok()?;
    if rest.starts_with('{') {
        return Some(LeaseReply::Short(after, Box::new(Guard::decode("", rest).ok()?)));
    }
    let mut numbers = rest.split(' ').map(|number| number.parse::<i64>().ok());
    let [step, ceiling, run] = [numbers.next()??, numbers.next()??, numbers.next()??];
    Some(LeaseReply::Leased(Leased { after, through: after + step, ceiling, run: RunId(run) }))
}
