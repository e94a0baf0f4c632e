//! What a person does to the sequence while processes use it.

use std::{sync::Arc, time::Duration};

use idlease_client::{Floor, Period};
use tokio::time::sleep;

use crate::{
    link,
    printed::{PARTITIONS, Print},
    world::World,
};

/// How long running clients may take to hear of a change, when one call of theirs times out.
const HEARD: Duration = Duration::from_secs(4);

/// Sets a floor a little above all IDs in use. Once clients have heard of it, another system fills
/// in the IDs beneath it that nobody has printed.
pub async fn make_room_for_other_ids(world: &Arc<World>) {
    let highest = |partition| world.printed.lock().highest(Some(partition), Period::NONE);
    let floor =
        PARTITIONS.into_iter().filter_map(highest).max().unwrap_or(0) + fastrand::i64(1..300);
    let broker = link::broker(world, true);
    while broker.recover(idlease_client::Recovery::above(world.definition.clone(), Floor::serial(floor)).all_partitions()).await.is_err() {}
    sleep(HEARD).await;
    for partition in PARTITIONS {
        for id in highest(partition).unwrap_or(0) + 1..=floor {
            world.printed.lock().add(Print::of_id(Some(partition), id));
        }
    }
}
