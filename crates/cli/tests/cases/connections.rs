//! Ordinary setups connect, and a URL's secrets stay hidden.

use idlease_rig::{Certificates, Postgres, Redis, Twemproxy, http::PATIENCE, wait_until};

use crate::{INVALID, SETUP, UNAVAILABLE, assert_says, site::Site};

fn trusting(files: &Certificates) -> String {
    format!("cacert={}", files.path("ca.crt").display())
}

fn showing(files: &Certificates) -> String {
    let [certificate, key] = ["client.crt", "client.key"].map(|file| files.path(file));
    format!("cert={}&key={}", certificate.display(), key.display())
}

#[test]
fn a_stock_tls_redis_takes_a_client_certificate_from_a_private_authority() {
    let (redis, stranger) =
        (Redis::tls_with("IP:127.0.0.1", &[]), Certificates::issue("IP:127.0.0.1"));
    let site = |options: &[&str]| Site::on(format!("{}?{}", redis.tls_url(), options.join("&")));
    let (trust, show) = (trusting(redis.certificates()), showing(redis.certificates()));
    site(&[&trust, &show]).ok("create orders");
    assert_eq!(site(&[&trust, &show]).ok("next orders"), ["1"]);

    site(&[&trust]).refuses("next orders", SETUP, "client certificate");
    site(&[&trust, &showing(&stranger)]).refuses("next orders", SETUP, "client certificate");
    site(&[&trusting(&stranger), &show]).refuses("next orders", SETUP, "cacert=FILE");
    site(&["cacert=absent.crt"]).refuses("next orders", SETUP, "absent.crt");
    site(&["cert=own.crt"]).refuses("next orders", INVALID, "key=FILE");
    Site::on(format!("{}?{trust}", redis.url())).refuses("next orders", INVALID, "rediss");
}

#[test]
fn a_cluster_that_gives_addresses_may_have_certificates_for_names() {
    let args = "--cluster-enabled yes --tls-cluster yes --cluster-announce-ip 127.0.0.1";
    let node = Redis::tls_with("DNS:localhost", &args.split(' ').collect::<Vec<_>>());
    let slots: Vec<_> = (0..16_384).map(|slot| slot.to_string()).collect();
    node.run(
        &["CLUSTER", "ADDSLOTS"]
            .into_iter()
            .chain(slots.iter().map(String::as_str))
            .collect::<Vec<_>>(),
    );
    wait_until("the cluster is up", PATIENCE, || {
        node.query::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
    });
    let options = [trusting(node.certificates()), showing(node.certificates())].join("&");
    let by_address = format!("{}?{options}", node.tls_url().replace("://", "+cluster://"));
    Site::on(&by_address).refuses("create orders", SETUP, "not valid for name");
    let site = Site::on(by_address.replace("127.0.0.1", "localhost"));
    site.ok("create orders");
    assert_eq!(site.ok("next orders"), ["1"]);
}

#[test]
fn a_database_whose_certificate_is_not_trusted_is_not_worth_another_try() {
    let [own, stranger] = [(); 2].map(|()| Certificates::issue("IP:127.0.0.1"));
    let mut postgres = Postgres::start();
    for (setting, file) in [("ssl_cert_file", "server.crt"), ("ssl_key_file", "server.key")] {
        postgres.sql(&format!("ALTER SYSTEM SET {setting} = '{}'", own.path(file).display()));
    }
    postgres.sql("ALTER SYSTEM SET ssl = on");
    postgres.restart();
    let site = |signer: &Certificates| {
        let signer = signer.path("ca.crt");
        Site::on(format!("{}?sslmode=verify-full&sslrootcert={}", postgres.url(), signer.display()))
    };
    site(&stranger).refuses("create orders", SETUP, "certificate");
    site(&own).ok("create orders");
}

#[test]
fn twemproxy_works_though_it_hides_whether_the_file_is_synced() {
    let mut redis = Redis::with_aof();
    let proxy = Twemproxy::start(&redis);
    let site = Site::on(proxy.url());
    site.ok("create orders");
    assert_eq!(site.ok("next orders -n 2"), ["1", "2"]);
    assert_says(&site.text("doctor"), "appendfsync is unknown");
    let site = site.and_ledger();
    site.init();
    assert_eq!(site.ok("next tickets --create --partitioned --partition acme"), ["1"]);

    redis.kill();
    site.refuses("--deadline 1 next orders", UNAVAILABLE, "unavailable");
    redis.restart();
    site.ok("next orders");
}

#[test]
fn a_mistyped_option_shows_no_secret_and_a_user_stays() {
    let postgres = Postgres::start();
    let url = format!("postgres://app@127.0.0.1:{}/postgres?pasword=hunter2", postgres.port());
    let said = Site::on(url).refuses("list -vv", SETUP, "postgres://app@127.0.0.1");
    assert!(!said.contains("hunter2"), "{said}");
}
