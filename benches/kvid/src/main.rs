//! Times idlease beside kvid, against one Redis that it starts itself.

#[allow(dead_code)]
#[path = "../../src/report.rs"]
mod report;

use std::{
    env,
    future::poll_fn,
    pin::pin,
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::Result;
use idlease_bench::{
    Contender, Plan, Sink, Taken, Taker, Throwaway,
    display::plural,
    interrupt,
    product::{self, Call},
    recorder,
};
use idlease_client::Definition;
use idlease_rig::Redis;
use kvid::KvId;
use tokio::runtime::{Handle, Runtime};

/// Set for the process that measures.
const STORE_VARIABLE: &str = "IDLEASE_KVID_STORE";

static IDS: KvId = KvId::const_new("bench");

fn main() -> ExitCode {
    interrupt::main(|| env::var(STORE_VARIABLE).map_or_else(|_| relaunch(), compare))
}

/// kvid finds Redis only through the environment, which safe code can set only for a new process.
fn relaunch() -> Result<bool> {
    let redis = Redis::start();
    let mut command = Command::new(env::current_exe()?);
    command.env_clear().env("R_NODE", format!("127.0.0.1:{}", redis.port()));
    Ok(command.env(STORE_VARIABLE, redis.url()).status()?.success())
}

fn compare(url: String) -> Result<bool> {
    recorder::install(None)?;
    let runtime = Runtime::new()?;
    runtime.block_on(xboot::init())?;
    let (store, handle) = (Throwaway::connect(url, None)?, runtime.handle().clone());
    let ours = product::next(store.sequence(Definition::new("next"))?, Call::Async);
    let kvid = ("kvid", &Contender::each(move || Kvid(handle.clone())));

    let report = report::Report::begin(9);
    for threads in [1, 2, 8] {
        let measure = format!("next, async, {}", plural(threads, "thread"));
        report.race(
            &measure,
            None,
            &Plan::flat(threads, Duration::from_millis(100)),
            &ours,
            kvid,
        )?;
    }
    Ok(true)
}

/// kvid refills in tasks that it spawns. This runtime gives them idle threads, as idlease has.
struct Kvid(Handle);

impl Taker for Kvid {
    async fn take(&mut self, calls: u64, sink: &mut impl Sink) -> Taken {
        let mut burst = pin!(async {
            for made in 0..calls {
                sink.id(IDS.next().await.map_err(|error| (made, error.into()))? as i64);
            }
            Ok(())
        });
        poll_fn(|context| {
            let _entered = self.0.enter();
            burst.as_mut().poll(context)
        })
        .await
    }
}
