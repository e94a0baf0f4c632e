//! The clients of one counter, and what they should see after a fault.

use std::{
    convert::Infallible,
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use idlease_client::{
    Builder, Client, Definition, Error, FloorRequest, Numbers, Outcome, Prefetch, Recovery, Result,
    jiff::{SignedDuration, Timestamp, tz::TimeZone},
};
use idlease_rig::wait_until;
use idlease_suite::block_on;
use parking_lot::Mutex;

use crate::support::{Issued, PATIENCE, patiently, stoppage};

/// Far above the margin of a recovery, so only a report can protect a buffered segment.
const STEP: u64 = 50_000;
/// More than any buffer holds.
const LEASEFUL: u64 = 4 * STEP;
const PARTITION: &str = "north";

/// What gets leasing going again.
#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    Ledger(String),
    Hook,
    Recover,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clients {
    /// Two clients run throughout. One is idle, and sits on buffered IDs.
    Living,
    /// Each call is made by a new client, so none sees both sides of a fault.
    Fresh,
}

pub struct Party {
    store: String,
    prefix: String,
    pub definition: Definition,
    pub remedy: Remedy,
    living: Vec<(Client, Numbers)>,
    issued: Issued,
    first_number: OnceLock<String>,
    /// What the hook was asked since the last verdict.
    asked: Arc<Mutex<Vec<FloorRequest>>>,
}

impl Party {
    pub fn new(store: &str, prefix: String, definition: Definition, remedy: Remedy) -> Party {
        let (living, issued, first_number, asked) = Default::default();
        Party {
            store: store.to_owned(),
            prefix,
            definition,
            remedy,
            living,
            issued,
            first_number,
            asked,
        }
    }

    pub fn begin(&mut self, clients: Clients) {
        let create = || {
            block_on(self.builder(0).init().connect_blocking()?.create_new(self.definition.clone()))
        };
        // An attempt that timed out may have succeeded.
        assert!(matches!(patiently(create), Ok(()) | Err(Error::Conflict { .. })));
        if clients == Clients::Living {
            self.living = (0..2).map(|_| patiently(|| self.open(STEP)).unwrap()).collect();
        }
        patiently(|| self.take(0, 1)).unwrap();
    }

    /// Leases past the present ceiling, so that a store which forgets this is far behind.
    pub fn work(&self) {
        let name = &self.definition.name;
        let status = patiently(|| block_on(self.connect(0)?.show(name, self.partition()))).unwrap();
        let room = status.ceiling.zip(status.counter).map_or(0, |(ceiling, used)| ceiling - used);
        patiently(|| self.take(0, room as u64 + LEASEFUL)).unwrap();
        self.lease_everywhere();
    }

    /// Leases once if it can.
    pub fn try_to_work(&self) {
        let _ = self.take(0, LEASEFUL);
    }

    /// Asserts that leasing does as `outcome` says, and leaves it running.
    pub fn expect(&self, outcome: Outcome) {
        match (outcome, &self.remedy) {
            (Outcome::CarriesOn, _) => self.carries_on(),
            (Outcome::Resumes, _) => drop(patiently(|| self.take(0, LEASEFUL)).unwrap()),
            (Outcome::RecoverFirst, _) if self.living.is_empty() => self.recover(self.partition()),
            (_, Remedy::Hook) => self.resumes_by_hook(),
            _ => {
                // An old primary may serve for a moment longer.
                wait_until("leasing stops", PATIENCE, || {
                    patiently(|| self.take(0, LEASEFUL)).is_err()
                });
                stoppage(|| self.take(0, LEASEFUL));
                self.recover(self.partition().filter(|_| self.definition.format.is_none()));
            }
        }
        self.lease_everywhere();
        let asked = std::mem::take(&mut *self.asked.lock());
        let is_unaided = matches!(outcome, Outcome::CarriesOn | Outcome::Resumes);
        assert!(asked.is_empty() || !is_unaided, "the hook was asked: {asked:?}");
    }

    /// Hands out all that any client has buffered, and more. The idle client leases last.
    pub fn lease_everywhere(&self) {
        for client in 0..2 {
            patiently(|| self.take(client, LEASEFUL)).unwrap();
        }
    }

    fn carries_on(&self) {
        let skipped = || -> u64 {
            self.living
                .iter()
                .flat_map(|(client, _)| client.stats())
                .map(|s| s.totals.skipped)
                .sum()
        };
        let (highest, skipped_before) = (self.issued.highest(), skipped());
        let first = patiently(|| self.take(0, LEASEFUL)).unwrap();
        if self.living.is_empty() || self.definition.strict {
            assert_eq!(first, highest + 1, "a gap");
        }
        assert_eq!(skipped(), skipped_before, "a gap");
    }

    fn resumes_by_hook(&self) {
        wait_until("the hook is asked", PATIENCE, || {
            patiently(|| self.take(0, LEASEFUL)).unwrap();
            !self.asked.lock().is_empty()
        });
        let period = self.definition.parse(&printed(&self.definition, 1)).unwrap().period();
        for request in self.asked.lock().iter() {
            let meant = (&*request.sequence, request.partition.as_deref(), request.period);
            assert_eq!(meant, (&*self.definition.name, self.partition(), period));
        }
    }

    /// On a counter that seems sound, a floor that only prints its partition would stop the other
    /// parties too.
    fn recover(&self, partition: Option<&str>) {
        let floor = printed(&self.definition, self.issued.highest());
        let in_full = self.definition.clone().start(1);
        let recovery = || match in_full.backdate {
            Some(_) => Recovery::listed(in_full.clone(), &*floor),
            None => partition
                .into_iter()
                .fold(Recovery::above(in_full.clone(), &*floor), Recovery::partition),
        };
        patiently(|| block_on(self.connect(0)?.recover_with(recovery()))).unwrap();
    }

    /// Returns the first serial taken.
    fn take(&self, client: usize, count: u64) -> Result<i64> {
        let numbers = match self.living.get(client) {
            Some((_, numbers)) => numbers.clone(),
            None => self.open(0)?.1,
        };
        let day = TimeZone::UTC.to_datetime(moment(&self.definition)).date();
        let mut batch = match self.definition.backdate {
            Some(_) => block_on(numbers.take_on(day, count))?,
            None => numbers.take_blocking(count)?,
        };
        self.issued.note(batch.segments());
        let first = batch.next().unwrap();
        // Distinct serials are distinct numbers only while each is printed as it was.
        let probe = first.with_serial(1).to_string();
        assert_eq!(*self.first_number.get_or_init(|| probe.clone()), probe);
        Ok(first.serial())
    }

    /// Starts as a service does.
    fn open(&self, step: u64) -> Result<(Client, Numbers)> {
        let client = self.connect(step)?;
        block_on(client.ensure(self.definition.clone()))?;
        let mut numbers = block_on(client.numbers(&self.definition.name))?;
        if let Some(partition) = self.partition() {
            numbers = block_on(numbers.partition(partition))?;
        }
        Ok((client, numbers))
    }

    fn connect(&self, step: u64) -> Result<Client> {
        self.builder(step).connect_blocking()
    }

    fn builder(&self, step: u64) -> Builder {
        let builder = Client::builder(&self.store).prefix(&self.prefix);
        let builder = builder.prefetch(Prefetch::pinned(step)).deadline(Duration::from_secs(6));
        let (definition, issued, asked) =
            (self.definition.clone(), self.issued.clone(), self.asked.clone());
        match &self.remedy {
            Remedy::Ledger(url) => builder.ledger(url),
            Remedy::Hook => builder.floor(&self.definition.name, move |request| {
                asked.lock().push(request);
                std::future::ready(Ok::<_, Infallible>(printed(&definition, issued.highest())))
            }),
            Remedy::Recover => builder,
        }
    }

    fn partition(&self) -> Option<&'static str> {
        self.definition.partitioned.then_some(PARTITION)
    }
}

fn printed(definition: &Definition, serial: i64) -> String {
    let partition = definition.partitioned.then_some(PARTITION);
    definition.render(moment(definition), partition, serial).unwrap().to_string()
}

/// The time that numbers are taken for: in an earlier period, if those stay open.
fn moment(definition: &Definition) -> Timestamp {
    static BEGAN: LazyLock<Timestamp> = LazyLock::new(Timestamp::now);
    match definition.backdate {
        Some(_) => *BEGAN - SignedDuration::from_hours(100 * 24),
        None => Timestamp::now(),
    }
}
