//! `doctor` names the column of the fault table that applies.

use idlease_client::{
    Builder, Client,
    Deployment::{self, OtherRedis, RedisWithAof, RedisWithLedger, Sql},
    Outcome::{CarriesOn, NeedsFloor, RecoverFirst, Resumes},
};
use idlease_rig::{Cluster, Redis, Sentinels};
use idlease_suite::{SqliteFile, block_on};

#[track_caller]
fn assert_column(builder: Builder, deployment: Deployment) {
    let diagnosis = block_on(builder.init().connect_blocking().unwrap().doctor()).unwrap();
    let outcomes: Vec<_> = diagnosis.faults.iter().map(|(_, outcome)| *outcome).collect();
    let column: &[_] = match deployment {
        Sql => &[CarriesOn, RecoverFirst],
        RedisWithLedger => &[Resumes, Resumes, Resumes, Resumes, CarriesOn, Resumes, RecoverFirst],
        RedisWithAof => &[Resumes, NeedsFloor, NeedsFloor, RecoverFirst, CarriesOn],
        _ => &[NeedsFloor, NeedsFloor, NeedsFloor, NeedsFloor, CarriesOn],
    };
    assert_eq!((diagnosis.deployment, &*outcomes), (deployment, column));
    let advises_a_ledger = diagnosis.advice.is_some_and(|advice| advice.contains("add a ledger"));
    assert_eq!(advises_a_ledger, column.contains(&NeedsFloor));
}

#[test]
fn each_column_is_recognised() {
    let (stock, aof, file) = (Redis::start(), Redis::with_aof(), SqliteFile::new());
    assert_column(Client::builder(file.url()), Sql);
    assert_column(Client::builder(stock.url()), OtherRedis);
    assert_column(Client::builder(stock.url()).ledger(file.url()), RedisWithLedger);
    assert_column(Client::builder(aof.url()), RedisWithAof);

    aof.set("appendfsync", "no");
    assert_column(Client::builder(aof.url()), OtherRedis);
    aof.set("appendfsync", "everysec");
    stock.replicate(&aof);
    assert_column(Client::builder(aof.url()), OtherRedis);
}

#[test]
fn an_append_only_file_does_not_help_where_another_server_can_take_over() {
    let args = ["--appendonly", "yes"];
    let (group, cluster) = (Sentinels::with(1, &args), Cluster::with(false, &args));
    assert_column(Client::builder(group.url()), OtherRedis);
    assert_column(Client::builder(cluster.url()), OtherRedis);
}
