//! The status page, and pages of other sites, in a real browser.

use base64::{Engine, prelude::BASE64_STANDARD};
use idlease_rig::Redis;
use serde_json::json;

use crate::{chromium::Chromium, server::Site};

/// Set `IDLEASE_SCREENSHOT` to an absolute path to renew `docs/status.png`.
#[test]
fn the_status_page_follows_the_server_without_a_reload() {
    let redis = Redis::start();
    let site = Site::redis_with_ledger(&redis);
    let server = site.serve("");
    let mut browser = Chromium::start();
    browser.open(&format!("http://127.0.0.1:{}/", server.port));
    browser.await_text("No sequences yet");
    browser.evaluate("window.sameLoad = true");

    site.run("create orders");
    site.run("create tickets --max 1000000 --above 930000");
    site.run("create invoice --format OP2_{yyyyMM}_{seq:7} --timezone Asia/Shanghai");
    site.run("create shipments --strict");
    for (name, count) in [("orders", 2500), ("tickets", 1), ("invoice", 40)] {
        (0..20).for_each(|_| drop(server.next(name, count).ids()));
    }
    for text in [" 50.0 k ", " 800 ", "nearly spent", "not used through", "Redis + ledger", "lasts"]
    {
        browser.await_text(text);
    }
    if let Some(path) = std::env::var_os("IDLEASE_SCREENSHOT") {
        let shot = browser.call("Page.captureScreenshot", json!({}));
        std::fs::write(path, BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap())
            .unwrap();
    }

    site.run("create marked --format <img/src=x>{seq}");
    browser.await_text("<img/src=x>{seq}");
    assert_eq!(browser.evaluate("document.images.length"), 0);
    assert_eq!(
        browser.evaluate("getComputedStyle(document.querySelector('header')).display"),
        "flex"
    );
    drop(server);
    browser.await_text("The server does not answer");
    assert_eq!(browser.evaluate("window.sameLoad"), true);
}

#[test]
fn a_page_of_another_site_takes_nothing() {
    let site = Site::sqlite();
    site.run("create orders");
    let (server, other_site) = (site.serve("--allow-anonymous"), site.serve(""));
    let mut browser = Chromium::start();
    browser.open(&format!("http://page.example:{}/healthz", other_site.port));
    browser.await_text("ok");
    for host in ["127.0.0.1", "ids.example"] {
        let base = format!("http://{host}:{}", server.port);
        browser.evaluate(&format!(
            "Promise.allSettled([
                fetch('{base}/v1/sequences/orders/next', {{method: 'POST', mode: 'no-cors'}}),
                fetch('{base}/tinyid/id/nextId?bizType=orders', {{mode: 'no-cors'}}),
                Object.assign(new Image(), {{src: '{base}/api/segment/get/orders'}}).decode(),
            ])"
        ));
    }
    server.await_metric(r#"idlease_http_errors_total{code="forbidden"}"#, |count| count >= 6.0);
    browser.open(&format!("http://rebound.example:{}/", other_site.port));
    browser.await_text("by its IP address");
    assert_eq!(server.next("orders", 1).ids(), ["1"]);
}
