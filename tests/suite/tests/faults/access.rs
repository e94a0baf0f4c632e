//! Logins, sockets, and the least that a Redis user must be allowed.

use idlease_broker::store::redis::{ACL_CLUSTER_COMMANDS, ACL_COMMANDS};
use idlease_client::{Cause, Client, Result};
use idlease_rig::{Cluster, Redis, Sentinels};
use idlease_suite::{SqliteFile, block_on};

use crate::support::*;

/// The rules of a user who may run just these commands, on just our keys.
fn rules(commands: &str) -> String {
    format!("reset on >secret ~idlease:* {commands}")
}

/// `url` with that user's login.
fn as_app(url: String) -> String {
    url.replacen("://", "://app:secret@", 1)
}

fn connect_and_use(url: &str) -> Result<()> {
    use_fully(&unbuffered(url).connect_blocking()?)
}

#[test]
fn the_smallest_acl_is_enough_and_has_nothing_to_spare() {
    let redis = Redis::start();
    redis.set_user("default", "off");
    let attempt = |commands: &str| {
        redis.set_user("app", &rules(commands));
        redis.run(&["FLUSHALL"]);
        redis.run(&["SCRIPT", "FLUSH"]);
        connect_and_use(&as_app(redis.url()))
    };
    attempt(ACL_COMMANDS).unwrap();
    for command in ACL_COMMANDS.split_whitespace() {
        let outcome = attempt(&format!("{ACL_COMMANDS} {}", command.replace('+', "-")));
        assert!(outcome.is_err(), "{command} is not needed");
        assert_fails(outcome, "setup", &[command]);
    }
}

#[test]
fn another_database_needs_select() {
    let redis = Redis::start();
    let url = as_app(redis.url()) + "/3";
    redis.set_user("app", &rules(ACL_COMMANDS));
    assert_fails(connect_and_use(&url), "setup", &["+select"]);
    redis.set_user("app", "+select");
    connect_and_use(&url).unwrap();
    assert!(redis.keys("*").is_empty());
}

#[test]
fn without_info_connecting_fails_and_names_what_to_grant() {
    let (denied, renamed) = (Redis::start(), Redis::with(&["--rename-command", "TIME", "x"]));
    denied.set_user("default", "-@dangerous");
    for redis in [denied, renamed] {
        let outcome = Client::builder(redis.url()).connect_blocking();
        assert_fails(outcome, "setup", &["+info", "+time", "SQL store"]);
    }
}

#[test]
fn with_config_denied_a_restart_heals_by_ledger_but_not_by_file() {
    let by_acl = format!("--user app {}", rules(ACL_COMMANDS));
    let by_renaming =
        "--user app on >secret ~* +@all --rename-command CONFIG x --rename-command WAIT y";
    let but_for_get = format!("{by_acl} +config|get");
    let cases =
        [&*by_acl, by_renaming].map(|denial| [(denial, "yes", false), (denial, "no", true)]);
    let cases = cases.into_iter().flatten().chain([(&*but_for_get, "yes", true)]);
    side_by_side(cases, |(denial, aof, heals)| {
        let args: Vec<_> = denial.split_whitespace().chain(["--appendonly", aof]).collect();
        let (mut redis, ledger, issued) =
            (Redis::with(&args), SqliteFile::new(), Issued::default());
        let builder = unbuffered(as_app(redis.url()));
        let (_, sequence) =
            create(if aof == "yes" { builder } else { builder.ledger(ledger.url()) });
        issued.take(&sequence, 1_000_000);
        redis.restart();
        match heals {
            true => drop(issued.take(&sequence, 1_000_000)),
            false => assert_eq!(stoppage(|| sequence.next_blocking()), Cause::NewLineage),
        }
    });
}

#[test]
fn a_cluster_needs_two_more_commands() {
    let (cluster, ledger, issued) = (Cluster::start(), SqliteFile::new(), Issued::default());
    let (url, nodes) = (as_app(cluster.url()), cluster.nodes());
    nodes.iter().for_each(|node| node.set_user("app", &rules(ACL_COMMANDS)));
    assert_fails(connect_and_use(&url), "setup", &[ACL_CLUSTER_COMMANDS]);

    nodes.iter().for_each(|node| node.set_user("app", ACL_CLUSTER_COMMANDS));
    use_fully(&unbuffered(&url).ledger(ledger.url()).init().connect_blocking().unwrap()).unwrap();
    let (_, sequence) = open(unbuffered(&url).ledger(ledger.url()));
    // Until the move is finished, every call is redirected by `ASK`.
    let moving = cluster.begin_move("orders");
    cluster.move_keys(&moving, 100);
    assert!(issued.take(&sequence, 1) > 20_000);
    cluster.finish_move(moving);
    issued.take(&sequence, 1);
}

#[test]
fn sentinels_and_primaries_each_have_a_login() {
    let (group, ledger, issued) =
        (Sentinels::with(1, &[]).unhurried(), SqliteFile::new(), Issued::default());
    for node in group.nodes() {
        node.set_user("app", &rules(ACL_COMMANDS));
        node.set_user("default", "off");
    }
    let asker = ["ACL", "SETUSER", "asker", "on", ">p@ss", "+sentinel|get-master-addr-by-name"];
    group.run_on_sentinels(&asker);
    group.run_on_sentinels(&["ACL", "SETUSER", "default", "resetpass", ">shared"]);
    let url = |query: &str| as_app(group.url()) + query;

    for query in ["", "?sentinel_password=wrong"] {
        assert_fails(connect_and_use(&url(query)), "setup", &["password"]);
    }
    let builder = |query| unbuffered(url(query)).ledger(ledger.url());
    let (_, by_password) = create(builder("?sentinel_password=shared"));
    let (_, by_user) = open(builder("?sentinel_username=asker&sentinel_password=p%40ss"));
    issued.take(&by_user, 1000);
    let old = group.primary().port();
    group.fail_over();
    group.nodes().iter().filter(|node| node.port() == old).for_each(Redis::freeze);
    issued.take(&by_password, 1000);
    issued.take(&by_user, 1000);
}

#[test]
fn a_wrong_password_is_named_and_not_shown() {
    let redis = Redis::with(&["--requirepass", "secret"]);
    for url in [redis.url(), redis.url_as("", "hunter2"), redis.url_as("nobody", "hunter2")] {
        let outcome = connect_and_use(&url);
        assert!(!format!("{outcome:?}").contains("hunter2"));
        assert_fails(outcome, "setup", &["password"]);
    }
    connect_and_use(&redis.url_as("", "secret")).unwrap();
}

#[test]
fn a_unix_socket_reaches_the_same_sequences() {
    let redis = Redis::start();
    redis.set_user("app", &rules(ACL_COMMANDS));
    connect_and_use(&(redis.unix_url() + "?user=app&pass=secret")).unwrap();
    let short = redis.unix_url().replace("redis+", "");
    let valkey = redis.url().replace("redis", "valkey");
    for (url, id) in [short, valkey].into_iter().zip(40_001..) {
        let (client, sequence) = open(unbuffered(url));
        assert_eq!(sequence.next_blocking(), Ok(id));
        block_on(client.close());
    }
}

#[test]
fn a_cluster_node_behind_a_plain_url_names_the_right_scheme() {
    let cluster = Cluster::start();
    for node in cluster.nodes() {
        assert_fails(connect_and_use(&node.url()), "setup", &["redis+cluster://"]);
    }
}
