//! Managing partitions, tokens that are limited to some, and the log of gaps.

use serde_json::json;

use crate::server::Site;

const INVOICE: &str = "/v1/sequences/invoice";

#[test]
fn partitions_are_listed_started_and_deleted() {
    let site = Site::sqlite();
    site.run("create invoice --format INV-{seq:4} --partitioned --strict");
    let server = site.serve("");
    let ask = |method, rest, body| server.ask_with(&format!("{method} {INVOICE}{rest}"), &[], body);
    assert_eq!(ask("POST", "/next?partition=acme", "").ids(), ["INV-0001"]);
    assert_eq!(ask("PUT", "/partitions/a%2Fb", r#"{"above":"500"}"#).json()["counter"], "500");
    assert_eq!(ask("POST", "/next?partition=A/B", "").ids(), ["INV-0501"]);

    let first =
        json!({"period": null, "partitions": [{"name": "a/b", "counter": "501"}], "next": "a/b"});
    assert_eq!(ask("GET", "/partitions?limit=1", "").json(), first);
    assert_eq!(ask("GET", "/partitions?after=a/b", "").json()["partitions"][0]["name"], "acme");
    ask("GET", "/partitions?limit=1001", "").problem(422, "invalid");
    assert_eq!(ask("DELETE", "/partitions/acme", "").status, 204);
    ask("DELETE", "/partitions/acme", "").problem(404, "not_found");
    assert_eq!(ask("POST", "/next?partition=acme", "").ids(), ["INV-0002"]);
}

#[test]
fn a_token_can_be_limited_to_partitions() {
    let site = Site::sqlite();
    site.run("create invoice --partitioned --strict");
    site.run("create exact --partitioned --exact-partitions");
    site.write("tokens", "secret admin invoice/acme invoice/eu%20* exact/acme");
    let server = site.serve("--tokens tokens");
    for (request, body, status) in [
        ("POST invoice/next?partition=acme", "", 200),
        ("POST invoice/next?partition=ACME", "", 200),
        ("POST invoice/next", r#"{"partition":"eu west"}"#, 200),
        ("POST invoice/next?partition=acme2", r#"{"partition":"acme"}"#, 403),
        ("POST invoice/next", "", 403),
        ("POST exact/next?partition=acme", "", 200),
        ("POST exact/next?partition=ACME", "", 403),
        ("POST exact/segments?count=1&partition=acme", "", 200),
        ("POST exact/segments?count=1&partition=other", "", 403),
        ("GET invoice?partition=acme", "", 200),
        ("GET invoice", "", 403),
        ("GET invoice/parse?number=1", "", 200),
        ("GET invoice/partitions", "", 403),
        ("PUT invoice/partitions/acme", r#"{"above":"9"}"#, 200),
        ("PUT invoice/partitions/other", r#"{"above":"9"}"#, 403),
        ("DELETE invoice/partitions/other", "", 403),
        ("DELETE invoice", "", 403),
        ("POST invoice/recover", r#"{"above":"9","partition":"acme"}"#, 403),
    ] {
        let request = request.replacen(' ', " /v1/sequences/", 1);
        let reply = server.ask_with(&request, &["Authorization: Bearer secret"], body);
        assert_eq!(reply.status, status, "{request}: {reply:?}");
    }
}

#[test]
fn a_server_logs_the_gap_that_it_leaves_on_closing() {
    let site = Site::sqlite();
    site.run("create invoice --format INV-{seq:4}");
    let mut server = site.serve("");
    assert_eq!(server.next("invoice", 1).ids(), ["INV-0001"]);
    let beyond = site.run("next invoice");
    server.terminate();
    server.await_clean_exit();
    let last: i64 = beyond[4..].parse::<i64>().unwrap() - 1;
    let gap = format!("from INV-0002 to INV-{last:04}");
    assert!(server.log().contains(&gap), "{gap}: {}", server.log());
}
