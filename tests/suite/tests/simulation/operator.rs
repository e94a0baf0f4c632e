//! What a person does to the sequence and its stores while processes use them.

use std::{sync::Arc, time::Duration};

use idlease_broker::{
    Broker,
    import::{Import, System},
};
use idlease_client::{Alteration, Cause, Definition, Error, Floor, Period, Recovery, Result};

use crate::{
    link::{self, Route},
    printed::{PARTITIONS, Print, spelling},
    process::pause,
    world::{NAME, Operator, World},
};

/// Formats that can print each other's numbers, on the day and in the hour of the simulation.
const FORMATS: [&str; 18] = [
    "{seq}",
    "{seq:3}",
    "1{seq}",
    "2{seq:2}",
    "27{seq}",
    "{yy}{seq}",
    "a-{seq}",
    "a-1{seq}",
    "{partition}-{seq}",
    "{seq:hex}",
    "{seq:2}{check}",
    "{yy}{Q}{seq}",
    "INV-{FY}-{seq:4}",
    "{yyDDD}{seq:3:base36}",
    "INV-2027-{seq:4}",
    "INV-{yyyy}-{seq:4}",
    "{yyyyMMddHHmm}{seq:7}",
    "{yyyyMMddHHmmss}{seq:5}",
];

/// Does what the world's operator does between two faults.
pub async fn act(world: &Arc<World>) {
    let broker = link::broker(world, Route::Production);
    match world.operator {
        Operator::Idle | Operator::GivesFloors => {}
        Operator::Waits => pause(20_000).await,
        Operator::SkipsAhead => make_room_for_other_ids(world, &broker).await,
        Operator::ManagesTenants => manage_tenant(world, &broker).await,
        Operator::Redefines => redefine(world, &broker).await,
        Operator::Moves => {
            move_to_another_store(world, &broker).await;
            world.set_calm(false);
        }
        Operator::RestoresLedger => restore_ledger(world, &broker).await,
        Operator::CopiesLedger => share_redis_with_staging(world, &broker).await,
    }
}

/// Repeats a command until it is not cut short.
async fn insist<T, Run: Future<Output = Result<T>>>(mut command: impl FnMut() -> Run) -> Result<T> {
    loop {
        match command().await {
            Err(error) if error.is_retryable() => pause(100).await,
            outcome => return outcome,
        }
    }
}

/// Sets a floor a little above all IDs in use. As soon as that is done, another system fills in
/// the IDs beneath it that nobody has printed.
async fn make_room_for_other_ids(world: &World, broker: &Broker) {
    let definition = world.definition();
    let partition = fastrand::choice(PARTITIONS).filter(|_| definition.partitioned);
    let highest = || world.printed.lock().highest(partition, Period::NONE).unwrap_or(0);
    let (floor, is_for_all) = (highest() + fastrand::i64(1..300), fastrand::bool());
    let recovery = || match (Recovery::above(definition.clone(), Floor::serial(floor)), partition) {
        (recovery, Some(partition)) if !is_for_all => recovery.partition(partition),
        (recovery, _) => recovery.all_partitions(),
    };
    let is_done = match partition.filter(|_| fastrand::bool()).map(spelling) {
        Some(partition) => {
            insist(|| broker.set_partition(NAME, &partition, floor.into())).await.is_ok()
        }
        None => insist(|| broker.recover(recovery())).await.is_ok(),
    };
    if is_done {
        // A strict call that was answered before the floor was set may still be on its way back.
        tokio::time::sleep(Duration::from_millis(if definition.strict { 60 } else { 0 })).await;
        (highest() + 1..=floor)
            .for_each(|id| world.printed.lock().add(Print::of_id(partition, id)));
    }
}

/// Deletes a partition, or gives it a start that may lie far below what it has printed.
async fn manage_tenant(world: &World, broker: &Broker) {
    let partition = spelling(PARTITIONS[fastrand::usize(..PARTITIONS.len())]);
    let outcome = match fastrand::bool() {
        true => broker.delete_partition(NAME, &partition).await.map(drop),
        false => broker.set_partition(NAME, &partition, Floor::serial(fastrand::i64(0..300))).await,
    };
    tracing::info!(now = world.now(), partition, ?outcome);
}

/// Stands in for a floor hook: whenever the sequence has stopped, it gives what is in use.
pub async fn give_floors(world: Arc<World>) {
    let definition = world.definition().start(1);
    let is_empty = |error: &Error| error.to_string().contains("holds no sequence");
    loop {
        pause(1500).await;
        let broker = link::broker(&world, Route::Production);
        let partition = fastrand::choice(PARTITIONS).filter(|_| definition.partitioned);
        // Its floors are true only while nothing is leased, so it first makes sure of the stop.
        let status = broker.show(NAME, partition).await;
        if status.is_ok_and(|status| status.needs_floor.is_none()) {
            continue;
        }
        if broker.recover_restored().await.is_err_and(|error| !is_empty(&error)) {
            continue;
        }
        give_all_in_use(&world, &broker, definition.clone()).await;
    }
}

/// A name that is made anew in a zone behind its last needs the list of all numbers, whatever a
/// hook says. This does what its error says.
pub async fn answer_where_hooks_cannot(world: Arc<World>) {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        let broker = link::broker(&world, Route::Production);
        for partition in PARTITIONS.map(Some).into_iter().chain([None]) {
            if let Ok(status) = broker.show(NAME, partition).await
                && status.needs_floor == Some(Cause::ClockAhead)
            {
                give_all_in_use(&world, &broker, Definition::new(NAME)).await;
            }
        }
    }
}

async fn give_all_in_use(world: &World, broker: &Broker, definition: Definition) {
    let recovery = match world.printed.lock().column() {
        list if list.is_empty() => Recovery::above(definition, 0).all_partitions(),
        list => Recovery::listed(definition, list),
    };
    let outcome = broker.recover(recovery).await;
    tracing::info!(now = world.now(), ?outcome);
}

/// Alters the sequence, or deletes it and creates it as something else.
async fn redefine(world: &World, broker: &Broker) {
    if fastrand::u8(..3) == 0 {
        let format = FORMATS[fastrand::usize(..FORMATS.len())].to_owned();
        let alteration = match fastrand::u8(..6) {
            0 => Alteration::Width(fastrand::u8(3..9)),
            1 => Alteration::Max(1 << fastrand::u8(8..50)),
            2 => Alteration::Timezone(["Etc/GMT+9", "Etc/GMT-9"][fastrand::usize(..2)].to_owned()),
            3 => Alteration::FormatAndTimezone(format, "UTC".to_owned()),
            _ => Alteration::Format(format),
        };
        let altered = broker.alter(NAME, alteration).await;
        tracing::info!(now = world.now(), ?altered);
        return;
    }
    let mut definition = Definition::new(NAME);
    definition.partitioned = fastrand::u8(..4) == 0;
    if let Some(format) = fastrand::choice(FORMATS).filter(|_| fastrand::u8(..5) > 0) {
        definition = definition.format(format);
        definition.timezone =
            (format.contains("{yy") || format.contains("{FY")).then(|| "UTC".to_owned());
        definition.backdate = (format.contains("DDD") && fastrand::bool()).then(|| "2d".to_owned());
    }
    let _ = insist(|| broker.delete(NAME)).await;
    pause(300).await;
    let created = insist(|| broker.create_new(&definition)).await;
    tracing::info!(now = world.now(), ?definition.format, ?created);
    if created.is_ok() {
        world.set_definition(definition);
    }
}

/// Imports the sequence into the other store, or back, with no regard for who is using it.
async fn move_to_another_store(world: &Arc<World>, production: &Broker) {
    let other = link::broker(world, Route::OtherStore);
    let (from, to) =
        if world.moves().is_multiple_of(2) { (production, &other) } else { (&other, production) };
    let system = System::Idlease { ledger: None, prefix: String::new() };
    let import = Import {
        system,
        url: String::new(),
        names: Vec::new(),
        watch: Duration::ZERO,
        dry_run: false,
    };
    // It is refused for as long as the source moves, or needs a floor.
    for attempt in 1.. {
        // It takes so many requests that nearly every attempt is cut short.
        world.set_calm(attempt > 20);
        match to.import_from(Some(from), &import).await {
            Ok(_) => return world.count_move(),
            // The source is still in service, and its users would in the end exhaust it.
            Err(error) if attempt > 10 && error.to_string().contains("still moving") => {
                // A late request of an earlier attempt may yet retire it.
                world.outwait_late_requests().await;
                if from.open(NAME).await.is_ok() {
                    return;
                }
            }
            Err(error) => tracing::info!(now = world.now(), %error),
        }
        pause(200).await;
    }
}

/// Puts an older ledger back. Unless its timeline shows that, Redis must stay whole until the two
/// have been compared.
async fn restore_ledger(world: &World, broker: &Broker) {
    let is_visible = world.ledger.store.contents().timeline.is_some();
    if fastrand::u8(..4) == 0 && !is_visible {
        redefine(world, broker).await;
    }
    world.restore_ledger();
    pause(1000).await;
    if !is_visible {
        insist(|| broker.init()).await.unwrap();
        world.forget_copies();
    }
}

/// Lets processes with a copy of the ledger use production's Redis for a while.
async fn share_redis_with_staging(world: &Arc<World>, broker: &Broker) {
    let is_refused = world.copy_ledger();
    let staging = tokio::spawn(crate::process::stage(world.clone()));
    pause(4000).await;
    staging.abort();
    // A copy that looks like the original is seen only when the original next meets Redis.
    if !is_refused {
        world.outwait_late_requests().await;
        insist(|| broker.init()).await.unwrap();
        world.forget_copies();
    }
}
