//! Stores and their clients can start in any order, and wait for a free connection.

use std::net::TcpStream;

use idlease_rig::{MariaDb, Postgres, Redis, http::PATIENCE, wait_until};

use crate::{SETUP, UNAVAILABLE, assert_no_repeats, assert_says, site::Site};

/// Longer than any of these tests waits, even on a busy machine.
fn patient(site: &Site) -> Site {
    site.with("IDLEASE_DEADLINE", "120")
}

#[test]
fn a_command_says_what_it_waits_for() {
    let mut redis = Redis::with_aof();
    let site = Site::with_ledger(&redis);
    site.ok("create orders");
    redis.kill();
    let away = format!("{} is unavailable", redis.url());
    site.refuses("next orders --deadline 1", UNAVAILABLE, &away);
    let waiting = ["next orders", "create invoices"].map(|line| patient(&site).start(line));
    waiting.iter().for_each(|each| each.await_words(&format!("waiting up to 120s: {away}")));
    redis.restart();
    let [next, create] = waiting.map(|each| each.wait().ok());
    assert_eq!(next, ["1"]);
    assert_says(&create[0], "created");
}

#[test]
fn a_server_stays_up_until_its_store_comes() {
    let mut redis = Redis::start();
    let site = Site::with_ledger(&redis).with("IDLEASE_DEADLINE", "1");
    site.ok("create orders");
    redis.kill();
    let (server, mut stopped) = (site.serve(), site.serve());
    wait_until("its deadline has passed", PATIENCE, || {
        server.0.log().matches("waiting").count() > 1
    });
    assert_eq!(server.ask("GET /healthz", "").status, 200);
    server.ask("GET /readyz", "").problem(503, "unavailable");
    assert_eq!(server.next("orders", "").header("retry-after"), Some("1"));
    let resp = TcpStream::connect(("127.0.0.1", server.0.resp_port)).unwrap();
    assert_says(&std::io::read_to_string(resp).unwrap(), "-TRYAGAIN");
    stopped.0.terminate();
    stopped.0.await_clean_exit();

    redis.restart();
    server.await_readiness(200, "ready");
    assert_eq!(server.next("orders", "").ids(), ["1"]);
}

#[test]
fn a_server_that_waited_still_refuses_a_store_that_was_not_set_up() {
    let mut postgres = Postgres::start();
    postgres.kill();
    let server = Site::on(postgres.url()).start("serve");
    server.await_words("waiting");
    postgres.restart();
    let ended = server.wait();
    assert_eq!(ended.code, Some(SETUP), "{}", ended.stderr);
}

#[test]
fn a_redis_with_no_connection_left_is_waited_for() {
    let redis = Redis::with(&["--requirepass", "secret", "--maxclients", "8"]);
    let site = patient(&Site::on(redis.url_as("default", "secret")));
    site.ok("create orders");
    let crowd = [(); 20].map(|()| TcpStream::connect(("127.0.0.1", redis.port())).unwrap());
    let next = site.start("next orders");
    next.await_words("waiting");
    drop(crowd);
    assert_eq!(next.wait().ok(), ["1"]);
}

#[test]
fn more_commands_than_a_database_has_connections_all_succeed() {
    let (postgres, mariadb) = (Postgres::start(), MariaDb::start());
    postgres.sql("CREATE USER app PASSWORD 'secret' CONNECTION LIMIT 2");
    postgres.sql("GRANT ALL ON SCHEMA public TO app");
    mariadb.sql("CREATE USER app IDENTIFIED BY 'secret' WITH MAX_USER_CONNECTIONS 2");
    mariadb.sql("GRANT ALL ON idlease.* TO app");
    for url in [postgres.url_as("app", "secret"), mariadb.url_as("app", "secret")] {
        let site = patient(&Site::on(url));
        site.ok("create orders");
        let crowd = [(); 12].map(|()| site.start("next orders"));
        let printed = crowd.map(|each| each.wait().ok()).concat();
        assert_eq!(printed.len(), 12);
        assert_no_repeats(&printed);
    }
}
