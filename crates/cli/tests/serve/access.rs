//! Tokens, anonymous use, and browsers.

use crate::server::{Server, Site};

const NEXT: &str = "POST /v1/sequences/orders/next";

#[test]
fn an_unsafe_or_broken_setup_does_not_start() {
    let site = Site::sqlite();
    assert!(site.fail("serve --listen 0.0.0.0:0", 2).contains("--allow-anonymous"));
    assert!(site.fail("serve --tokens absent", 1).contains("cannot read the file of tokens"));
    site.write("tokens", "hunter2 takes orders");
    let complaint = site.fail("serve --tokens tokens", 2);
    assert!(complaint.contains("line 1") && !complaint.contains("hunter2"), "{complaint}");
    let empty =
        site.command("serve --listen 127.0.0.1:0").env("IDLEASE_TOKEN", "").output().unwrap();
    assert_eq!(empty.status.code(), Some(2));
    let running = site.serve("");
    let taken = format!("serve --listen 127.0.0.1:{}", running.port);
    assert!(site.fail(&taken, 1).contains("cannot listen on"));
}

#[test]
fn tokens_are_scoped_by_sequence_and_role_and_never_logged() {
    let site = Site::sqlite();
    site.run("create orders");
    site.run("create payroll");
    site.write(
        "tokens",
        "hunter-take take order* payrol\nhunter-read read *\nhunter-shop admin shop:*",
    );
    let mut command = site.command("-vv serve --tokens tokens");
    command.env("IDLEASE_TOKEN", "hunter-root");
    let mut server = Server::start(command);
    let ask = |token: &str, request: &str, body: &str| {
        let reply =
            server.ask_with(request, &[&format!("Authorization: Bearer hunter-{token}")], body);
        assert!(!reply.body.contains("hunter"), "{reply:?}");
        reply
    };

    for request in [NEXT, "GET /v1/sequences", "GET /metrics", "GET /"] {
        let refusal = server.ask(request);
        refusal.problem(401, "unauthorized");
        assert!(refusal.header("www-authenticate").unwrap().starts_with("Bearer"));
        ask("wrong", request, "").problem(401, "unauthorized");
    }
    for (token, request, body, status) in [
        ("take", NEXT, "", 200),
        ("take", "POST /v1/sequences/payroll/next", "", 403),
        ("take", "POST /v1/sequences/payroll/next", "{}", 403),
        ("take", "POST /v1/sequences/absent/next", "", 403),
        ("take", "POST /v1/sequences/payroll/segments?count=1", "", 403),
        ("take", "GET /v1/sequences/payroll", "", 403),
        ("take", "GET /v1/sequences/payroll/parse?number=1", "", 403),
        ("take", "GET /api/segment/get/payroll", "", 500),
        ("take", "DELETE /v1/sequences/orders", "", 403),
        ("take", "POST /v1/sequences/orders/recover", r#"{"above":"9"}"#, 403),
        ("take", "GET /metrics", "", 403),
        ("read", "GET /metrics", "", 200),
        ("read", NEXT, "", 403),
        ("shop", "POST /v1/sequences", r#"{"name":"carts"}"#, 403),
        ("shop", "POST /v1/sequences", r#"{"name":"shop:carts"}"#, 201),
        ("root", "DELETE /v1/sequences/shop:carts", "", 204),
        ("wrong", "GET /healthz", "", 200),
        ("wrong", "GET /readyz", "", 200),
        ("wrong", "GET /tinyid/id/nextId?bizType=orders&token=hunter-take", "", 200),
        ("wrong", "GET /tinyid/id/nextId?token=hunter-take&batchSize=x", "", 200),
    ] {
        assert_eq!(ask(token, request, body).status, status, "{token}: {request}");
    }
    for request in ["GET /v1/sequences", "GET /", "POST /v1/sequences/payrol/next"] {
        assert!(!ask("take", request, "").body.contains("payroll"), "{request}");
    }
    // me:hunter-read
    let login = "Authorization: Basic bWU6aHVudGVyLXJlYWQ=";
    assert!(server.ask_with("GET /", &[login], "").body.contains("payroll"));

    server.terminate();
    server.await_clean_exit();
    assert!(!server.log().contains("hunter"), "{}", server.log());
}

#[test]
fn anonymous_callers_take_under_any_host_name_but_change_nothing() {
    let site = Site::sqlite();
    site.run("create orders");
    let server = site.serve("--allow-anonymous");
    let host = "Host: ids.example";
    assert_eq!(server.ask_with(NEXT, &[host], "").ids(), ["1"]);
    server.ask("DELETE /v1/sequences/orders").problem(401, "unauthorized");
    let browser = [host, "User-Agent: Mozilla/5.0", "Accept-Language: en"];
    server.ask_with("GET /v1/sequences", &browser, "").problem(403, "forbidden");
}

#[test]
fn a_browser_takes_nothing_and_changes_nothing() {
    let site = Site::sqlite();
    site.run("create orders");
    let server = site.serve("");
    for headers in [
        &["Origin: https://page.example"][..],
        &["Origin: null"],
        &["Sec-Fetch-Site: same-site"],
        &["User-Agent: Mozilla/5.0 (X11)", "Accept-Language: en"],
        &["Host: rebound.example:8080"],
        &["Host: localhost.rebound.example"],
        &["Host: 127.0.0.1.rebound.example"],
    ] {
        for (request, body) in [
            (NEXT, ""),
            (NEXT, "{}"),
            ("POST /v1/sequences/orders/segments?count=1", ""),
            ("POST /v1/sequences/orders/recover", r#"{"above":"9"}"#),
            ("POST /v1/sequences", r#"{"name":"new"}"#),
            ("DELETE /v1/sequences/orders", ""),
        ] {
            let reply = server.ask_with(request, headers, body);
            reply.problem(403, "forbidden");
            assert_eq!(reply.header("access-control-allow-origin"), None);
        }
        assert_eq!(server.ask_with("GET /api/segment/get/orders", headers, "").status, 500);
        assert_eq!(
            server.ask_with("GET /tinyid/id/nextId?bizType=orders", headers, "").json()["code"],
            5
        );
    }
    for request in ["GET /", "GET /metrics", "GET /v1/sequences"] {
        server.ask_with(request, &["Host: rebound.example"], "").problem(403, "forbidden");
    }

    let programs = [
        &["Host: localhost:8080"][..],
        &["Host: [::1]"],
        &["User-Agent: node", "Accept-Language: *", "Sec-Fetch-Mode: cors"],
        &["User-Agent: Mozilla/5.0 Safari/537.36 Hutool", "Accept-Language: zh-CN"],
    ];
    let ids = programs.map(|headers| server.ask_with(NEXT, headers, "").ids().remove(0));
    assert_eq!(ids, ["1", "2", "3", "4"]);
}
