//! A seeded simulation of the real client and broker, on the in-memory model of the stores.
//!
//! Requests and replies are lost, late and repeated; Redis forgets, fails over and splits; clients
//! crash; an operator redefines, moves, restores and gives floors. No text may be printed twice,
//! and once all has healed, every client must get IDs again.
//!
//! `IDLEASE_SCHEDULES=1000000` runs more schedules, from `IDLEASE_FIRST_SEED` on, and
//! `IDLEASE_SEED=N` replays one, with a log.

mod link;
mod operator;
mod printed;
mod process;
mod world;

use std::time::Duration;

use idlease_client::Safeguard;
use link::Removed;
use printed::Printed;
use process::pause;
use world::{Operator, Setup, World};

type Scene = (Setup, Operator);

const SCENES: [Scene; 23] = [
    (Setup::Ledger, Operator::Idle),
    (Setup::AppendOnly, Operator::Idle),
    (Setup::Volatile, Operator::Idle),
    (Setup::Sql, Operator::Idle),
    (Setup::RestoredSql, Operator::Idle),
    (Setup::PromotedSql, Operator::Idle),
    (Setup::Sql, Operator::SkipsAhead),
    (Setup::Ledger, Operator::SkipsAhead),
    (Setup::Ledger, Operator::ManagesTenants),
    (Setup::AppendOnly, Operator::ManagesTenants),
    (Setup::Volatile, Operator::ManagesTenants),
    (Setup::Volatile, Operator::GivesFloors),
    (Setup::PromotedSql, Operator::GivesFloors),
    (Setup::Sql, Operator::Redefines),
    (Setup::Ledger, Operator::Redefines),
    (Setup::AppendOnly, Operator::Redefines),
    (Setup::Sql, Operator::Moves),
    (Setup::Ledger, Operator::Moves),
    (Setup::Ledger, Operator::RestoresLedger),
    (Setup::Ledger, Operator::CopiesLedger),
    (Setup::Volatile, Operator::Waits),
    // The setups whose safety takes the most steps come twice.
    (Setup::Ledger, Operator::Idle),
    (Setup::Ledger, Operator::RestoresLedger),
];

/// Runs one schedule, and returns what was printed or what went wrong.
fn run(seed: u64, scene: Scene, removed: Option<Removed>) -> Result<Printed, String> {
    // The broker's own jitter comes from this thread's generator.
    fastrand::seed(seed);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let schedule = async {
        let world = World::new(scene, removed).await;
        let clients = if scene.0 == Setup::RestoredSql { 1 } else { fastrand::usize(2..=4) };
        let clients: Vec<_> =
            (0..clients).map(|_| tokio::spawn(process::live(world.clone()))).collect();
        if scene.1 == Operator::GivesFloors {
            tokio::spawn(operator::give_floors(world.clone()));
        }
        for _ in 0..fastrand::u32(1..=4) {
            pause(1500).await;
            world.remember();
            pause(1500).await;
            let fault = async {
                pause(1500).await;
                world.inject_fault();
            };
            // A ledger that goes back unseen needs Redis to stay whole meanwhile.
            if matches!(scene.1, Operator::RestoresLedger | Operator::CopiesLedger) {
                operator::act(&world).await;
                fault.await;
            } else {
                tokio::join!(biased; operator::act(&world), fault);
            }
        }
        pause(2000).await;
        world.heal();
        if matches!(scene.1, Operator::Redefines | Operator::RestoresLedger) {
            tokio::spawn(operator::answer_where_hooks_cannot(world.clone()));
        }
        let finished = tokio::time::timeout(
            Duration::from_secs(if scene.1 == Operator::GivesFloors { 90 } else { 30 }),
            futures_util::future::join_all(clients),
        )
        .await;
        let printed = std::mem::take(&mut *world.printed.lock());
        printed.check()?;
        let outcomes = finished.map_err(|_| "no progress after healing".to_owned())?;
        outcomes.into_iter().for_each(Result::unwrap);
        Ok(printed)
    };
    runtime.unwrap().block_on(async {
        let ended = tokio::time::timeout(Duration::from_secs(600), schedule).await;
        ended.map_err(|_| "the operator never finished".to_owned())?
    })
}

fn scene_of(seed: u64) -> Scene {
    SCENES[seed as usize % SCENES.len()]
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect("a number"))
}

#[test]
fn no_schedule_repeats_an_id_and_all_make_progress_once_healed() {
    if setting("IDLEASE_SEED").is_some() {
        tracing_subscriber::fmt().without_time().with_test_writer().init();
    }
    let first = setting("IDLEASE_FIRST_SEED").unwrap_or(0);
    let all = first..first + setting("IDLEASE_SCHEDULES").unwrap_or(600);
    let seeds = setting("IDLEASE_SEED").map_or(all, |seed| seed..seed + 1);
    let failures = seeds.filter_map(|seed| {
        let failure = run(seed, scene_of(seed), None).err()?;
        Some(format!("IDLEASE_SEED={seed} {:?}: {failure}", scene_of(seed)))
    });
    let failures: Vec<_> = failures.inspect(|failure| println!("{failure}")).take(30).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_seed_replays_its_schedule() {
    for seed in 0..60 {
        // The generator ends in the same state only if it was asked just as often.
        let replay = || (run(seed, scene_of(seed), None), fastrand::get_seed());
        assert!(replay() == replay(), "IDLEASE_SEED={seed}");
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
        (Removed::Feeder(Safeguard::Report), Setup::Volatile),
        (Removed::Feeder(Safeguard::Drop), Setup::Sql),
    ] {
        let operator = match removed {
            Removed::Feeder(Safeguard::Drop) => Operator::SkipsAhead,
            Removed::Reports | Removed::Feeder(Safeguard::Report) => Operator::Waits,
            _ => Operator::Idle,
        };
        let setup = (setup, operator);
        let repeats =
            |&seed: &u64| run(seed, setup, Some(removed)).is_err_and(|f| f.contains("twice"));
        let seed = (0..20_000).find(repeats);
        println!("without {removed:?}: a duplicate at seed {seed:?}");
        let seed = seed.unwrap_or_else(|| panic!("no duplicate without {removed:?}"));
        assert_eq!(run(seed, setup, None).err(), None, "seed {seed} fails with {removed:?} too");
    }
}
