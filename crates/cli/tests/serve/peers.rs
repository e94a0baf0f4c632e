//! Leaf's and TinyID's routes.

use crate::server::Site;

#[test]
fn leaf_gets_a_bare_id_or_a_500() {
    let site = Site::sqlite();
    site.run("create leaf-test");
    site.run("create digits --format 77{seq:4}");
    site.run("create letters --format A{seq:4}");
    let server = site.serve("--allow-anonymous");
    for (method, id) in [("GET", "1"), ("POST", "2"), ("PUT", "3")] {
        let reply = server.ask(&format!("{method} /api/segment/get/leaf-test"));
        assert_eq!((reply.status, reply.body.as_str()), (200, id));
        assert_eq!(reply.header("cache-control"), Some("no-store"));
    }
    assert_eq!(server.ask("GET /api/segment/get/digits").body, "770001");
    for key in ["unknown", "letters", "%FF"] {
        assert_eq!(server.ask(&format!("GET /api/segment/get/{key}")).status, 500);
    }
    assert_eq!(server.next("letters", 1).ids(), ["A0001"]);
}

#[test]
fn tinyid_gets_its_own_shapes_and_always_a_200() {
    let site = Site::sqlite();
    for name in ["ids", "a", "b"] {
        site.run(&format!("create {name} --start 2"));
    }
    site.write("tokens", "t0ken take ids a b missing");
    let server = site.serve("--tokens tokens");
    let denied = r#"{"data":null,"code":5,"message":"token is error"}"#;
    let segment = r#"{"maxId":100001,"loadingId":20001,"currentId":1,"delta":1,"remainder":0}"#;
    for (tail, body) in [
        ("nextId?token=t0ken&bizType=ids&batchSize=2", r#"{"data":[2,3],"code":200,"message":""}"#),
        ("nextIdSimple?token=t0ken&bizType=ids&batchSize=3", "4,5,6"),
        ("nextIdSimple?token=t0ken&bizType=ids", "7"),
        ("nextSegmentIdSimple?token=t0ken&bizType=a", "1,20001,100001,1,0"),
        (
            "nextSegmentId?token=t0ken&bizType=b",
            &format!(r#"{{"data":{segment},"code":200,"message":""}}"#),
        ),
        ("nextId?token=wrong&bizType=ids", denied),
        ("nextId?bizType=ids", denied),
        ("nextSegmentId?token=t0ken&bizType=other", denied),
        (
            "nextId?token=t0ken&bizType=missing",
            r#"{"data":null,"code":6,"message":"no sequence \"missing\""}"#,
        ),
        ("nextIdSimple?token=wrong&bizType=ids", ""),
        ("nextSegmentIdSimple?token=t0ken&bizType=missing", ""),
    ] {
        let reply = server.ask(&format!("POST /tinyid/id/{tail}"));
        assert_eq!((reply.status, reply.body.as_str()), (200, body), "{tail}");
    }
    let cut = server.ask("GET /tinyid/id/nextIdSimple?token=t0ken&bizType=ids&batchSize=100001");
    assert_eq!(cut.body.split(',').count(), 100_000);
}

#[test]
fn tinyid_segments_keep_the_stride_and_reach_the_last_id() {
    let site = Site::sqlite();
    site.run("create thirds --stride 3 --offset 2 --max 3010");
    let server = site.serve("");
    let mut ids = Vec::new();
    loop {
        let body = server.ask("POST /tinyid/id/nextSegmentIdSimple?bizType=thirds&token=any").body;
        let fields: Vec<i64> = body.split(',').flat_map(str::parse).collect();
        let [current, _, max, delta, remainder] = fields[..] else { break };
        ids.extend((current + 1..=max).filter(|id| id % delta == remainder));
    }
    assert_eq!(ids, (2..=3010).step_by(3).collect::<Vec<_>>());
}

#[test]
fn tinyid_takes_a_form_and_an_empty_batch_size() {
    let site = Site::sqlite();
    site.run("create ids");
    site.write("tokens", "t0ken take ids");
    let server = site.serve("--tokens tokens");
    let form = ["Content-Type: application/x-www-form-urlencoded;charset=UTF-8"];
    let ask = |query: &str, body| {
        server.ask_with(&format!("POST /tinyid/id/nextIdSimple{query}"), &form, body).body
    };
    assert_eq!(ask("", "token=t0ken&bizType=ids&batchSize=2"), "1,2");
    assert_eq!(ask("?token=t0ken&batchSize=", "bizType=ids"), "3");
}
