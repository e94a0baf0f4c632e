//! Opening, closing, deleting, and what is stored.

use idlease_client::{Client, Definition, Error, Prefetch};
use idlease_rig::{Proxy, Redis, wait_until};
use idlease_suite::{SqliteFile, block_on, create_and_open, ids};

use crate::PATIENCE;

const COUNTER: &str = "idlease:{orders}:counter";

fn connect(url: String) -> Client {
    Client::builder(url).connect_blocking().unwrap()
}

#[test]
fn handles_share_a_buffer_outlive_their_client_and_give_back_with_the_last() {
    let redis = Redis::start();
    let (client, first) = create_and_open(Client::builder(redis.url()), Definition::new("orders"));
    let second = block_on(client.sequence("orders")).unwrap();
    assert!(first.is_ready());
    drop(client);
    assert_eq!([first.try_next(), second.try_next(), first.try_next()], [Ok(1), Ok(2), Ok(3)]);
    assert_eq!(ids(&second, 1000).last(), Some(&1003));
    drop((first, second));
    wait_until("the tail is back", PATIENCE, || redis.query::<i64>(&["GET", COUNTER]) == 1003);
}

#[test]
fn after_closing_everything_answers_closed() {
    let file = SqliteFile::new();
    let (client, orders) = create_and_open(Client::builder(file.url()), Definition::new("orders"));
    let mut cursor = orders.cursor();
    let last = (0..100).map(|_| cursor.next_blocking().unwrap()).last().unwrap();
    block_on(client.close());
    block_on(client.close());
    for outcome in [orders.next_blocking(), orders.try_next(), cursor.next_blocking()] {
        assert_eq!(outcome, Err(Error::Closed));
    }
    assert!(!orders.is_ready());
    assert_eq!(block_on(client.sequence("orders")).unwrap_err(), Error::Closed);
    assert_eq!(block_on(client.list()), Err(Error::Closed));
    assert!(
        block_on(connect(file.url()).sequence("orders")).unwrap().next_blocking().unwrap() > last
    );
}

#[test]
fn a_give_back_that_arrives_late_or_twice_does_not_move_the_counter() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port());
    let builder = Client::builder(proxy.redis_url()).prefetch(Prefetch::pinned(100));
    let (first, orders) = create_and_open(builder, Definition::new("orders"));
    ids(&orders, 30);
    proxy.record();
    block_on(first.close());
    assert_eq!(redis.query::<i64>(&["GET", COUNTER]), 30);

    // The next lease ends just where the first did, so the value alone cannot tell them apart.
    let second = connect(redis.url()).with_prefetch(Prefetch::pinned(70));
    assert_eq!(block_on(second.sequence("orders")).unwrap().next_blocking(), Ok(31));
    let requests = proxy.take_recording().concat();
    assert!(requests.windows(4).any(|word| word == b"move"));
    proxy.replay(&requests);
    assert_eq!(redis.query::<i64>(&["GET", COUNTER]), 100);
}

#[test]
fn another_client_uses_a_sequence_at_once_and_learns_of_its_deletion() {
    let redis = Redis::start();
    let (owner, user) = (connect(redis.url()), connect(redis.url()));
    assert!(matches!(block_on(user.sequence("orders")), Err(Error::NotFound { .. })));
    block_on(owner.create_new(Definition::new("orders"))).unwrap();
    let orders = block_on(user.sequence("orders")).unwrap();
    let last = *ids(&orders, 50).last().unwrap();

    block_on(owner.delete("orders")).unwrap();
    wait_until("the handle is refused", PATIENCE, || !orders.is_ready());
    assert!(matches!(orders.next_blocking(), Err(Error::NotFound { .. })));
    block_on(owner.create_new(Definition::new("orders"))).unwrap();
    assert!(block_on(user.sequence("orders")).unwrap().next_blocking().unwrap() > last);
}

#[test]
fn prefixes_keep_sequences_apart_and_a_formatted_one_gives_no_bare_serials() {
    let redis = Redis::start();
    let (client, _) =
        create_and_open(Client::builder(redis.url()).prefix("shop"), Definition::new("orders"));
    assert!(redis.query::<Vec<String>>(&["KEYS", "*"]).iter().all(|key| key.starts_with("shop:")));
    assert_eq!(block_on(connect(redis.url()).list()), Ok(Vec::new()));

    block_on(client.create_new(Definition::new("invoice").format("INV{seq:4}"))).unwrap();
    for _ in 0..2 {
        assert!(block_on(client.sequence("invoice")).unwrap_err().to_string().contains("numbers"));
        assert!(block_on(client.numbers("invoice")).unwrap().next_blocking().is_ok());
    }
}

/// Users' stores hold these very bytes. If this fails, add a migration; do not change them.
#[test]
fn format_1_opens_and_a_newer_one_is_refused() {
    let redis = Redis::start();
    let record = format!(
        r#"{{"version":1,"revision":7,"definition":{{"name":"orders","start":"1","max":"9000000","format":"{{yyyy}}-{{partition}}-{{seq:7}}","timezone":"UTC","reset":"never","partitioned":true,"strict":false,"stride":1,"offset":0,"narrower":[[6,""]]}},"original":null,"state":"live","birth":1,"era":2,"life":3,"lineage":{{"replication":"{}","run":"r","followed":0}},"disk":"ignored","doubt":{{"cause":"keys_lost","through":"","reports_due":0,"vouched":false}},"floor":{{"above":5,"through":""}},"ledger":null,"open_from":"2020","swept":"","annex":null}}"#,
        redis.info("master_replid")
    );
    let guard = r#"{"revision":8,"token":4,"ceiling":500,"era":2,"life":3,"base":5,"promised":500,"grant":null}"#;
    redis.run(&["HSET", "idlease:{orders}:record", "revision", "7", "record", &record]);
    redis.run(&["HSET", "idlease:{orders}:guards:135", "made", "1", "/a", guard]);
    redis.run(&["SET", "idlease:{orders}:counter:/a", "41"]);
    let numbers =
        block_on(async { connect(redis.url()).numbers("orders").await?.partition("a").await });
    assert!(numbers.unwrap().next_blocking().unwrap().to_string().ends_with("-a-000042"));

    redis.run(&["HSET", "idlease:{orders}:record", "record", r#"{"version":3,"new":true}"#]);
    let error = block_on(connect(redis.url()).numbers("orders")).unwrap_err();
    assert!(
        matches!(error, Error::Unreadable(_)) && error.to_string().contains("upgrade"),
        "{error}"
    );
}

#[test]
fn many_sequences_share_one_connection() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port());
    let client = connect(proxy.redis_url());
    let opened = (0..300).map(|index| {
        let (client, name) = (&client, format!("s{index}"));
        async move {
            client.create_new(Definition::new(&name)).await?;
            client.sequence(&name).await?.next().await
        }
    });
    assert!(block_on(futures_util::future::join_all(opened)).iter().all(|id| *id == Ok(1)));
    assert_eq!((block_on(client.list()).unwrap().len(), proxy.connections().open), (300, 1));
}
