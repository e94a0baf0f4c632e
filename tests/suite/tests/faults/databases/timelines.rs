//! What PostgreSQL shows of a restore or a promotion, to a user with the least grants.

use idlease_broker::store::{Revision, Timeline};
use idlease_rig::{Commits, PgBouncer, Postgres};
use idlease_suite::SqliteFile;

use super::*;
use crate::support::assert_fails;

const CREATE_USER: &str = "CREATE USER app PASSWORD 'secret'";

async fn start() -> (Postgres, LeaseRequest) {
    let postgres = Postgres::start();
    let (_, lease) = with_orders(&postgres.url()).await;
    postgres.sql(CREATE_USER);
    postgres.sql(&grants());
    (postgres, lease)
}

fn as_app(server: &idlease_rig::SqlServer) -> Arc<dyn Store> {
    open(&server.url_as("app", "secret"))
}

async fn timeline(store: &Arc<dyn Store>) -> Timeline {
    read(store).await.unwrap().timeline.unwrap()
}

/// Whether a lease and a write that depend on `timeline` are let through.
async fn admits(store: &Arc<dyn Store>, lease: &LeaseRequest, timeline: &Timeline) -> bool {
    let lease = LeaseRequest { lineage: Some(timeline.condition()), ..lease.clone() };
    let is_leased = take(store, &lease).await.unwrap().is_some();
    assert_eq!(store.write(&empty_write(&lease)).await, Ok(is_leased));
    let record = read(store).await.unwrap().record;
    let sequence = format!("new{}", fastrand::u64(..));
    let create = Write { sequence, revision: Revision(0), record, ..empty_write(&lease) };
    assert_eq!(store.write(&create).await, Ok(is_leased));
    is_leased
}

#[tokio::test]
async fn a_restored_dump_has_other_tables() {
    let (mut postgres, lease) = start().await;
    let first = timeline(&as_app(&postgres)).await;
    assert_eq!((first.number, first.is_synchronous, first.was_standby), (1, false, false));
    postgres.sql("VACUUM FULL");
    postgres.restart();
    let pooler = PgBouncer::start(&postgres);
    let store = as_app(&pooler);
    assert_eq!(timeline(&store).await, first);
    assert!(admits(&store, &lease, &first).await);

    let (mark, dump, fresh) =
        (store.pulse().await.unwrap().mark, postgres.dump(), Postgres::start());
    let copy = postgres.create_database("copy", "");
    fresh.sql(CREATE_USER);
    postgres.restore(&dump, "postgres");
    postgres.restore(&dump, "copy");
    fresh.restore(&dump, "postgres");
    for restored in [store, open(&copy), as_app(&fresh)] {
        let now = timeline(&restored).await;
        assert_ne!(now.tables, first.tables);
        assert_ne!(restored.pulse().await.unwrap().mark, mark);
        assert!(!admits(&restored, &lease, &first).await);
        assert!(admits(&restored, &lease, &now).await);
    }
}

#[tokio::test]
async fn a_promotion_shows_at_once() {
    let (primary, lease) = start().await;
    let standby = primary.standby(Commits::Asynchronous);
    let (before, after) = (as_app(&primary), as_app(&standby));
    let first = timeline(&before).await;
    take(&before, &lease).await.unwrap();
    standby.catch_up(&primary);
    standby.lag();
    assert_eq!(take(&before, &lease).await, Ok(Some(3)));
    assert_fails(read(&after).await, "unavailable", &["standby"]);
    assert_fails(take(&after, &lease).await, "unavailable", &["standby"]);

    let _promoted = standby.promote();
    assert_eq!(timeline(&after).await, Timeline { number: 2, was_standby: true, ..first.clone() });
    assert_eq!(read(&after).await.unwrap().cell.value, Some(2));
    assert_ne!(after.pulse().await.unwrap().mark, before.pulse().await.unwrap().mark);
    assert!(!admits(&after, &lease, &first).await);
}

#[tokio::test]
async fn synchronous_commits_are_part_of_the_condition() {
    let (primary, lease) = start().await;
    let _standby = primary.standby(Commits::Synchronous);
    let store = as_app(&primary);
    let (first, mark) = (timeline(&store).await, store.pulse().await.unwrap().mark);
    assert!(first.is_synchronous && admits(&store, &lease, &first).await);

    primary.set("synchronous_standby_names", "");
    assert_ne!(store.pulse().await.unwrap().mark, mark);
    assert!(!admits(&store, &lease, &first).await);
}

/// An old backup that is started as a standby, and promoted without having reached a primary.
#[tokio::test]
async fn a_server_that_streamed_nothing_was_no_standby() {
    let (mut primary, _) = start().await;
    let mut standby = primary.standby(Commits::Asynchronous);
    primary.kill();
    standby.restart();
    let promoted = standby.promote();
    let now = timeline(&as_app(&promoted)).await;
    assert_eq!((now.number, now.was_standby), (2, false));
}

/// Managed services withhold some functions.
#[tokio::test]
async fn a_restore_shows_even_where_the_timeline_is_hidden() {
    let (postgres, lease) = start().await;
    for function in ["pg_current_wal_lsn", "pg_control_system"] {
        postgres.sql(&format!("REVOKE EXECUTE ON FUNCTION {function} FROM PUBLIC"));
        let store = as_app(&postgres);
        let first = timeline(&store).await;
        assert_eq!((first.number, first.is_synchronous, first.was_standby), (0, false, false));
        assert!(admits(&store, &lease, &first).await);
        postgres.restore(&postgres.dump(), "postgres");
        assert!(!admits(&store, &lease, &first).await);
    }
}

#[tokio::test]
async fn a_database_without_a_timeline_meets_no_such_condition() {
    let file = SqliteFile::new();
    let (store, lease) = with_orders(&file.url()).await;
    assert_eq!(read(&store).await.unwrap().timeline, None);
    let lease = LeaseRequest { lineage: Some(String::new()), ..lease };
    assert_eq!(take(&store, &lease).await, Ok(None));
}
