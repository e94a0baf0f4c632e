//! Drawing from pools.

use idlease_rig::Redis;
use serde_json::json;

use crate::server::Site;

const DRAW: &str = "POST /v1/pools/gifts/draw";

fn site_with_gifts(redis: &Redis) -> Site {
    let site = Site::redis_with_ledger(redis);
    site.write("codes", "secret-1\nsecret\\2\nsecret-3\nsecret-4\n");
    site.run("pool load gifts codes");
    site
}

#[test]
fn a_pool_is_drawn_dry_and_then_filled_again() {
    let redis = Redis::start();
    let site = site_with_gifts(&redis);
    let server = site.serve("-vv");
    server.ask("POST /v1/pools/absent/draw").problem(404, "not_found");
    for count in [0, 10_001] {
        server.ask(&format!("{DRAW}?count={count}")).problem(422, "invalid");
    }
    server.ask(&format!("{DRAW}?count=10000")).problem(409, "exhausted");
    let two = server.ask_with(DRAW, &[], r#"{"count":2}"#);
    assert_eq!(two.json(), json!({"codes": ["secret-1", "secret\\2"]}));
    assert_eq!(server.ask("GET /v1/pools/gifts").json()["remaining"], 2);
    let lines = server.ask_with(&format!("{DRAW}?count=2"), &["Accept: text/plain"], "");
    assert_eq!(lines.body, "secret-3\nsecret-4\n");
    assert!(server.ask(DRAW).problem(409, "exhausted").contains("pool \"gifts\""));
    server.await_metric("idlease_pool_remaining_codes{pool=\"gifts\"}", |left| left == 0.0);

    site.write("codes", "secret-5");
    site.run("pool load gifts codes");
    assert_eq!(server.ask(DRAW).json(), json!({"codes": ["secret-5"]}));
    assert!(!server.log().contains("secret"));
}

#[test]
fn a_token_covers_a_pool_by_its_sequence() {
    let redis = Redis::start();
    let site = site_with_gifts(&redis);
    site.write("tokens", "taker take pool:*\nreader read pool:gifts\nother admin gifts");
    let server = site.serve("--tokens tokens");
    for (token, statuses) in [("taker", [200, 200]), ("reader", [403, 200]), ("other", [403, 403])]
    {
        let header = format!("Authorization: Bearer {token}");
        let ask = |request| server.ask_with(request, &[&header], "").status;
        assert_eq!([DRAW, "GET /v1/pools/gifts"].map(ask), statuses, "{token}");
    }
}
