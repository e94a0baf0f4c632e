//! The routes under `/v1`.

use idlease_rig::{
    Redis,
    http::{Connection, PATIENCE},
    wait_until,
};
use serde_json::json;

use crate::server::Site;

#[test]
fn a_sequence_is_created_used_shown_and_deleted() {
    let site = Site::sqlite();
    let server = site.serve("");
    let create =
        |query: &str, body| server.ask_with(&format!("POST /v1/sequences{query}"), &[], body);
    assert_eq!(create("", r#"{"name":"orders","above":"100"}"#).status, 201);
    create("", r#"{"name":"orders"}"#).problem(409, "conflict");
    assert_eq!(create("?ensure=true", r#"{"name":"orders"}"#).status, 200);
    create("?ensure=true", r#"{"name":"orders","strict":true}"#).problem(409, "conflict");

    let next = "POST /v1/sequences/orders/next";
    let reply = server.ask(next);
    assert_eq!(reply.body, r#"{"ids":["101"]}"#);
    assert_eq!(reply.header("content-type"), Some("application/json"));
    assert_eq!(reply.header("cache-control"), Some("no-store"));
    assert_eq!(server.ask_with(next, &[], r#"{"count":2.0}"#).ids(), ["102", "103"]);
    let text = server.ask_with(&format!("{next}?count=2"), &["Accept: text/plain"], "");
    assert_eq!(text.body, "104\n105\n");

    assert_eq!(server.ask("GET /v1/sequences").json()["sequences"][0]["name"], "orders");
    assert_eq!(server.ask("GET /v1/sequences/orders").json()["max"], i64::MAX.to_string());
    assert_eq!(server.ask("DELETE /v1/sequences/orders").status, 204);
    server.ask(next).problem(404, "not_found");
    site.run("create orders");
    assert!(server.ask(next).ids()[0].parse::<i64>().unwrap() > 105);
}

#[test]
fn ids_stay_exact_for_a_caller_who_reads_numbers_as_floats() {
    let redis = Redis::start();
    let site = Site::redis(&redis);
    let server = site.serve("");
    for edge in [10_i64.pow(14), 1 << 53, i64::MAX - 2] {
        let body = json!({ "name": format!("at{edge}"), "above": (edge - 2).to_string() });
        assert_eq!(server.ask_with("POST /v1/sequences", &[], &body.to_string()).status, 201);
        let exact: Vec<_> = (edge - 1..=edge + 2).map(|id| id.to_string()).collect();
        assert_eq!(server.next(&format!("at{edge}"), 4).ids(), exact);
        assert!(server.ask(&format!("GET /v1/sequences/at{edge}")).json()["counter"].is_string());
    }
    let rounded = r#"{"name":"rounded","above":9007199254740993}"#;
    let detail = server.ask_with("POST /v1/sequences", &[], rounded).problem(400, "malformed");
    assert!(detail.contains("expected a string"), "{detail}");
}

#[test]
fn names_formats_and_partitions_stay_text() {
    let site = Site::sqlite();
    site.run("create 订单 --format {partition}-{seq:3}");
    site.run(r#"create quoted --format "\{seq}"#);
    let server = site.serve("");
    let path = "/v1/sequences/%E8%AE%A2%E5%8D%95";
    let next = format!("POST {path}/next");
    assert_eq!(server.ask(&format!("{next}?partition=eu&count=2")).ids(), ["eu-001", "eu-002"]);
    assert_eq!(server.ask_with(&next, &[], r#"{"partition":"a\"\\"}"#).ids(), ["a\"\\-001"]);
    assert_eq!(server.next("quoted", 1).ids(), ["\"\\1"]);
    assert!(server.ask(&next).problem(422, "invalid").contains("partition"));

    let parsed = server.ask(&format!("GET {path}/parse?number=eu-002")).json();
    assert_eq!(
        parsed,
        json!({"number": "eu-002", "partition": "eu", "period": null, "serial": "2"})
    );
    server.ask(&format!("GET {path}/parse?number=eu")).problem(422, "invalid");
}

#[test]
fn bad_requests_name_their_cause_and_consume_nothing() {
    let site = Site::sqlite();
    site.run("create orders");
    let server = site.serve("");
    for (tail, body, status, code, cause) in [
        ("next?count=0", "", 422, "invalid", "from 1 to 100000"),
        ("next?count=-1", "", 400, "malformed", "count"),
        ("next?cuont=2", "", 400, "malformed", "cuont"),
        ("next?partition=eu", "", 422, "invalid", "no partitions"),
        ("next", "count=2", 400, "malformed", "JSON"),
        ("next?partition=%FF", "", 400, "malformed", "UTF-8"),
        ("segments", "", 400, "malformed", "count"),
        ("segments?count=1", r#"{"count":5}"#, 400, "malformed", "count"),
        ("recover?partition=eu", r#"{"above":"9"}"#, 400, "malformed", "partition"),
        ("recover", r#"{"above":"many"}"#, 422, "invalid", "floor"),
        ("previous", "", 404, "not_found", "route"),
    ] {
        let reply = server.ask_with(&format!("POST /v1/sequences/orders/{tail}"), &[], body);
        assert!(reply.problem(status, code).contains(cause), "{reply:?}");
    }
    server.ask("DELETE /v1/sequences/orders?partition=eu").problem(400, "malformed");
    let get = server.ask("GET /v1/sequences/orders/next");
    get.problem(405, "wrong_method");
    assert_eq!(get.header("allow"), Some("POST"));
    server.next("a%20b", 1).problem(422, "invalid");
    server.next("%FF", 1).problem(400, "malformed");
    assert_eq!(server.next("orders", 1).ids(), ["1"]);
}

#[test]
fn only_an_exhausted_period_is_worth_a_retry() {
    let site = Site::sqlite();
    site.run("create few --max 5");
    site.run("create yearly --format {yyyy}{seq:1} --timezone UTC");
    let server = site.serve("");
    let [few, yearly] = ["few", "yearly"].map(|name| server.next(name, 10));
    few.problem(409, "exhausted");
    yearly.problem(409, "exhausted");
    assert_eq!(few.header("retry-after"), None);
    let seconds: u64 = yearly.header("retry-after").unwrap().parse().unwrap();
    assert!((1..=366 * 86_400).contains(&seconds));
    assert_eq!(server.next("few", 5).ids().len(), 5);
}

#[test]
fn segments_come_only_from_sequences_that_allow_a_buffer() {
    let site = Site::sqlite();
    site.run("create odd --stride 2 --offset 1");
    site.run("create strict --strict");
    site.run("create dated --format {yyyy}{seq:9} --timezone UTC");
    let server = site.serve("");
    let lease = |name| server.ask(&format!("POST /v1/sequences/{name}/segments?count=1000"));
    let expected = json!({"segments": [{"first": "1", "last": "1999", "stride": 2}]});
    assert_eq!(lease("odd").json(), expected);
    assert_eq!(server.next("odd", 1).ids(), ["2001"]);
    for name in ["strict", "dated"] {
        lease(name).problem(409, "conflict");
        assert_eq!(
            server.ask(&format!("GET /tinyid/id/nextSegmentId?bizType={name}")).json()["code"],
            6
        );
        assert!(server.next(name, 1).ids()[0].ends_with('1'));
    }
}

#[test]
fn the_openapi_document_has_every_operation_and_schema() {
    let site = Site::sqlite();
    let reply = site.serve("").ask("GET /openapi.json");
    let document = reply.json();
    for tail in ["next", "segments", "recover"] {
        let operation = &document["paths"][format!("/v1/sequences/{{name}}/{tail}")]["post"];
        assert!(operation["responses"]["503"]["content"]["application/problem+json"].is_object());
    }
    for reference in reply.body.split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
}

#[test]
fn one_connection_follows_changes_of_name_partition_and_definition() {
    let site = Site::sqlite();
    site.run("create a");
    site.run("create b --format {partition}:{seq}");
    let server = site.serve("");
    let mut connection = Connection::to(server.port);
    let mut next = |tail: &str| connection.ask(&format!("POST /v1/sequences/{tail}"), &[], "");
    let tails = ["a/next", "a/next", "b/next?partition=x", "b/next?partition=y"];
    assert_eq!(tails.map(|tail| next(tail).ids().remove(0)), ["1", "2", "x:1", "y:1"]);
    next("b/next").problem(422, "invalid");
    assert_eq!(next("a/next").ids(), ["3"]);
    next("a/next?partition=x").problem(422, "invalid");

    assert_eq!(server.ask("DELETE /v1/sequences/a").status, 204);
    site.run("create a --format new{seq}");
    wait_until("the new one serves", PATIENCE, || next("a/next").ids()[0].starts_with("new"));
}
