//! A seeded simulation of the real broker, on the in-memory model of the stores.
//!
//! Requests and replies are lost, late and repeated; Redis forgets, fails over and splits; clients
//! crash. No ID may be handed out twice, and once all has healed, every client must get IDs again.
//!
//! `IDLEASE_SCHEDULES=1000000` runs more schedules, and `IDLEASE_SEED=N` replays one, with a log.

mod client;
mod link;
mod world;

use std::time::Duration;

use link::Removed;
use tokio::time::sleep;
use world::{Setup, World};

const SETUPS: [Setup; 5] =
    [Setup::Ledger, Setup::AppendOnly, Setup::Volatile, Setup::Sql, Setup::RestoredSql];

/// Runs one schedule, and returns what went wrong.
fn run(seed: u64, setup: Setup, removed: Option<Removed>) -> Result<(), String> {
    // The broker's own jitter comes from this thread's generator.
    fastrand::seed(seed);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let world = World::new(setup, removed).await;
        let clients = if setup == Setup::RestoredSql { 1 } else { fastrand::usize(2..=4) };
        let clients: Vec<_> =
            (0..clients).map(|_| tokio::spawn(client::live(world.clone()))).collect();
        for _ in 0..fastrand::u32(1..=4) {
            sleep(Duration::from_millis(fastrand::u64(..1500))).await;
            world.remember();
            sleep(Duration::from_millis(fastrand::u64(..1500))).await;
            world.inject_fault();
        }
        sleep(Duration::from_millis(fastrand::u64(..2000))).await;
        world.heal();
        let finished =
            tokio::time::timeout(Duration::from_secs(30), futures_util::future::join_all(clients))
                .await;
        world.check_distinct()?;
        let outcomes = finished.map_err(|_| "no progress after healing".to_owned())?;
        outcomes.into_iter().try_for_each(Result::unwrap)
    })
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect("a number"))
}

#[test]
fn no_schedule_repeats_an_id_and_all_make_progress_once_healed() {
    if setting("IDLEASE_SEED").is_some() {
        tracing_subscriber::fmt().without_time().with_test_writer().init();
    }
    // Rare schedules that each need a guard which the first few thousand do not.
    let rare = [21_036, 158_271, 935_115];
    let all = 0..setting("IDLEASE_SCHEDULES").unwrap_or(3000);
    for seed in setting("IDLEASE_SEED").map_or(all.chain(rare).collect(), |seed| vec![seed]) {
        let setup = SETUPS[(seed % 5) as usize];
        if let Err(failure) = run(seed, setup, None) {
            panic!("IDLEASE_SEED={seed} ({setup:?}): {failure}");
        }
    }
}

#[test]
fn removing_any_one_guard_lets_a_duplicate_through() {
    for (removed, setup) in [
        (Removed::Lineage, Setup::Ledger),
        (Removed::MissingCounter, Setup::Ledger),
        (Removed::Ceiling, Setup::Ledger),
        (Removed::GuardRevision, Setup::Ledger),
        (Removed::OwnLastSegment, Setup::RestoredSql),
        (Removed::DiskWait, Setup::AppendOnly),
        (Removed::Reports, Setup::Volatile),
        (Removed::Registry, Setup::Volatile),
        (Removed::RecordRevision, Setup::Volatile),
        (Removed::Claim, Setup::Volatile),
    ] {
        let repeats =
            |&seed: &u64| run(seed, setup, Some(removed)).is_err_and(|f| f.contains("twice"));
        let seed = (0..5000).find(repeats);
        println!("without {removed:?}: a duplicate at seed {seed:?}");
        assert!(seed.is_some(), "no duplicate without {removed:?}");
    }
}
