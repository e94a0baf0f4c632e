use crate::{number, report};

const LIGHT: &str = "chaos --duration 1ms --processes 2 --rate 100000 --seed 7 --fault flush";

#[test]
fn idlease_repeats_no_id_after_a_fault() {
    let report = report(LIGHT, 0);
    assert_eq!((&report["faults"], &report["duplicates"]), (&1.into(), &0.into()));
    assert!(number(&report["ids"]) > 0.0);
    assert!(number(&report["by_fault"][0]["every_worker"]["max"]) > 0.0);
}

#[test]
fn plain_incrby_is_caught_repeating_ids() {
    assert!(number(&report(&format!("{LIGHT} --baseline"), 1)["duplicates"]) > 0.0);
}
