//! The Redis protocol: real clients, what Java's clients send, and what is refused.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
    process::Command,
    thread,
};

use idlease_rig::{Redis, http::PATIENCE, tools, wait_until};
use redis::Commands;

use crate::server::{Server, Site, output};

fn site() -> Site {
    let site = Site::sqlite();
    site.run("create orders");
    site.run("create invoice --format {partition}-{seq:3}");
    site
}

fn connect(server: &Server) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", server.resp_port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Commands whose words hold no spaces, as a client encodes them.
fn encoded(commands: &[&str]) -> Vec<u8> {
    let command = |line: &&str| {
        redis::Cmd::new().arg(line.split(' ').collect::<Vec<_>>()).get_packed_command()
    };
    commands.iter().flat_map(command).collect()
}

/// Sends all of `bytes` before it reads, and returns all that the server says, a space for each line end.
fn exchange(server: &Server, bytes: &[u8]) -> String {
    let (mut stream, mut replies) = (connect(server), String::new());
    stream.write_all(bytes).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    stream.read_to_string(&mut replies).unwrap();
    replies.replace("\r\n", " ").trim_end().to_owned()
}

fn say(server: &Server, commands: &[&str]) -> String {
    exchange(server, &encoded(commands))
}

#[test]
fn redis_cli_redis_py_ioredis_and_the_redis_crate_take_ids() {
    let site = site();
    let mut command = site.command("serve");
    command.env("IDLEASE_TOKEN", "t0ken");
    let server = Server::start(command);
    let url = format!("redis://default:t0ken@127.0.0.1:{}/3", server.resp_port);
    let mut taken = Vec::new();

    for version in ["-2", "-3"] {
        let cli = |words: &str| {
            output(Command::new("redis-cli").args([version, "-u", &url]).args(words.split(' ')))
        };
        taken.push(cli("INCR orders"));
        assert_eq!(
            cli(&format!("NEXT invoice/v{version} 2")),
            format!("v{version}-001\nv{version}-002")
        );
    }
    let python = "import redis, sys
for protocol in (2, 3):
    r = redis.from_url(sys.argv[1], protocol=protocol, client_name='shop')
    assert r.ping() and r.exists('orders', 'absent') == 1
    print(r.incr('orders'), *r.pipeline().incr('orders').incr('orders').execute())
    print(*r.pipeline(transaction=False).incr('orders').incr('orders').execute())
    try:
        r.pipeline().incr('orders').expire('orders', 60).execute()
    except redis.ResponseError as error:
        assert 'dated format' in str(error)
    else:
        sys.exit('EXPIRE was accepted')";
    taken.push(output(tools::python().args(["-c", python, &url])));
    let node = "const Redis = require('ioredis');
(async () => {
  for (const protocol of [2, 3]) {
    const r = new Redis(process.argv[1], { protocol, connectionName: 'shop' });
    console.log(String(await r.incr('orders')));
    for (const batch of [r.multi(), r.pipeline()])
      for (const [error, id] of await batch.incr('orders').incr('orders').exec()) console.log(String(error ?? id));
    await r.quit();
  }
})()";
    taken.push(output(tools::node().args(["-e", node, &url])));
    for version in ["resp2", "resp3"] {
        let client = redis::Client::open(format!("{url}?protocol={version}")).unwrap();
        let mut connection = client.get_connection().unwrap();
        let mut both = redis::pipe();
        both.atomic().incr("orders", 1).incr("orders", 1);
        let ids: (i64, i64) = both.query(&mut connection).unwrap();
        let third: i64 = connection.incr("orders", 1).unwrap();
        taken.push(format!("{} {} {third}", ids.0, ids.1));
    }
    let taken = taken.join(" ");
    assert!(taken.split_whitespace().map(|id| id.parse().unwrap_or(0)).eq(1..=28), "{taken}");
}

#[test]
fn what_jedis_lettuce_and_redis_atomic_long_send_is_answered() {
    let site = site();
    let server = site.serve("");
    let names = ["CLIENT SETINFO LIB-NAME jedis", "CLIENT SETINFO LIB-VER 5.2.0"];
    let jedis = [
        &["AUTH old-password", "CLIENT SETNAME shop"],
        &names[..],
        &["SELECT 1", "PING", "INCR orders"],
    ];
    assert_eq!(say(&server, &jedis.concat()), "+OK +OK +OK +OK +OK +PONG :1");

    // Lettuce casts the id to a Long, and the other three to strings. It ignores the last refusal.
    let lettuce =
        ["HELLO 3 AUTH default pw SETNAME shop", "CLIENT MAINT_NOTIFICATIONS on", "INCR orders"];
    let replies = say(&server, &lettuce);
    for field in [
        "%7 ",
        "id :1 ",
        "version $5 7.0.0",
        "mode $10 standalone",
        "role $6 master",
        "-ERR unknown",
    ] {
        assert!(replies.contains(field) && replies.ends_with(":2"), "{replies}");
    }
    assert!(say(&server, &["HELLO 4"]).starts_with("-NOPROTO"));

    // Its constructor sets the key if GET finds none, or in later versions sends SETNX.
    site.run("create fresh");
    assert_eq!(say(&server, &["GET fresh", "SETNX fresh 0", "SET fresh 0 NX"]), "$1 0 :0 $-1");
    let atomic_long =
        ["INCRBY fresh 1", "INCRBY fresh 10", "GET fresh", "TTL fresh", "EXISTS fresh"];
    assert_eq!(say(&server, &atomic_long), ":1 :11 $2 11 :-1 :1");
    let elsewhere: i64 = say(&server, &["GET fresh"]).split(' ').nth(1).unwrap().parse().unwrap();
    assert!(elsewhere >= 11);
}

#[test]
fn what_would_lower_restart_or_expire_a_counter_is_refused_and_consumes_nothing() {
    let site = site();
    site.run("create odd --stride 2 --offset 1");
    site.run("create checked --format {seq}{check}");
    let server = site.serve("");
    for (command, way) in [
        ("EXPIRE orders 60", "dated format"),
        ("SET orders 0 NX EX 60", "dated format"),
        ("SET orders 0", "idlease recover"),
        ("GETSET orders 0", "idlease recover"),
        ("DECR orders", "only rises"),
        ("INCRBY orders -1", "only rises"),
        ("INCRBY orders 0", "from 1 to"),
        ("INCRBY orders 100000001", "from 1 to"),
        ("INCRBY orders many", "not an integer"),
        ("NEXT orders 100001", "from 1 to"),
        ("DEL orders", "idlease delete"),
        ("FLUSHALL", "idlease delete"),
        ("EVAL return 0", "no scripts"),
        ("INCR oredrs", "no sequence"),
        ("GET oredrs", "no sequence"),
        ("SETNX oredrs 0", "no sequence"),
        ("INCR invoice", "name a partition"),
        ("INCR orders/a", "no partitions"),
        ("INCR invoice/a", "with NEXT"),
        ("INCRBY odd 2", "no consecutive"),
        ("INCRBY checked 2", "no consecutive"),
        ("INCR", "wrong arguments"),
        ("INCR a\r\n+OK", "-ERR"),
        ("EXEC", "without MULTI"),
    ] {
        let reply = say(&server, &[command, "PING"]);
        assert!(
            reply.starts_with("-ERR") && reply.contains(way) && reply.ends_with("+PONG"),
            "{reply}"
        );
    }
    assert!(say(&server, &["MULTI", "INCR orders", "DEL orders", "EXEC"]).contains("-EXECABORT"));
    assert_eq!(say(&server, &["MULTI", "INCR orders", "DISCARD"]), "+OK +QUEUED +OK");
    let firsts = ["INCR orders", "NEXT invoice/a", "INCR odd", "INCR checked"];
    assert_eq!(say(&server, &firsts), ":1 $5 a-001 :1 :13");
    server.await_metric(r#"idlease_http_errors_total{code="refused"}"#, |count| count >= 9.0);
}

#[test]
fn a_pipeline_takes_what_is_left_and_may_be_sent_whole_before_any_reply_is_read() {
    let site = site();
    site.run("create few --max 2 --strict");
    let server = site.serve("");
    let replies = say(&server, &["INCR few"; 4]);
    assert!(
        replies.starts_with(":1 :2 -ERR") && replies.matches("exhausted").count() == 2,
        "{replies}"
    );

    let replies = exchange(&server, &b"incr orders\r\n".repeat(1_500_000));
    assert!(replies.split(' ').map(|id| id[1..].parse().unwrap_or(0)).eq(1..=1_500_000));
}

#[test]
fn ranges_from_several_servers_never_overlap() {
    let redis = Redis::start();
    let site = Site::redis(&redis);
    site.run("create version --format {yyyy}{seq:9} --timezone UTC");
    let servers = [site.serve(""), site.serve("")];
    let take = |server: &Server| {
        let counts = (0..150).map(|turn| [1_i64, 7, 40, 1000][turn % 4]);
        let ranges = counts.map(|count| {
            let end: i64 = say(server, &[&format!("INCRBY version {count}")])[1..].parse().unwrap();
            (end - count + 1, end)
        });
        ranges.collect::<Vec<_>>()
    };
    let mut ranges = thread::scope(|scope| {
        let takers = [0, 0, 1, 1].map(|index| {
            scope.spawn({
                let server = &servers[index];
                move || take(server)
            })
        });
        takers.map(|taker| taker.join().unwrap()).concat()
    });
    ranges.sort();
    assert!(ranges.windows(2).all(|pair| pair[0].1 < pair[1].0));
}

#[test]
fn tokens_the_loopback_rule_and_the_guard_against_browsers_hold_here_too() {
    let site = site();
    assert!(
        site.fail("serve --listen 127.0.0.1:0 --resp 0.0.0.0:0", 2).contains("--allow-anonymous")
    );
    site.write("tokens", "hunter-a take orders invoice/acme\nhunter-r read *");
    let server = site.serve("--tokens tokens -vv");
    for (commands, last) in [
        (&["INCR orders"][..], "-NOAUTH"),
        (&["HELLO 3"], "-NOAUTH"),
        (&["AUTH wrong"], "-WRONGPASS"),
        (&["HELLO 3 AUTH default wrong", "MULTI"], "-NOAUTH"),
        (&["AUTH hunter-r", "INCR orders"], "-NOPERM"),
        (&["AUTH hunter-a", "NEXT invoice/other"], "-NOPERM"),
        (&["AUTH hunter-a", "INCR absent"], "-NOPERM"),
        (&["AUTH any hunter-a", "NEXT invoice/ACME"], "ACME-001"),
        (&["AUTH hunter-a", "INCR orders", "AUTH hunter-r", "INCR orders"], ":1 +OK -NOPERM"),
    ] {
        let replies = say(&server, commands);
        assert!(replies.contains(last) && !replies.contains("hunter"), "{commands:?}: {replies}");
    }
    assert!(!server.log().contains("hunter"));
    drop(server);

    let server = site.serve("");
    site.run("create guarded");
    for start in ["POST / HTTP/1.1", "GET / HTTP/1.1\r\nHost: localhost"] {
        assert_eq!(exchange(&server, format!("{start}\r\n\r\nINCR guarded\r\n").as_bytes()), "");
    }
    assert_eq!(say(&server, &["INCR guarded"]), ":1");
}

#[test]
fn a_connection_may_idle_but_not_stall_and_is_counted_and_drained_with_the_others() {
    let site = site();
    let mut server = site.serve("--peer-timeout 1 --max-connections 2");
    let answers = |stream: &mut TcpStream| {
        let mut reply = [0; 7];
        stream.write_all(b"PING\r\n").is_ok()
            && stream.read_exact(&mut reply).is_ok()
            && &reply == b"+PONG\r\n"
    };
    let (mut idle, mut stalled) = (connect(&server), connect(&server));
    assert!(answers(&mut idle) && answers(&mut stalled));
    assert!(exchange(&server, b"").contains("max number of clients"));
    stalled.write_all(b"*2\r\n$4\r\nINCR").unwrap();
    assert_eq!(stalled.read(&mut [0]).unwrap(), 0);
    assert!(answers(&mut idle));

    wait_until("there is room again", PATIENCE, || answers(&mut connect(&server)));
    idle.write_all(b"INCR orders\r\n").unwrap();
    idle.read_exact(&mut [0; 4]).unwrap();
    server.terminate();
    assert_eq!(idle.read(&mut [0]).unwrap(), 0);
    server.await_clean_exit();
    assert_eq!(site.run("next orders"), "2");
}
