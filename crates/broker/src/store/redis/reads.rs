//! Reading counters. Most of a read's cost is asking the server about itself, which a batch shares.

use std::sync::Arc;

use super::{READ, Router, Time, keys, millis};
use crate::{
    Error, Millis, Result,
    store::{AppendOnlyFile, Distrust, Lineage, Server, batcher::Work},
};

pub(super) struct Reads(pub Arc<Router>);

pub(super) struct Request {
    /// Of the record, the guards and the counter.
    pub keys: [String; 3],
    pub label: String,
}

/// The record, whether the guards' hash exists, the guard, and the counter.
pub(super) type Stored = (Option<String>, bool, Option<String>, Option<i64>);

impl Work for Reads {
    type Request = Request;
    type Reply = (Millis, Server, Stored);

    /// Keeps Redis busy for well under a millisecond.
    const SIZE: usize = 64;

    fn url(&self) -> &str {
        self.0.url()
    }

    fn group(&self, request: &Request) -> u16 {
        if self.0.is_cluster() { keys::slot(&request.keys[0]) } else { 0 }
    }

    async fn run(&self, requests: &[Request]) -> Result<Vec<Self::Reply>> {
        type Reply = (Time, (String, String, u64, u64), [bool; 4], Vec<Stored>);
        let keys: Vec<_> = requests.iter().flat_map(|request| request.keys.clone()).collect();
        let labels: Vec<_> = requests.iter().map(|request| request.label.clone()).collect();
        let (time, (replication, process, followed, reloads), flags, stored): Reply =
            self.0.run(&READ, &keys, &labels).await?;
        if stored.len() != requests.len() {
            return Err(Error::Unreadable(format!("{} left out a counter", self.url())));
        }
        let [inherited, has_file, has_replica, had_replica] = flags;
        let replaceable = has_replica || !self.0.is_single();
        // What a single server's file is worth takes further calls, which the store makes.
        let file = match has_file {
            false => AppendOnlyFile::Off,
            true if replaceable || had_replica => AppendOnlyFile::Untrusted(Distrust::Replica),
            true => AppendOnlyFile::Untrusted(Distrust::UnknownPolicy),
        };
        let lineage = Lineage { replication, process, followed, reloads: Some(reloads) };
        let server = Server { lineage, inherited, file, replaceable };
        Ok(stored.into_iter().map(|stored| (millis(time), server.clone(), stored)).collect())
    }
}
