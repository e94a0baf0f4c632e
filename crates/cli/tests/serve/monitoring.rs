//! The metrics, the alert rules and the dashboard.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, TcpListener},
    process::Command,
    thread,
};

use idlease_client::{Client, prometheus};
use idlease_rig::{
    Prometheus, Redis,
    http::{Connection, PATIENCE},
    wait_until,
};
use serde_json::Value;

use crate::server::{Site, in_repository, output};

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

#[test]
fn each_alert_fires_when_it_should_and_links_to_its_remedy() {
    let tests = in_repository("dashboards/alerts_test.yml");
    output(Command::new("promtool").args(["test", "rules"]).arg(&tests));
    let [rules, tests, manual] =
        ["dashboards/alerts.yml", "dashboards/alerts_test.yml", "docs/monitoring.md"].map(read);
    let alerts: Vec<_> = rules.lines().filter_map(|l| l.trim().strip_prefix("- alert: ")).collect();
    assert_eq!(alerts.len(), 7);
    for alert in alerts {
        assert!(tests.contains(&format!("docs/monitoring.md#{}", alert.to_lowercase())), "{alert}");
        assert!(manual.contains(&format!("### {alert}\n")), "{alert}");
    }
}

#[test]
fn after_load_with_a_fault_every_panel_has_data_and_every_metric_is_sound() {
    let mut redis = Redis::start();
    let site = Site::redis_with_ledger(&redis);
    site.run("create orders --max 1000000000");
    site.run("create invoice --format {partition}{yyyy}{seq:9} --timezone UTC");
    let server = site.serve("");
    let prometheus = Prometheus::scraping(server.port, &in_repository("dashboards/alerts.yml"));
    let has_data = |expression: &str| {
        server.next("orders", 100).ids();
        server.ask("POST /v1/sequences/invoice/next?partition=tenant7").ids();
        let samples: Vec<Value> = serde_json::from_str(&prometheus.query(expression)).unwrap();
        samples.iter().any(|sample| sample["value"][1] != "NaN")
    };
    wait_until("it is scraped", PATIENCE, || has_data("idlease_ids_issued_total"));

    redis.kill();
    thread::scope(|scope| {
        scope.spawn(|| server.ask("POST /v1/sequences/orders/segments?count=1000000"));
        let failures = r#"idlease_leases_total{sequence="orders",outcome="unavailable"}"#;
        server.await_metric(failures, |count| count > 0.0);
        redis.restart();
    });
    server.next("absent", 1).problem(404, "not_found");

    let dashboard: Value = serde_json::from_str(&read("dashboards/grafana.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let panels: Vec<_> = panels.filter(|panel| panel["type"] != "row").collect();
    assert_eq!(panels.len(), 14);
    for target in panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let expression = target["expr"].as_str().unwrap().replace("$sequence", "(orders|invoice)");
        let expression = expression.replace("$__rate_interval", "5m");
        wait_until(&format!("{expression} has data"), PATIENCE, || has_data(&expression));
    }

    let (scrape, manual) = (server.ask("GET /metrics").body, read("docs/monitoring.md"));
    site.write("scrape", &scrape);
    let file = File::open(site.dir.path().join("scrape")).unwrap();
    output(Command::new("promtool").args(["check", "metrics"]).stdin(file));
    assert!(!scrape.contains("tenant7"));
    for metric in scrape.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
    {
        assert!(manual.contains(&format!("`{metric}`")), "{metric} is not in the manual");
    }
}

/// The only test that installs a recorder in this process.
#[test]
fn a_late_endpoint_shows_what_all_clients_did_before_it() {
    let site = Site::sqlite();
    site.run("create early");
    let open = |count| {
        let client = Client::builder(&site.store).connect_blocking().unwrap();
        pollster::block_on(client.sequence("early")).unwrap().take_blocking(count).unwrap();
        client
    };
    pollster::block_on(open(30).close());
    let _running = open(12);

    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    assert!(prometheus::listen_on(taken.local_addr().unwrap()).is_err());
    let mut port = 0;
    wait_until("a port is free", PATIENCE, || {
        port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
        prometheus::listen_on((Ipv4Addr::LOCALHOST, port)).is_ok()
    });
    wait_until("the totals show", PATIENCE, || {
        let scrape = Connection::to(port).ask("GET /metrics", &[], "").body;
        scrape.contains("idlease_ids_issued_total{sequence=\"early\"} 42\n")
    });
    assert!(prometheus::install().is_err());
}
