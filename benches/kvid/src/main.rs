//! Runs kvid, idlease and a bare `fetch_add` in turn, against one Redis that it starts itself.

use std::{
    env,
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::Result;
use idlease_bench::{
    Contender, Plan, Sink, Taken, Taker, Throwaway, baseline, display, interleave, interrupt,
    product::{self, Call},
    recorder, repeat,
};
use idlease_client::Definition;
use idlease_rig::Redis;
use kvid::KvId;
use tokio::runtime::{Handle, Runtime};

const THREADS: [usize; 3] = [1, 2, 8];
const ROUNDS: u32 = 9;
const TRIAL: Duration = Duration::from_millis(200);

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
    // kvid refills in spawned tasks. They get idle threads, as idlease's refill does.
    let runtime = Runtime::new()?;
    runtime.block_on(xboot::init())?;
    let (store, handle) = (Throwaway::connect(url, None)?, runtime.handle().clone());
    let entrants = [
        baseline::fetch_add(),
        product::next(store.sequence(Definition::new("next"))?, Call::Async),
        Contender::each(move || Kvid(handle.clone())),
    ];

    let row = |threads: usize| {
        let rates = interleave(&entrants, ROUNDS, |each| each.rate(&Plan::flat(threads, TRIAL)))?;
        let cell = |&rate: &f64| format!("{}/s ({:.2}×)", display::count(rate), rate / rates[0]);
        Ok([threads.to_string()].into_iter().chain(rates.iter().map(cell)).collect())
    };
    let rows: Vec<Vec<String>> = THREADS.into_iter().map(row).collect::<Result<_>>()?;
    display::print_table(["Threads", "bare fetch_add", "idlease next", "kvid next"], rows)?;
    Ok(true)
}

struct Kvid(Handle);

impl Taker for Kvid {
    async fn take(&mut self, calls: u64, sink: &mut impl Sink) -> Taken {
        repeat!(calls, IDS.next().await, |id| sink.id(id as i64))
    }

    fn runtime(&self) -> Option<Handle> {
        Some(self.0.clone())
    }
}
