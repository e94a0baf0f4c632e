//! A restored dump or a promoted standby of PostgreSQL is a new lineage.

use idlease_rig::{Commits, Postgres, Proxy, Redis, http::PATIENCE, wait_until};

use crate::{
    NEEDS_FLOOR, NOT_FOUND, assert_above, assert_no_repeats, assert_says, side_by_side, site::Site,
};

/// Users of one database, each under a prefix of its own.
struct Users {
    /// Goes on taking IDs that the database will forget.
    busy: Site,
    /// Takes none that it will forget.
    idle: Site,
    /// As `busy`, with the database as the ledger of a Redis.
    cached: Site,
    redis: Redis,
}

impl Users {
    fn of(url: &str) -> Users {
        let redis = Redis::start();
        let [busy, idle] = ["busy", "idle"].map(|name| Site::on(url).with("IDLEASE_PREFIX", name));
        let cached = Site::on(redis.url()).with("IDLEASE_LEDGER", url);
        for site in [&busy, &idle, &cached] {
            site.ok("create orders");
            site.ok("next orders -n 5");
        }
        Users { busy, idle, cached, redis }
    }

    fn go_on(&self) {
        for site in [&self.busy, &self.cached] {
            site.ok("next orders -n 20000");
            site.ok("create later");
            site.ok("next later -n 7");
        }
    }

    fn assert_loss_is_seen(&self) {
        let Users { busy, idle, cached, redis } = self;
        let needs_a_floor = || {
            busy.refuses("next later", NOT_FOUND, "may have lost it");
            busy.refuses("next orders", NEEDS_FLOOR, "recover");
            busy.refuses("next later --create", NEEDS_FLOOR, "recover");
            busy.ok("recover orders --above 20005");
            assert_above(&busy.ok("next orders"), 20_005);
            busy.refuses("next later --create", NEEDS_FLOOR, "recover");
        };
        let resumes_on_the_users_word = || {
            idle.refuses("next orders", NEEDS_FLOOR, "recover");
            assert_says(&idle.text("recover --nothing-lost"), "orders: running");
            assert_above(&idle.ok("next orders"), 5);
            assert_eq!(idle.ok("next new --create"), ["1"]);
        };
        let resumes_by_redis = || {
            assert_above(&cached.ok("next orders"), 20_005);
            redis.run(&["FLUSHALL"]);
            assert_above(&cached.ok("next orders"), 20_006);
            assert_above(&cached.ok("next later --create"), 7);
            assert_eq!(cached.ok("next new --create"), ["1"]);
        };
        side_by_side(&[&needs_a_floor, &resumes_on_the_users_word, &resumes_by_redis]);
    }
}

#[test]
fn a_restored_dump_needs_a_floor_unless_redis_is_whole() {
    let postgres = Postgres::start();
    let users = Users::of(&postgres.url());
    let dump = postgres.dump();
    users.go_on();
    postgres.restore(&dump, "postgres");
    users.assert_loss_is_seen();
}

/// Returns the users of a standby that has taken its primary's place.
fn fail_over(commits: Commits) -> (Users, Proxy, Postgres) {
    let mut primary = Postgres::start();
    let (standby, address) = (primary.standby(commits), Proxy::to(primary.port()));
    let users = Users::of(&primary.url_through(address.port()));
    if commits == Commits::Asynchronous {
        standby.catch_up(&primary);
        standby.lag();
    }
    users.go_on();
    primary.kill();
    let promoted = standby.promote();
    address.redirect(promoted.port());
    (users, address, promoted)
}

#[test]
fn a_lagging_standby_that_is_promoted_needs_a_floor_unless_redis_is_whole() {
    let (users, _address, _promoted) = fail_over(Commits::Asynchronous);
    users.assert_loss_is_seen();
}

#[test]
fn a_synchronous_standby_that_is_promoted_resumes() {
    let (users, _address, _promoted) = fail_over(Commits::Synchronous);
    users.redis.run(&["FLUSHALL"]);
    assert_eq!(users.busy.ok("next orders"), ["20006"]);
    for site in [&users.busy, &users.cached] {
        assert_above(&site.ok("next orders"), 20_005);
        assert_above(&site.ok("next later --create"), 7);
        assert_eq!(site.ok("next new --create"), ["1"]);
    }
}

#[test]
fn a_commit_whose_wait_for_the_standby_was_cancelled_is_not_used() {
    let mut primary = Postgres::start();
    let standby = primary.standby(Commits::Synchronous);
    let site = Site::on(primary.url());
    site.ok("create orders");
    let mut printed = site.ok("next orders -n 5");
    standby.lag();
    let hanging = site.with("IDLEASE_DEADLINE", "4").start("next orders -n 5");
    let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity \
                  WHERE wait_event = 'SyncRep' AND now() - query_start > '1.2 s'";
    wait_until("the commit is cancelled", PATIENCE, || primary.sql(cancel) == "t");
    printed.extend(hanging.wait().printed);
    primary.kill();

    let promoted = standby.promote();
    promoted.set("synchronous_standby_names", "");
    printed.extend(Site::on(promoted.url()).ok("next orders -n 5"));
    assert_no_repeats(&printed);
}
