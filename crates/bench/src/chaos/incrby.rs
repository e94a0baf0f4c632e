//! The baseline of the chaos test: segments by plain `INCRBY`, on the primary that Sentinel names.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use idlease_bench::{baseline::DEADLINE, interrupt};
use idlease_rig::Sentinels;
use redis::{Commands, Connection};

use super::worker::{Job, SEQUENCE, Supply};

const TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub struct Incrby {
    sentinels: Vec<String>,
    connection: Option<Connection>,
    step: i64,
    segment: Range<i64>,
}

impl Incrby {
    pub fn new(job: &Job) -> Incrby {
        let hosts = job.place.store.split('/').nth(2).unwrap_or_default();
        let sentinels = hosts.split(',').map(str::to_owned).collect();
        Incrby { sentinels, connection: None, step: job.step as i64, segment: 0..0 }
    }

    /// A connection that fails is dropped, so the next attempt asks Sentinel again.
    fn lease(&mut self) -> Result<i64> {
        let mut connection = self.connection.take().map_or_else(|| self.primary(), Ok)?;
        let counter: i64 = connection.incr(SEQUENCE, self.step)?;
        let first = counter - self.step + 1;
        (self.connection, self.segment) = (Some(connection), first + 1..counter + 1);
        Ok(first)
    }

    fn primary(&self) -> Result<Connection> {
        let sentinel = fastrand::choice(&self.sentinels).context("there is no Sentinel")?;
        let (host, port): (String, u16) = redis::cmd("SENTINEL")
            .arg(&["GET-MASTER-ADDR-BY-NAME", Sentinels::SERVICE])
            .query(&mut connect(sentinel)?)?;
        connect(&format!("{host}:{port}"))
    }
}

fn connect(address: &str) -> Result<Connection> {
    let client = redis::Client::open(format!("redis://{address}"))?;
    let connection = client.get_connection_with_timeout(TIMEOUT)?;
    connection.set_read_timeout(Some(TIMEOUT))?;
    Ok(connection)
}

impl Supply for Incrby {
    #[inline]
    fn buffered(&mut self) -> Option<i64> {
        self.segment.next()
    }

    fn wait(&mut self) -> Result<i64> {
        let start = Instant::now();
        loop {
            match self.lease() {
                Err(_) if start.elapsed() < DEADLINE => interrupt::sleep(RETRY_PAUSE)?,
                outcome => return outcome,
            }
        }
    }
}
