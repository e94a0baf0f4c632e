//! A lone caller of a strict sequence runs the feeder on its own thread.
//!
//! It would otherwise wake the client's thread, and be woken by it, which takes longer than a Redis
//! nearby does. The caller never sleeps or yields while it has the feeder, so it holds up nobody:
//! whatever would make it wait, it hands over to the feeder's task.

use std::sync::Arc;

use futures_util::FutureExt;
use idlease_broker::store::redis::on_this_thread;
use tokio::{runtime::Handle, task::unconstrained};

use super::{
    call::{Call, Request},
    driver::{Fed, FedState, Step},
};
use crate::buffer::inbox::Lendable;

pub(super) struct Lent {
    pub fed: Arc<Fed>,
    /// The client's, on which any timer or task of the lease must run.
    pub runtime: Handle,
}

impl Lendable for Lent {
    fn serve_here(&self) -> bool {
        // A thread that is ending cannot enter a runtime.
        if Handle::try_current().is_err_and(|error| error.is_thread_local_destroyed()) {
            return false;
        }
        let Some(mut state) = self.fed.state.try_lock() else { return false };
        let FedState { feeder, idle_until, handed_over } = &mut *state;
        let Some(task_wakes) = idle_until.take() else { return false };
        let (engine, _inside) = (&self.fed.engine, self.runtime.enter());
        feeder.step(&|| engine.now());
        let is_lease = |call: &mut Call| matches!(call.request, Request::Lease { .. });
        let Some(call) = feeder.calls().pop_if(is_lease) else { return false };

        let own = engine.clone();
        let mut lease = Box::pin(async move { call.run(&own.broker).await });
        let Some(done) = on_this_thread(|| unconstrained(&mut lease).now_or_never()) else {
            *handed_over = Some(lease);
            return false;
        };
        feeder.finish(done, engine.now());
        let step = feeder.step(&|| engine.now());
        let is_idle = matches!(step, Step::Wait { until, .. } if until >= task_wakes)
            && feeder.calls().is_empty();
        *idle_until = is_idle.then_some(task_wakes);
        is_idle
    }
}
