//! The proxy does to traffic what it says.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use idlease_rig::{Connections, Proxy, Redis, wait_until};

const INCR: &[u8] = b"INCR counter\r\n";
const LONG: Duration = Duration::from_secs(20);
const SHORT: Duration = Duration::from_millis(100);

fn start() -> (Redis, Proxy) {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port());
    (redis, proxy)
}

fn send_increment(proxy: &Proxy) -> TcpStream {
    let mut client = TcpStream::connect(("127.0.0.1", proxy.port())).unwrap();
    client.set_nodelay(true).unwrap();
    client.write_all(INCR).unwrap();
    client
}

/// Reads a reply of one digit.
fn reply(mut client: &TcpStream, timeout: Duration) -> Result<u8, ErrorKind> {
    let mut bytes = [0; 4];
    client.set_read_timeout(Some(timeout)).unwrap();
    client.read_exact(&mut bytes).map_err(|error| error.kind())?;
    Ok(bytes[1] - b'0')
}

fn counter(redis: &Redis) -> Option<i64> {
    redis.query(&["GET", "counter"])
}

#[test]
fn delayed_requests_wait_side_by_side() {
    let (_redis, proxy) = start();
    let round_trip = Duration::from_millis(600);
    proxy.set_delay(round_trip);
    let started = Instant::now();
    let mut client = send_increment(&proxy);
    for sent in 1..9 {
        wait_until("it arrives", LONG, || proxy.bytes().requests == sent * INCR.len() as u64);
        client.write_all(INCR).unwrap();
    }
    (1..=9).for_each(|value| assert_eq!(reply(&client, LONG), Ok(value)));
    assert!((round_trip..4 * round_trip).contains(&started.elapsed()));
}

#[test]
fn a_held_reply_follows_a_write_that_happened() {
    let (redis, proxy) = start();
    proxy.hold_replies();
    let client = send_increment(&proxy);
    wait_until("the write lands", LONG, || counter(&redis) == Some(1));
    assert_eq!(reply(&client, SHORT), Err(ErrorKind::WouldBlock));
    proxy.release();
    assert_eq!(reply(&client, LONG), Ok(1));
}

#[test]
fn a_request_lands_late_and_again() {
    let (redis, proxy) = start();
    proxy.hold_requests();
    proxy.record();
    drop(send_increment(&proxy));
    let gone = Connections { open: 0, accepted: 1 };
    wait_until("the client has gone", LONG, || {
        proxy.bytes().requests > 0 && proxy.connections() == gone
    });
    assert_eq!(counter(&redis), None);

    proxy.release();
    wait_until("the write lands", LONG, || counter(&redis) == Some(1));
    assert_eq!(proxy.replay(&proxy.take_recording()[0]), b":2\r\n");
}

#[test]
fn connections_are_silenced_cut_and_refused() {
    let (_redis, proxy) = start();
    let mut old = send_increment(&proxy);
    assert_eq!(reply(&old, LONG), Ok(1));
    proxy.silence();
    old.write_all(INCR).unwrap();
    assert_eq!(reply(&old, SHORT), Err(ErrorKind::WouldBlock));
    let new = send_increment(&proxy);
    assert_eq!(reply(&new, LONG), Ok(2));

    proxy.cut();
    assert_eq!(reply(&new, LONG), Err(ErrorKind::UnexpectedEof));
    proxy.refuse(true);
    wait_until("it refuses", LONG, || TcpStream::connect(("127.0.0.1", proxy.port())).is_err());
    proxy.refuse(false);
    assert_eq!(reply(&send_increment(&proxy), LONG), Ok(3));
}

#[test]
fn scripts_are_rewritten_until_that_is_stopped() {
    let (_redis, proxy) = start();
    let mut client = redis::Client::open(proxy.redis_url()).unwrap().get_connection().unwrap();
    // Long enough to arrive in several pieces.
    let source = format!("return 'old' --{}", "x".repeat(100_000));
    let digest = redis::Script::new(&source).get_hash().to_owned();
    let mut run =
        |command, script| redis::cmd(command).arg(script).arg(0).query::<String>(&mut client);
    assert_eq!(run("EVAL", &source).unwrap(), "old");

    proxy.rewrite_scripts("'old'", "'rewritten'");
    assert_eq!(run("EVALSHA", &digest).unwrap_err().code(), Some("NOSCRIPT"));
    assert_eq!(run("EVAL", &source).unwrap(), "rewritten");
    assert_eq!(proxy.scripts_rewritten(), 1);

    proxy.stop_rewriting();
    assert_eq!(run("EVALSHA", &digest).unwrap(), "old");
}
