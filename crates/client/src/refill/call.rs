//! The calls to the broker that a feeder asks for, and their outcomes.

use std::sync::{Arc, atomic::AtomicI64};

use idlease_broker::{Broker, Counter, Lease, Period, Result, Segment, Want};

use crate::buffer::inbox::Moment;

/// A counter, and the highest floor that it has told of. A lease in flight shares both with its
/// feeder, so the floor still binds if the lease arrives after its period has ended.
#[derive(Debug)]
pub(crate) struct HeldCounter {
    pub counter: Counter,
    pub floor: AtomicI64,
}

pub(crate) struct Call {
    pub held: Arc<HeldCounter>,
    pub request: Request,
}

pub(crate) enum Request {
    Lease { want: Want, sent: Moment },
    Check,
    TopUp { wish: u64 },
    Sweep { keep: Period },
    GiveBack { tail: Segment },
}

pub(crate) struct Done {
    pub held: Arc<HeldCounter>,
    pub outcome: Outcome,
}

pub(crate) enum Outcome {
    Leased { result: Result<Option<Lease>>, sent: Moment },
    Checked(Result<()>),
    ToppedUp(Result<()>),
    Swept(Result<()>),
    GaveBack { count: u64, is_back: bool },
}

impl Call {
    pub async fn run(self, broker: &Broker) -> Done {
        let counter = &self.held.counter;
        let outcome = match self.request {
            Request::Lease { want, sent } => {
                Outcome::Leased { result: broker.lease(counter, want).await, sent }
            }
            // The rare calls are boxed, so that their size is not allocated for each lease.
            Request::Check => Outcome::Checked(Box::pin(broker.check(counter)).await),
            Request::TopUp { wish } => {
                Outcome::ToppedUp(Box::pin(broker.top_up(counter, wish)).await)
            }
            Request::Sweep { keep } => Outcome::Swept(Box::pin(broker.sweep(counter, keep)).await),
            Request::GiveBack { tail } => {
                let is_back = Box::pin(broker.give_back(counter, &tail)).await.unwrap_or(false);
                Outcome::GaveBack { count: tail.size(), is_back }
            }
        };
        Done { held: self.held, outcome }
    }
}
